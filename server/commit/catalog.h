#pragma once

#include <map>
#include <memory>
#include <set>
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
  bool awaits_snapshot() const {
    return queue.refilling() || queue.rereading();
  }

  DefinitionPtr definition;
  stored::Queue queue;
  // These are not stored, because a restart ends them.
  std::vector<RunningCopy> copies;
  // Nor are these two, which tell a draft what has happened since it began: the
  // last LUW that named any key, and the last snapshot or truncation.
  Position last_edit{};
  Position last_merge{};
};

// The requests that can still be read: the unconfirmed one, the last confirmed
// one, and the open full ones.
std::vector<const stored::Request*> LiveRequests(
    const stored::Pointer& pointer);

// A subscription with its progress.
struct Subscriber {
  const std::string& name() const { return subscription->name; }
  std::vector<std::string> SourceNames() const;
  // Those, and the DataSources that an alteration has taken out of the
  // subscription but its pointer or a request still has.
  std::set<std::string> UsedSources() const;

  std::shared_ptr<const Subscription> subscription;
  stored::Pointer pointer;
  // What the consumer has confirmed, by DataSource. It is empty without an
  // init. A request changes few of them, so each is stored by itself.
  ByName<std::shared_ptr<const stored::ConfirmedView>> views;
};

// Which of a subscriber's DataSources are copied with it.
enum class CopiedSources : uint8_t {
  kAll,
  // Those of its requests, and those with LUWs after its pointer. Copying a
  // thousand idle ones would be most of a small delta's work.
  kBusy,
};

// A subscriber, the DataSources that it uses, and the source system's head, all
// copied from the catalog at one moment.
struct SubscriberWithSources : Subscriber {
  const Source& SourceOf(const stored::Request::Part& part) const {
    return sources.at(part.subscribed().source());
  }

  ByName<Source> sources;
  Position head{};
};

// What an engine keeps in memory: the small, committed part of its store.
struct Catalog {
  // Returns kDamaged if a part of the catalog is missing, unless that is
  // allowed.
  static absl::StatusOr<Catalog> Load(storage::ClaimedStore& store,
                                      bool allow_holes = false);

  absl::StatusOr<const Source*> FindSource(const std::string& name) const;
  // Refuses a DataSource that was deleted or emptied since, whatever has its
  // name now.
  absl::StatusOr<const Source*> FindSource(const Definition& definition) const;
  absl::StatusOr<const Subscriber*> FindSubscriber(
      const std::string& name) const;
  absl::StatusOr<SubscriberWithSources> CopySubscriber(
      const std::string& name, CopiedSources which = CopiedSources::kAll) const;

  DefinitionsById Definitions() const;

  stored::System system;
  ByName<Source> sources;
  ByName<stored::Confirmations> confirmations;
  ByName<Subscriber> subscribers;
  // The names are those of keys::JobName.
  ByName<stored::Extractor> extractors;
  ByName<stored::Job> jobs;
};

absl::Status UnknownSource(const std::string& name);
absl::Status UnknownSubscription(const std::string& name);

// Returns `found`, which has the definition's name or is null, if it is still
// the DataSource that the definition came from.
absl::StatusOr<const Source*> CheckNotDeleted(const Definition& definition,
                                              const Source* found);

}  // namespace deltaq::server
