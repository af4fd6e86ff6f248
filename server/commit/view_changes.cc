#include "server/commit/view_changes.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "model/rules/view.h"

namespace deltaq::server {
namespace {

stored::ViewChange ReplaceRows(stored::ViewChange change) {
  change.set_replaces_rows(true);
  change.clear_adjustment();
  change.clear_cleared_fields();
  return change;
}

// Compares a confirmed view with the present one, field by field.
class ViewComparison {
 public:
  ViewComparison(const stored::ConfirmedView& confirmed,
                 const SubscribedSource& wanted, const Definition& definition)
      : before_(FromStored(confirmed.subscribed())),
        wanted_(wanted),
        definition_(definition),
        old_schema_(*definition.schemas[confirmed.schema_version() - 1]),
        schema_(*definition.schema()),
        origins_(definition.Origins(confirmed.schema_version(),
                                    definition.version())),
        was_delivered_(old_schema_.size()),
        present_index_(old_schema_.size()),
        differs_(before_.images != wanted.images) {
    for (const size_t field : DeliveredFields(before_, old_schema_)) {
      was_delivered_[field] = true;
    }
    for (size_t field = 0; field < origins_.size(); ++field) {
      if (const std::optional<size_t> old = origins_[field].index) {
        present_index_[*old] = field;
      }
    }
  }

  std::optional<stored::ViewChange> Compare() && {
    std::vector<bool> is_delivered(schema_.size());
    for (const size_t field : DeliveredFields(wanted_, schema_)) {
      is_delivered[field] = true;
      CompareField(field);
    }
    for (size_t old = 0; old < old_schema_.size(); ++old) {
      const std::optional<size_t> field = present_index_[old];
      // A target keeps the column of a field that is merely hidden.
      if (was_delivered_[old] &&
          (!field || (!is_delivered[*field] && !schema_[*field].hidden))) {
        change_.add_removed_fields(old_schema_[old].name);
      }
    }
    CompareSelections();
    if (replaces_ || FormNeedsNewRows() || HashesDiffer()) {
      return ReplaceRows(std::move(change_));
    }
    if (!differs_ && change_.ByteSizeLong() == 0) {
      return std::nullopt;
    }
    return std::move(change_);
  }

  bool HashesDiffer() const {
    const auto differs = [this](size_t index) {
      const FieldOrigin& origin = origins_[index];
      if (!origin.index || !was_delivered_[*origin.index]) {
        return false;
      }
      const bool is_hashed = IsHashed(wanted_, schema_[index].name);
      if (is_hashed != IsHashed(before_, old_schema_[*origin.index].name)) {
        return true;
      }
      // Only a wider type keeps the spelling of every value.
      return is_hashed && (before_.hash_key != wanted_.hash_key ||
                           origin.change() > TypeChange::kWider);
    };
    return std::ranges::any_of(DeliveredFields(wanted_, schema_), differs);
  }

 private:
  void CompareField(size_t index) {
    const Field& field = schema_[index];
    const FieldOrigin& origin = origins_[index];
    if (!origin.index) {
      // Each row that the consumer holds is older than this field.
      if (AnotherFieldHadItsName(index)) {
        change_.add_cleared_fields(field.name);
      }
      return;
    }
    const Field& old = old_schema_[*origin.index];
    const bool was_delivered = was_delivered_[*origin.index];
    if (was_delivered && old.name != field.name) {
      (*change_.mutable_renamed_fields())[field.name] = old.name;
    }
    if (!was_delivered || origin.change() >= TypeChange::kRespelled) {
      change_.add_cleared_fields(field.name);
      change_.mutable_adjustment()->add_resent_fields(field.name);
      replaces_ = replaces_ || field.key;
    }
    differs_ = differs_ || origin.change() > TypeChange::kWider ||
               old.native_type != field.native_type;
  }

  // If so, a target may still have a column of that name.
  bool AnotherFieldHadItsName(size_t index) const {
    for (size_t version = 0; version < definition_.schemas.size(); ++version) {
      const auto found =
          definition_.schemas[version]->Find(schema_[index].name);
      if (found && definition_.field_ids[version][*found] !=
                       definition_.field_ids.back()[index]) {
        return true;
      }
    }
    return false;
  }

  // Sums do not tell a target which rows exist. And after images that were
  // queued before there was a state can be delivered in no other form.
  bool FormNeedsNewRows() const {
    const Process& process = *definition_.process;
    const ImageForm old_form = DeliveredImages(before_, process);
    return old_form != DeliveredImages(wanted_, process) &&
           (old_form == ImageForm::kAdditive ||
            (old_form == ImageForm::kAfter &&
             process.images == Process::Images::kAfter));
  }

  // Whether a selection on the field still passes the same rows.
  bool KeepsItsOrder(size_t index) const {
    const FieldOrigin& origin = origins_[index];
    return origin.change() <= TypeChange::kWider ||
           (origin.change() == TypeChange::kCast &&
            schema_[index].type.kind != FieldType::Kind::kText);
  }

  void CompareSelections() {
    std::vector<Range> old_ranges = before_.selections;
    for (Range& range : old_ranges) {
      const std::optional<size_t> old = old_schema_.Find(range.field);
      const std::optional<size_t> field =
          old ? present_index_[*old] : std::nullopt;
      if (!field || !KeepsItsOrder(*field)) {
        replaces_ = true;
        return;
      }
      if (!absl::EqualsIgnoreCase(range.field, schema_[*field].name)) {
        range.field = schema_[*field].name;
      }
    }
    if (change_.has_adjustment() || old_ranges != wanted_.selections) {
      *change_.mutable_adjustment()->mutable_old_selections() =
          ToStored(old_ranges);
      replaces_ = replaces_ || !Selection::Compile(schema_, old_ranges).ok();
    }
  }

  const SubscribedSource before_;
  const SubscribedSource& wanted_;
  const Definition& definition_;
  const Schema& old_schema_;
  const Schema& schema_;
  const std::vector<FieldOrigin> origins_;
  // These two have an element for each field of the old schema.
  std::vector<bool> was_delivered_;
  std::vector<std::optional<size_t>> present_index_;

  stored::ViewChange change_;
  // The consumer must hear of something that `change_` does not show.
  bool differs_;
  bool replaces_ = false;
};

// What the change would be if no operator had asked for anything else.
std::optional<stored::ViewChange> UsualChange(const Subscriber& subscriber,
                                              const SubscribedSource& wanted,
                                              const Source& source) {
  const Definition& definition = *source.definition;
  const auto found = subscriber.views.find(wanted.source);
  if (found == subscriber.views.end()) {
    return ReplaceRows({});
  }
  const stored::ConfirmedView& confirmed = *found->second;
  if (confirmed.schema_version() == definition.version() &&
      FromStored(confirmed.subscribed()) == wanted) {
    return std::nullopt;
  }
  std::optional<stored::ViewChange> change =
      ViewComparison(confirmed, wanted, definition).Compare();
  const bool was_refilled = confirmed.source_id() != Number(definition.id);
  if (was_refilled ||
      (change && change->has_adjustment() && !source.has_state())) {
    return ReplaceRows(change.value_or(stored::ViewChange()));
  }
  return change;
}

}  // namespace

const stored::ConfirmedView* FindConfirmedView(const Subscriber& subscriber,
                                               const Definition& definition) {
  const auto found = subscriber.views.find(definition.name());
  return found != subscriber.views.end() &&
                 found->second->source_id() == Number(definition.id)
             ? found->second.get()
             : nullptr;
}

bool ChangesHashes(const Subscriber& subscriber, const SubscribedSource& wanted,
                   const Source& source) {
  const auto found = subscriber.views.find(wanted.source);
  return found != subscriber.views.end() &&
         ViewComparison(*found->second, wanted, *source.definition)
             .HashesDiffer();
}

std::optional<stored::ViewChange> ChangeOfView(const Subscriber& subscriber,
                                               const SubscribedSource& wanted,
                                               const Source& source) {
  const stored::Pointer& pointer = subscriber.pointer;
  if (pointer.init() == 0) {
    return std::nullopt;
  }
  std::optional<stored::ViewChange> change =
      UsualChange(subscriber, wanted, source);
  const auto found = pointer.instructions().find(wanted.source);
  if (found == pointer.instructions().end()) {
    return change;
  }
  const stored::Instruction& instruction = found->second;
  if (instruction.reload()) {
    return ReplaceRows(change.value_or(stored::ViewChange()));
  }
  if (change &&
      instruction.without_data_version() == source.definition->version() &&
      !ChangesHashes(subscriber, wanted, source)) {
    change->set_replaces_rows(false);
    change->clear_adjustment();
    change->clear_cleared_fields();
  }
  return change;
}

bool NeedsWholeQueue(const Subscriber& subscriber,
                     const SubscribedSource& wanted, const Source& source) {
  if (source.definition->source.keep_state) {
    return false;
  }
  const auto change = ChangeOfView(subscriber, wanted, source);
  return change && change->replaces_rows();
}

std::vector<std::string> RemovedSources(const Subscriber& subscriber) {
  std::set<std::string> removed;
  for (const auto& [name, view] : subscriber.views) {
    removed.insert(name);
  }
  for (const SubscribedSource& wanted : subscriber.subscription->sources) {
    removed.erase(wanted.source);
  }
  return {removed.begin(), removed.end()};
}

std::vector<std::string> ChangedSources(
    const SubscriberWithSources& subscriber) {
  std::vector<std::string> changed = RemovedSources(subscriber);
  for (const SubscribedSource& wanted : subscriber.subscription->sources) {
    if (ChangeOfView(subscriber, wanted,
                     subscriber.sources.at(wanted.source))) {
      changed.push_back(wanted.source);
    }
  }
  return changed;
}

bool IsSteady(
    const Subscriber& subscriber,
    absl::FunctionRef<const Source&(const std::string&)> source_named) {
  const std::vector<SubscribedSource>& all = subscriber.subscription->sources;
  if (subscriber.views.size() != all.size() ||
      !subscriber.pointer.instructions().empty()) {
    return false;
  }
  uint32_t place = 0;
  return std::ranges::all_of(all, [&](const SubscribedSource& wanted) {
    const Source& source = source_named(wanted.source);
    const auto* view = FindConfirmedView(subscriber, *source.definition);
    return view != nullptr && view->place() == ++place &&
           view->schema_version() == source.definition->version() &&
           view->has_state() == source.has_state() &&
           !source.queue.rereading() &&
           FromStored(view->subscribed()) == wanted;
  });
}

bool ReadsQueue(const stored::Request::Part& part) {
  return !part.has_copy() || part.change().has_adjustment();
}

Position QueueStart(const stored::Request& request,
                    const stored::Request::Part& part) {
  return Position{part.change().replaces_rows() ? 0 : request.start()};
}

}  // namespace deltaq::server
