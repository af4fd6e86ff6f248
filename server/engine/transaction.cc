#include "server/engine/transaction.h"

#include <algorithm>

namespace deltaq::server {
namespace {

template <typename Value, typename Stored>
void WriteChanges(const Overlay<Value>& overlay, std::string_view prefix,
                  Stored stored, storage::WriteBatch& out) {
  for (const auto& [name, value] : overlay.changes()) {
    if (value) {
      out.Put(keys::Named(prefix, name),
              std::invoke(stored, *value).SerializeAsString());
    } else {
      out.Delete(keys::Named(prefix, name));
    }
  }
}

}  // namespace

Transaction::Transaction(const Catalog& catalog, const Limits& limits,
                         absl::Time now)
    : sources(catalog.sources),
      confirmations(catalog.confirmations),
      subscribers(catalog.subscribers),
      extractors(catalog.extractors),
      catalog_(catalog),
      limits_(limits),
      now_(now) {}

stored::System& Transaction::EditSystem() {
  if (!system_) {
    system_ = catalog_.system;
  }
  return *system_;
}

absl::StatusOr<const Source*> Transaction::FindSource(
    const std::string& name) const {
  if (const Source* source = sources.Find(name)) {
    return source;
  }
  return UnknownSource(name);
}

absl::StatusOr<const Source*> Transaction::FindSource(
    const Definition& definition) const {
  const Source* source = sources.Find(definition.name());
  if (source == nullptr || source->definition->id != definition.id) {
    return Error(Reason::kUnknownSource,
                 "DataSource " + definition.name() + " was deleted meanwhile");
  }
  return source;
}

absl::StatusOr<const Subscriber*> Transaction::FindSubscriber(
    const std::string& name) const {
  if (const Subscriber* subscriber = subscribers.Find(name)) {
    return subscriber;
  }
  return UnknownSubscription(name);
}

absl::Status Transaction::ChangePointer(
    const std::string& subscription,
    const std::function<absl::Status(Transitions&)>& change) {
  DQ_ASSIGN(const Subscriber* subscriber, FindSubscriber(subscription));
  Transitions transitions(subscriber->pointer, now_, limits_.request_history);
  DQ_TRY(change(transitions));
  if (transitions.changed()) {
    subscribers.Edit(subscription).pointer = transitions.pointer();
    std::ranges::move(transitions.writes().changes,
                      std::back_inserter(batch.changes));
  }
  return absl::OkStatus();
}

absl::Status Transaction::Fetch(storage::ClaimedStore& store) {
  if (values_.empty()) {
    return absl::OkStatus();
  }
  std::vector<std::string> wanted;
  wanted.reserve(values_.size());
  for (const auto& [key, slot] : values_) {
    wanted.push_back(key);
  }
  DQ_ASSIGN(auto found, store.Get(wanted));
  auto next = found.begin();
  for (auto& [key, slot] : values_) {
    slot.value = std::move(*next++);
  }
  return absl::OkStatus();
}

const std::string* Transaction::Value(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() || !found->second.value ? nullptr
                                                        : &*found->second.value;
}

void Transaction::Put(const std::string& key, std::string value) {
  values_[key] = {std::move(value), true};
}

void Transaction::PutRows(const std::string& source, Changes& changes) {
  Source& edited = sources.Edit(source);
  changes.counts.AddTo(edited.queue);
  for (auto& [key, row] : changes.rows) {
    Slot& slot = values_[key];
    if (slot.value && !edited.copies.empty()) {
      SaveForCopies(edited.copies, key, *slot.value, row, batch);
    }
    slot = {std::move(row), true};
  }
}

Appender& Transaction::AppenderOf(const std::string& source) {
  const Source& found = *sources.Find(source);
  return appenders_
      .try_emplace(source, found.definition, found.has_state(), now_,
                   limits_.step_bytes)
      .first->second;
}

void Transaction::Seal() {
  for (auto& [name, appender] : appenders_) {
    appender.Flush(batch);
  }
  // Sorted keys go into a store's tree or skip list much faster.
  const size_t first_value = batch.changes.size();
  for (auto& [key, slot] : values_) {
    if (slot.changed) {
      batch.Put(key, *std::move(slot.value));
    }
  }
  std::ranges::sort(batch.changes.begin() + first_value, batch.changes.end(),
                    {}, &storage::WriteBatch::Change::key);
  if (system_) {
    batch.Put(std::string(keys::kSystem), system_->SerializeAsString());
  }
  WriteChanges(sources, keys::kQueues, &Source::queue, batch);
  WriteChanges(subscribers, keys::kPointers, &Subscriber::pointer, batch);
  WriteChanges(confirmations, keys::kConfirmations, std::identity(), batch);
  WriteChanges(extractors, keys::kExtractors, std::identity(), batch);
}

void Transaction::Publish(Catalog& catalog) {
  if (system_) {
    catalog.system = *std::move(system_);
  }
  sources.MoveInto(catalog.sources);
  confirmations.MoveInto(catalog.confirmations);
  subscribers.MoveInto(catalog.subscribers);
  extractors.MoveInto(catalog.extractors);
}

}  // namespace deltaq::server
