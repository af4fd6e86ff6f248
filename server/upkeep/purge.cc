// Clean-up: removes confirmed records, and ends requests that nobody needs.

#include <algorithm>

#include "fmt/format.h"
#include "server/commit/holders.h"
#include "server/commit/view_changes.h"
#include "server/delivery/abandoned.h"
#include "server/delivery/transitions.h"
#include "server/format/reports.h"
#include "server/format/totals.h"
#include "server/log/entries.h"
#include "server/upkeep/calls.h"

namespace deltaq::server {
namespace {

// Nullopt if the DataSource keeps everything.
std::optional<Confirmation> LatestConfirmation(const Source& source,
                                               const Holders& holders) {
  const stored::Queue& queue = source.queue;
  if (!holders.slowest.empty()) {
    return Confirmation{
        std::min(holders.confirmed.position, Position{queue.head()}),
        holders.confirmed.time};
  }
  if (!source.definition->source.keep_state) {
    return std::nullopt;
  }
  return Confirmation{Position{queue.head()},
                      absl::FromUnixMicros(queue.head_time())};
}

// One run of clean-up over some DataSources, in one commit.
class CleanUp {
 public:
  CleanUp(System& system, Transaction& transaction)
      : system_(system),
        transaction_(transaction),
        catalog_(transaction.committed()),
        holders_(FindHolders(catalog_)) {}

  absl::Status RemoveConfirmed(const std::string& name, const Source& source) {
    const Holders& holders = holders_[name];
    const auto latest = LatestConfirmation(source, holders);
    if (!latest || Number(latest->position) <= source.queue.purged_through() ||
        MayBeReversed(name)) {
      return absl::OkStatus();
    }
    const stored::Confirmations* stored = transaction_.confirmations.Find(name);
    const stored::Confirmations before =
        stored ? *stored : stored::Confirmations();
    stored::Confirmations list = before;
    const bool early = system_.SpaceIsLow() && !holders.slowest.empty();
    const Position due = AdvanceRetention(
        *latest,
        early ? absl::ZeroDuration() : source.definition->source.retention,
        transaction_.now(), list);
    DQ_TRY(Remove(source, due));
    if (list.SerializeAsString() != before.SerializeAsString()) {
      transaction_.confirmations.Edit(name) = list;
    }
    return absl::OkStatus();
  }

  absl::Status RemoveAll(const std::string& name, const Source& source) {
    if (MayBeReversed(name)) {
      DQ_TRY(system_.CheckUnlocked(name));
    }
    DQ_TRY(Remove(source, Position{source.queue.head()}));
    for (const std::string& subscription : holders_[name].subscriptions) {
      if (StillNeeds(*transaction_.subscribers.Find(subscription), source)) {
        response_.add_cut_off_subscriptions(subscription);
        DQ_TRY(ChangePointer(
            transaction_, subscription, [&](Transitions& transitions) {
              transitions.CutOff(fmt::format(
                  "a forced purge removed records of {} that it had not "
                  "confirmed",
                  name));
              return absl::OkStatus();
            }));
      }
    }
    return absl::OkStatus();
  }

  // Ends full requests that nobody has finished, and drops the copied state of
  // confirmed inits.
  absl::Status ExpireRequests(const std::string& name,
                              const Subscriber& subscriber) {
    const absl::Time now = transaction_.now();
    const auto idle_for = [&](const stored::Request& request,
                              absl::Duration time) {
      return absl::FromUnixMicros(request.update_time()) + time <= now &&
             request.state() != stored::Request::PREPARING &&
             !system_.readers().IsBeingRead(RequestId{request.id()});
    };
    const stored::Request& last = subscriber.pointer.last_confirmed();
    bool drop_copy = false;
    for (const stored::Request::Part& part : last.parts()) {
      const Source& source = catalog_.sources.at(part.subscribed().source());
      drop_copy = drop_copy ||
                  (part.has_copy() &&
                   idle_for(last, system_.SpaceIsLow()
                                      ? absl::ZeroDuration()
                                      : source.definition->source.retention));
    }
    if (!drop_copy && subscriber.pointer.fulls().empty()) {
      return absl::OkStatus();
    }
    return ChangePointer(transaction_, name, [&](Transitions& transitions) {
      if (drop_copy) {
        transitions.ExpireLastConfirmed();
      }
      // The reader of a temporary subscription may pause between its pages.
      const bool may_pause =
          subscriber.pointer.temporary_since() != 0 && !system_.SpaceIsLow();
      for (const stored::Request& full : subscriber.pointer.fulls()) {
        if (idle_for(full, system_.limits().full_request_lifetime) ||
            (!may_pause &&
             IsAbandoned(system_, full, now, system_.SpaceIsLow()))) {
          transitions.Cancel(RequestId{full.id()});
        }
      }
      return absl::OkStatus();
    });
  }

  v1::PurgeResponse Finish() {
    *response_.mutable_removed() = ReportTotals(removed_);
    return response_;
  }

 private:
  // A reversal reads the queue until its commit.
  bool MayBeReversed(const std::string& source) const {
    return system_.group_commit().IsLocked(source, Operation::Access::kKeys);
  }

  static bool StillNeeds(const Subscriber& subscriber, const Source& source) {
    const stored::Pointer& pointer = subscriber.pointer;
    const std::string& name = source.definition->name();
    const uint64_t head = source.queue.head();
    const auto needs_for_change = [&](const SubscribedSource& wanted) {
      return wanted.source == name && head != 0 &&
             NeedsWholeQueue(subscriber, wanted, source);
    };
    const auto needs_for_request = [&](const stored::Request::Part& part) {
      return part.source_id() == Number(source.definition->id) &&
             (pointer.open().end() < head ||
              (ReadsQueue(part) && part.start().luws() != part.end().luws()));
    };
    return (FindConfirmedView(subscriber, *source.definition) != nullptr &&
            pointer.position() < head) ||
           std::ranges::any_of(subscriber.subscription->sources,
                               needs_for_change) ||
           std::ranges::any_of(pointer.open().parts(), needs_for_request);
  }

  absl::Status Remove(const Source& source, Position through) {
    if (Number(through) <= source.queue.purged_through()) {
      return absl::OkStatus();
    }
    stored::Queue queue = source.queue;
    storage::WriteBatch writes;
    DQ_TRY(PurgeEntries(system_.store(), *source.definition, through, queue,
                        writes));
    if (writes.changes.empty()) {
      return absl::OkStatus();
    }
    // Uncollected LUWs go only by a forced purge, or by retention where nobody
    // subscribes.
    if (queue.first_waiting() <= queue.purged_through()) {
      CollectWaitingLuws(queue);
    }
    AddBetween(source.queue.purged(), queue.purged(), removed_);
    transaction_.Write(std::move(writes));
    transaction_.sources.Edit(source.definition->name()).queue =
        std::move(queue);
    return absl::OkStatus();
  }

  System& system_;
  Transaction& transaction_;
  const Catalog& catalog_;
  ByName<Holders> holders_;
  stored::Totals removed_;
  v1::PurgeResponse response_;
};

}  // namespace

absl::StatusOr<v1::PurgeResponse> Purge(System& system,
                                        const v1::PurgeRequest& request) {
  v1::PurgeResponse response;
  // Each DataSource's clean-up stands alone, so one that fails undoes no other.
  absl::Status failure;
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    const Catalog& catalog = transaction.committed();
    if (!request.source().empty()) {
      DQ_TRY(catalog.FindSource(request.source()).status());
    }
    CleanUp clean_up(system, transaction);
    for (const auto& [name, subscriber] : catalog.subscribers) {
      failure.Update(clean_up.ExpireRequests(name, subscriber));
    }
    for (const auto& entry : catalog.sources) {
      const std::string& name = entry.first;
      if (request.source().empty() || request.source() == name) {
        failure.Update(transaction.Atomically([&] {
          return request.force() ? clean_up.RemoveAll(name, entry.second)
                                 : clean_up.RemoveConfirmed(name, entry.second);
        }));
      }
    }
    for (const auto& [name, subscriber] : catalog.subscribers) {
      if (IsUnusedTemporary(system, subscriber.pointer, transaction.now())) {
        failure.Update(RemoveSubscriber(name, transaction));
      }
    }
    response = clean_up.Finish();
    return absl::OkStatus();
  }));
  DQ_TRY(failure);
  return response;
}

}  // namespace deltaq::server
