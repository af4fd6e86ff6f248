#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/format/definition.h"
#include "server/state/copy.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

template <typename Value>
using ByName = std::map<std::string, Value, std::less<>>;

// A DataSource with its counters.
struct Source {
  // Whether its records are completed, and its inits come from its state.
  bool has_state() const {
    return definition->source.keep_state && !queue.unfilled();
  }

  DefinitionPtr definition;
  stored::Queue queue;
  // These are not stored, because a restart ends them.
  std::vector<RunningCopy> copies;
};

// A subscription with its progress.
struct Subscriber {
  const std::string& name() const { return subscription->name; }
  std::vector<std::string> SourceNames() const;

  std::shared_ptr<const Subscription> subscription;
  stored::Pointer pointer;
};

// A subscriber, its DataSources in the subscription's order, and the source
// system's head, all copied from the catalog at one moment.
struct SubscriberWithSources : Subscriber {
  std::vector<Source> sources;
  Position head{};
};

// What an engine keeps in memory: the small, committed part of its store.
struct Catalog {
  static absl::StatusOr<Catalog> Load(storage::ClaimedStore& store);

  absl::StatusOr<const Source*> FindSource(const std::string& name) const;
  // Refuses a DataSource that was deleted, even if its name is in use again.
  absl::StatusOr<const Source*> FindSource(const Definition& definition) const;
  absl::StatusOr<const Subscriber*> FindSubscriber(
      const std::string& name) const;
  absl::StatusOr<SubscriberWithSources> CopySubscriber(
      const std::string& name) const;

  stored::System system;
  ByName<Source> sources;
  ByName<stored::Confirmations> confirmations;
  ByName<Subscriber> subscribers;
  // The names are those of keys::JobName.
  ByName<stored::Extractor> extractors;
};

absl::Status UnknownSource(const std::string& name);
absl::Status UnknownSubscription(const std::string& name);

// Returns `found`, which has the definition's name or is null, if it is still
// the DataSource that the definition came from.
absl::StatusOr<const Source*> CheckNotDeleted(const Definition& definition,
                                              const Source* found);

}  // namespace deltaq::server
