#include "tests/simulation/auditor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {
namespace {

std::string Describe(const std::optional<Row>& row) {
  return row ? fmt::format("({},{},{},{},{})", row->key, row->characteristic,
                           row->figure, row->Number('E').value_or(0),
                           row->Number('F').value_or(0))
             : "none";
}

std::string Describe(const Luw& luw, uint64_t base) {
  std::string text = " " + luw.source;
  for (const Luw& snapshot : luw.snapshots) {
    text += " snapshot" + Describe(snapshot, snapshot.base.value_or(base));
  }
  for (const auto& [source, changes] : luw.changes) {
    text += " " + source + (luw.truncated.contains(source) ? " emptied:" : ":");
    for (const Change& change : changes) {
      text += " " + Describe(change.before) + ">" + Describe(change.after) +
              (change.omitted.moved ? "moved" : "") + change.omitted.roles;
    }
  }
  for (const Row& row : luw.rows) {
    text += " " + Describe(row);
  }
  if (luw.kind == Luw::Kind::kReversal) {
    text += fmt::format(" of {}", luw.reversed);
  } else if (luw.kind != Luw::Kind::kChanges) {
    text += fmt::format(" with base {}", base);
  }
  if (luw.filter != nullptr) {
    for (const v1::Range& range : luw.filter->ranges) {
      text += " where " + range.ShortDebugString();
    }
  }
  return text;
}

std::string Describe(const Sender& sender, uint64_t base) {
  return sender.kind() + Describe(sender.luw(), base);
}

// Only the order of each key's records is defined.
std::map<std::string, std::vector<std::string>> LinesByKey(
    const std::vector<std::string>& lines, const v1::SourceView& view) {
  const auto key_field =
      std::ranges::find(view.fields(), true, &v1::Field::key);
  std::map<std::string, std::vector<std::string>> by_key;
  for (const std::string& line : lines) {
    const std::vector<std::string> cells = absl::StrSplit(line, ',');
    by_key[cells.at(1 + (key_field - view.fields().begin()))].push_back(line);
  }
  return by_key;
}

}  // namespace

void Auditor::AuditSenders(const std::vector<Sender*>& senders) {
  std::map<uint64_t, const Sender*> stored;
  // A reversal may be stored although its sender never heard so.
  const Sender* unanswered_reversal = nullptr;
  std::vector<Refusal> refusals;
  for (Sender* sender : senders) {
    if (sender->stored() && sender->stored()->position() > position_) {
      ASSERT_TRUE(stored.emplace(sender->stored()->position(), sender).second)
          << "two LUWs were given one position";
    } else if (sender->luw().kind == Luw::Kind::kReversal) {
      unanswered_reversal = sender;
    }
    for (Sender::Answer& answer : sender->TakeRefusals()) {
      refusals.push_back({sender, std::move(answer), std::nullopt});
    }
  }
  PredictRefusals(refusals);
  for (const uint64_t head = world_.ReadHead(); position_ < head;) {
    const auto known = stored.extract(position_ + 1);
    const Sender* sender =
        known ? known.mapped() : std::exchange(unanswered_reversal, nullptr);
    ASSERT_NE(sender, nullptr) << "nobody was given position " << position_ + 1;
    ApplyNext(*sender);
    if (testing::Test::HasFailure()) {
      return;
    }
    PredictRefusals(refusals);
  }
  ASSERT_TRUE(stored.empty()) << "an acknowledged LUW is lost";
  for (const auto& [sender, answer, prediction] : refusals) {
    if (world_.verbose) {
      fmt::print("{}: {}\n", server::Outcome(answer.status),
                 Describe(*sender, sender->BaseAt(answer.latest_head)));
    }
    world_.Expect(sender->kind(), answer.status, prediction.value());
  }
}

Prediction Auditor::Predict(
    const Luw& luw, uint64_t base,
    std::map<std::string, SourceModel::Purged> purged) const {
  Prediction prediction;
  for (const auto& [name, source] : world_.sources) {
    prediction.Combine(source.model().Predict(luw, base, purged[name]));
  }
  return prediction;
}

void Auditor::PredictRefusals(std::vector<Refusal>& refusals) {
  const auto predict_all = [&] {
    for (auto& [sender, answer, prediction] : refusals) {
      if (position_ < answer.earliest_head || position_ > answer.latest_head) {
        continue;
      }
      const Prediction now =
          Predict(sender->luw(), sender->BaseAt(position_), answer.purged);
      prediction = prediction.value_or(now);
      prediction->AddAlternative(now);
    }
  };
  predict_all();
  for (auto& [name, source] : world_.sources) {
    size_t& applied = redefinitions_[name];
    while (applied + 1 < source.versions.size() &&
           source.versions[applied + 1].head == position_) {
      source.model().Redefine(source.versions[++applied].definition, position_);
      predict_all();
    }
  }
}

void Auditor::ApplyNext(const Sender& sender) {
  const Luw& luw = sender.luw();
  const uint64_t base = sender.BaseAt(position_++);
  if (world_.verbose) {
    fmt::print("{}: {}\n", position_, Describe(sender, base));
  }
  world_.Expect(sender.kind(), absl::OkStatus(),
                Predict(luw, base, sender.purged_when_stored()));
  if (testing::Test::HasFailure()) {
    return;
  }
  SourceModel::Counts counts;
  for (auto& [name, source] : world_.sources) {
    source.model().Apply(luw, base, position_, counts);
    if (luw.truncated.contains(name)) {
      source.application->Truncate();
    }
    if (luw.changes.contains(name)) {
      CountOmissions(luw.changes.at(name));
      source.application->Commit(luw.changes.at(name));
    } else if (luw.kind == Luw::Kind::kReversal) {
      source.application->Commit(
          source.model().Queued(position_ - 1, position_));
    }
  }
  if (const auto& response = sender.stored()) {
    EXPECT_EQ(response->queued_records(), counts.queued_records)
        << "LUW " << position_ << ": " << Describe(sender, base);
    EXPECT_EQ(response->corrected_mismatches(), counts.corrected_mismatches);
    EXPECT_EQ(response->overridden_rows(), counts.overridden_rows);
  }
  if (counts.corrected_mismatches != 0) {
    world_.Count("corrected mismatch");
  }
  if (counts.overridden_rows != 0) {
    world_.Count("overridden row");
  }
}

void Auditor::CountOmissions(const std::vector<Change>& stored) {
  for (const Change& change : stored) {
    if (!change.omitted.roles.empty()) {
      world_.Count(change.omitted.moved ? "moved row completed"
                                        : "unchanged value completed");
    }
  }
}

void Auditor::AuditLoads(Loader& loader) {
  for (const Load& load : loader.TakeNewLoads()) {
    const v1::Request& request = load.request;
    if (world_.verbose) {
      fmt::print("load {}\n", request.ShortDebugString());
    }
    std::map<std::string, Target>& tables = targets_[request.id()];
    if (request.has_start()) {
      tables = targets_.at(load.follows);
    }
    for (const std::string& removed : request.removed_sources()) {
      world_.Count("change that removes a DataSource");
      EXPECT_EQ(tables.erase(removed), 1) << removed;
    }
    for (int i = 0; i < request.sources_size(); ++i) {
      const v1::SourceView& view = request.sources(i);
      AuditPart(load, load.parts[i], view, tables[view.source()]);
    }
    EXPECT_EQ(tables.size(), load.parts.size()) << "a table is left over";
  }
}

void Auditor::AuditPart(const Load& load, const Part& part,
                        const v1::SourceView& view, Target& target) {
  const v1::Request& request = load.request;
  const SourceModel& model = *part.model;
  const uint64_t start = request.start().position();
  const uint64_t end = request.end().position();
  const auto context = [&] {
    return fmt::format("{} from {} to {} of {}",
                       v1::RequestMode_Name(request.mode()), start, end,
                       view.ShortDebugString());
  };
  // A delta may be opened after a setup, and end before it.
  EXPECT_TRUE(view.has_state() == model.HasStateAt(end) ||
              (request.has_start() && view.has_state() && model.has_state()))
      << context();
  // Where rows can stay, a state makes up the difference.
  const Part* held = FindPart(load.held, view.source());
  const bool needs_rows = request.has_start() && part.NeedsEarlierRows(held);
  const bool replaces =
      needs_rows && (part.StartsAnew(held) || !view.has_state());
  EXPECT_EQ(view.change().replaces_rows(), replaces) << context();
  if (view.has_change()) {
    CountChange(view.change(), needs_rows);
  }
  const Target expected(view, *part.subscribed.filter, model.ContentAt(end));
  const bool has_data = request.mode() != v1::REQUEST_MODE_INIT_NO_DATA;
  if (!has_data) {
    // The target got its rows in some other way.
    target = expected;
  }
  target.Follow(view);
  if (load.discarded.contains(view.source())) {
    // The next request must replace the rows, since it has another model.
    world_.Count("request with discarded records");
    return;
  }

  std::vector<Change> changes;
  if (request.has_start() && !replaces) {
    changes = model.Queued(start, end);
  } else if (has_data && model.HasStateAt(end)) {
    for (const auto& [key, row] : model.ContentAt(end)) {
      changes.push_back({.after = row, .marked_new = true});
    }
  } else if (has_data) {
    changes = model.Queued(0, end);
  }
  const std::vector<std::string>& delivered = load.lines.at(view.source());
  // No rule says by which images a state makes up a difference.
  if (!needs_rows || replaces) {
    EXPECT_EQ(LinesByKey(delivered, view),
              LinesByKey(part.subscribed.Deliver(changes, view), view))
        << context();
  }
  // Whichever the records are, they must lead the target to the content.
  EXPECT_EQ(target.Apply(delivered), "") << context();
  EXPECT_EQ(target.Content(), expected.Content()) << context();
}

void Auditor::CountChange(const v1::ViewChange& change, bool needs_rows) {
  const auto& renamed = change.renamed_fields();
  const auto is_swap = [&](const auto& names) {
    return renamed.contains(names.second);
  };
  for (const auto& [happens, what] :
       {std::pair(change.replaces_rows(), "replaces rows"),
        {needs_rows && !change.replaces_rows(), "adjusts rows"},
        {!change.removed_fields().empty(), "removes a field"},
        {!change.cleared_fields().empty(), "clears a field"},
        {!change.cleared_fields().empty() && !needs_rows, "adds a namesake"},
        {!renamed.empty(), "renames a field"},
        {std::any_of(renamed.begin(), renamed.end(), is_swap),
         "swaps names"}}) {
    if (happens) {
      world_.Count(std::string("change that ") + what);
    }
  }
}

void Auditor::AuditTarget(const Loader& loader) {
  const std::string& name = loader.subscription();
  const v1::SubscriptionStatus status = world_.ReadSubscriptionStatus(name);
  EXPECT_EQ(status.pending().records(), 0);
  EXPECT_EQ(status.changed_sources_size(), 0);
  for (const Part& part : world_.subscriptions.at(name).parts()) {
    const v1::SourceView view = part.subscribed.View(*part.definition);
    Target target = targets_.at(loader.loaded_request()).at(view.source());
    target.Follow(view);
    EXPECT_EQ(
        target.Content(),
        Target(view, *part.subscribed.filter, part.model->content()).Content());
  }
}

}  // namespace deltaq::simulation
