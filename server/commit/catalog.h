#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/format/definition.h"
#include "server/state/copy.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

struct Source {
  // Its records are completed, and inits come from its state.
  bool has_state() const {
    return definition->source.keep_state && !queue.unfilled();
  }

  DefinitionPtr definition;
  stored::Queue queue;
  // Not stored: a restart ends them.
  std::vector<RunningCopy> copies;
};

struct Subscriber {
  std::vector<std::string> SourceNames() const;

  std::shared_ptr<const Subscription> subscription;
  stored::Pointer pointer;
};

template <typename Value>
using ByName = std::map<std::string, Value, std::less<>>;

// What an engine keeps in memory: the small, committed part of its store.
struct Catalog {
  static absl::StatusOr<Catalog> Load(storage::ClaimedStore& store);

  absl::StatusOr<const Source*> FindSource(const std::string& name) const;
  absl::StatusOr<const Subscriber*> FindSubscriber(
      const std::string& name) const;

  stored::System system;
  stored::Epochs epochs;
  ByName<Source> sources;
  ByName<stored::Confirmations> confirmations;
  ByName<Subscriber> subscribers;
  // By keys::JobName.
  ByName<stored::Extractor> extractors;
};

absl::Status UnknownSource(const std::string& name);
absl::Status UnknownSubscription(const std::string& name);

// A subscription with its DataSources in their order, as of one moment.
struct SubscriberSnapshot {
  static absl::StatusOr<SubscriberSnapshot> Of(const Catalog& catalog,
                                               const std::string& name);

  Subscriber subscriber;
  std::vector<Source> sources;
  Position head{};
};

}  // namespace deltaq::server
