#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/commit/catalog.h"
#include "server/commit/environment.h"
#include "server/log/appender.h"
#include "server/delivery/transitions.h"
#include "server/state/row_editor.h"

namespace deltaq::server {

// Changes to one of the catalog's maps.
template <typename Value>
class Overlay {
 public:
  explicit Overlay(const ByName<Value>& base) : base_(base) {}

  const Value* Find(const std::string& name) const {
    if (const auto changed = changes_.find(name); changed != changes_.end()) {
      return changed->second ? &*changed->second : nullptr;
    }
    const auto found = base_.find(name);
    return found == base_.end() ? nullptr : &found->second;
  }

  // Creates it if need be.
  Value& Edit(const std::string& name) {
    const Value* present = Find(name);
    std::optional<Value>& value = changes_[name];
    if (!value) {
      value = present == nullptr ? Value() : *present;
    }
    return *value;
  }

  void Erase(const std::string& name) { changes_[name].reset(); }

  // Nullopt stands for an erased value.
  const ByName<std::optional<Value>>& changes() const { return changes_; }

  void MoveInto(ByName<Value>& base) {
    for (auto& [name, value] : changes_) {
      if (value) {
        base[name] = *std::move(value);
      } else {
        base.erase(name);
      }
    }
  }

 private:
  const ByName<Value>& base_;
  ByName<std::optional<Value>> changes_;
};

// One commit in the making. Each operation of a group sees the earlier ones
// here.
class Transaction {
 public:
  Transaction(const Catalog& catalog, const Limits& limits, absl::Time now);

  absl::Time now() const { return now_; }
  const Limits& limits() const { return limits_; }

  // As committed. Only for an operation that runs alone is that the whole
  // truth.
  const Catalog& committed() const { return catalog_; }

  const stored::System& system() const {
    return system_ ? *system_ : catalog_.system;
  }
  stored::System& EditSystem();
  Position NextPosition() const { return Position{system().head() + 1}; }

  // What is edited in these is written, but for definitions and subscriptions,
  // which whoever changes them puts in the batch.
  Overlay<Source> sources;
  Overlay<stored::Confirmations> confirmations;
  Overlay<Subscriber> subscribers;
  Overlay<stored::Extractor> extractors;
  storage::WriteBatch batch;

  absl::StatusOr<const Source*> FindSource(const std::string& name) const;
  // Refuses a DataSource that has been deleted and created again since.
  absl::StatusOr<const Source*> FindSource(const Definition& definition) const;
  absl::StatusOr<const Subscriber*> FindSubscriber(
      const std::string& name) const;

  // Keeps the transitions' changes only if `change` succeeds.
  absl::Status ChangePointer(
      const std::string& subscription,
      const std::function<absl::Status(Transitions&)>& change);

  // Keys outside the catalog. All that a group wants are fetched together,
  // before its first operation is applied. Value is null for an absent key.
  void Want(const std::string& key) { wanted_.push_back(key); }
  absl::Status Fetch(storage::ClaimedStore& store);
  const std::string* Value(const std::string& key) const;
  void Put(const std::string& key, std::string value);

  // The rows were wanted. Takes the rows and counts, and leaves the images.
  void PutRows(const std::string& source, Changes& changes);

  Appender& AppenderOf(const std::string& source);

  // Completes the batch.
  void Seal();
  // After the commit.
  void Publish(Catalog& catalog);

 private:
  const Catalog& catalog_;
  const Limits& limits_;
  absl::Time now_;
  std::optional<stored::System> system_;
  // From Fetch on, these are sorted and distinct, and the next two follow them.
  std::vector<std::string> wanted_;
  std::vector<std::optional<std::string>> values_;
  std::vector<bool> changed_;
  absl::flat_hash_map<std::string_view, size_t> places_;
  // What was put without being wanted.
  ByName<std::string> added_;
  ByName<Appender> appenders_;
};

}  // namespace deltaq::server
