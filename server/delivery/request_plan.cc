#include "server/delivery/request_plan.h"

#include <algorithm>

#include "fmt/format.h"
#include "model/rules/view.h"
#include "model/wire/wire.h"
#include "server/commit/view_changes.h"
#include "server/format/totals.h"
#include "server/log/delta_range.h"

namespace deltaq::server {
namespace {

stored::Request::Part& AddPart(const SubscribedSource& subscribed,
                               const Source& source, stored::Request& request) {
  stored::Request::Part& part = *request.add_parts();
  *part.mutable_subscribed() = ToStored(subscribed);
  part.set_source_id(Number(source.definition->id));
  part.set_schema_version(source.definition->version());
  part.set_has_state(source.has_state());
  return part;
}

absl::StatusOr<std::vector<Range>> FurtherSelections(
    const v1::OpenRequest& call, const std::string& source,
    const Limits& limits) {
  std::vector<Range> further;
  for (const auto& given : call.selections()) {
    if (given.source() == source) {
      DQ_ASSIGN(const std::vector<Range> ranges, FromWire(given.selections()));
      further.insert(further.end(), ranges.begin(), ranges.end());
    }
  }
  if (further.size() > limits.max_selections) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a request may have at most {} selections on {}",
                             limits.max_selections, source));
  }
  return further;
}

absl::Status CheckHasWholeContent(const Source& source) {
  const std::string& name = source.definition->name();
  if (source.queue.refilling()) {
    return Error(Reason::kAwaitsSetup,
                 fmt::format("{} waits for a refill, after a change of its "
                             "definition or a salvage; push a snapshot of "
                             "it or run its extractor, and the load will go on",
                             name));
  }
  if (source.queue.unfilled()) {
    return Error(
        Reason::kAwaitsSetup,
        fmt::format("{} awaits its setup, so its history is missing; push "
                    "that as a setup, or start with init-no-data",
                    name));
  }
  if (!source.has_state() && source.queue.purged_through() != 0) {
    return Error(Reason::kPurged,
                 fmt::format("{} keeps no state, and its queue is cleaned up "
                             "through position {}; start with init-no-data, or "
                             "give it keep_state and push a setup",
                             name, source.queue.purged_through()));
  }
  return absl::OkStatus();
}

// Counts what the request reads from queues. Copies add theirs once made.
void CountQueuedRecords(stored::Request& request) {
  std::vector<std::string> from_queue;
  for (const stored::Request::Part& part : request.parts()) {
    if (ReadsQueue(part)) {
      from_queue.push_back(part.subscribed().source());
    }
  }
  std::ranges::sort(from_queue);
  for (const stored::Request::Part& part : request.parts()) {
    if (ReadsQueue(part)) {
      AddBetween(part.start(), part.end(), *request.mutable_totals(),
                 from_queue);
    }
  }
}

}  // namespace

absl::StatusOr<std::optional<stored::Request>> PlanDelta(
    storage::ClaimedStore& store, const SubscriberWithSources& subscriber,
    const v1::OpenRequest& call, bool steady) {
  const stored::Pointer& pointer = subscriber.pointer;
  const Position start{pointer.position()};
  Position end = subscriber.head;
  if (call.has_through()) {
    end = std::min(end, Position{call.through()});
  }
  const auto is_left_out = [&](const SubscribedSource& subscribed) {
    const auto source = subscriber.sources.find(subscribed.source);
    return steady && (source == subscriber.sources.end() ||
                      source->second.queue.head() <= Number(start));
  };
  std::vector<SourceId> with_news;
  Position reread{};
  for (const SubscribedSource& subscribed : subscriber.subscription->sources) {
    if (is_left_out(subscribed)) {
      continue;
    }
    const Source& source = subscriber.sources.at(subscribed.source);
    if (source.queue.first_waiting() != 0) {
      end = std::min(end, Position{source.queue.first_waiting() - 1});
    }
    if (source.queue.head() > Number(start)) {
      with_news.push_back(source.definition->id);
      reread = std::max(reread, Position{source.queue.reread_through()});
    }
  }
  if (end <= start || with_news.empty()) {
    return std::nullopt;
  }
  DQ_ASSIGN(const Position limit,
            LimitDelta(store, with_news, start, end,
                       {call.max_luws(), call.max_records()}));
  // Before an awaited snapshot, the old rows would show in the new definition.
  end = std::min(end, std::max(limit, reread));

  stored::Request request;
  request.set_mode(stored::Request::DELTA);
  request.set_init(pointer.init());
  request.set_start(Number(start));
  request.set_end(Number(end));
  request.set_has_confirmed_views(steady);
  for (const SubscribedSource& subscribed : subscriber.subscription->sources) {
    if (is_left_out(subscribed)) {
      continue;
    }
    const Source& source = subscriber.sources.at(subscribed.source);
    stored::Request::Part& part = AddPart(subscribed, source, request);
    *part.mutable_start() = subscriber.views.at(subscribed.source)->totals();
    DQ_ASSIGN(*part.mutable_end(),
              TotalsAt(store, *source.definition, source.queue, end));
  }
  CountQueuedRecords(request);
  if (request.totals().records() == 0) {
    return std::nullopt;
  }
  return request;
}

absl::StatusOr<stored::Request> PlanAtHead(
    const SubscriberWithSources& subscriber, const v1::OpenRequest& call,
    stored::Request::Mode mode, const Limits& limits) {
  for (const auto& given : call.selections()) {
    DQ_TRY(FindSubscribed(*subscriber.subscription, given.source()).status());
  }
  stored::Request request;
  request.set_mode(mode);
  request.set_end(Number(subscriber.head));
  for (const SubscribedSource& subscribed : subscriber.subscription->sources) {
    const Source& source = subscriber.sources.at(subscribed.source);
    const Definition& definition = *source.definition;
    if (mode != stored::Request::INIT_NO_DATA) {
      DQ_TRY(CheckHasWholeContent(source));
    }
    DQ_ASSIGN(const auto further,
              FurtherSelections(call, definition.name(), limits));
    // The field list stays out of this: a field of it may have been hidden
    // since.
    SubscribedSource wanted = subscribed;
    wanted.fields.clear();
    wanted.selections.insert(wanted.selections.end(), further.begin(),
                             further.end());
    DQ_TRY(CheckSubscribed(wanted, *definition.schema(), *definition.process,
                           source.has_state()));

    stored::Request::Part& part = AddPart(subscribed, source, request);
    *part.mutable_selections() = ToStored(further);
    *part.mutable_end() = source.queue.queued();
    if (mode == stored::Request::INIT_NO_DATA) {
      *part.mutable_start() = part.end();
    } else if (source.has_state()) {
      part.mutable_copy();
    }
  }
  CountQueuedRecords(request);
  return request;
}

absl::StatusOr<stored::Request> PlanChange(
    const SubscriberWithSources& subscriber, const v1::OpenRequest& call) {
  if (call.has_through() && Position{call.through()} < subscriber.head) {
    return Error(Reason::kSubscriptionChanged,
                 fmt::format("subscription {} has changed, and the request "
                             "that delivers a change ends at the head; open it "
                             "without an end position",
                             subscriber.name()));
  }
  const stored::Pointer& pointer = subscriber.pointer;
  stored::Request request;
  request.set_mode(stored::Request::DELTA);
  request.set_start_init(pointer.init());
  request.set_start(pointer.position());
  request.set_end(Number(subscriber.head));
  for (std::string& removed : RemovedSources(subscriber)) {
    request.add_removed_sources(std::move(removed));
  }
  for (const SubscribedSource& wanted : subscriber.subscription->sources) {
    const Source& source = subscriber.sources.at(wanted.source);
    stored::Request::Part& part = AddPart(wanted, source, request);
    *part.mutable_end() = source.queue.queued();
    if (auto change = ChangeOfView(subscriber, wanted, source)) {
      *part.mutable_change() = *std::move(change);
    }
    const bool replaces = part.change().replaces_rows();
    if (replaces) {
      DQ_TRY(CheckCanFollowChange(subscriber, wanted, source));
      DQ_TRY(CheckHasWholeContent(source));
    } else {
      // Without a confirmed view, the DataSource was added without data.
      const auto* view = FindConfirmedView(subscriber, *source.definition);
      *part.mutable_start() = view == nullptr ? part.end() : view->totals();
    }
    if (part.change().has_adjustment() || (replaces && source.has_state())) {
      part.mutable_copy();
    }
  }
  CountQueuedRecords(request);
  return request;
}

absl::Status CheckCanFollowChange(const Subscriber& subscriber,
                                  const SubscribedSource& wanted,
                                  const Source& source) {
  if (source.queue.purged_through() == 0 ||
      !NeedsWholeQueue(subscriber, wanted, source)) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kPurged,
      fmt::format("the target needs earlier rows of {}, which keeps no state "
                  "and is cleaned up through position {}; give it keep_state "
                  "and push a setup, or alter the subscription without data",
                  wanted.source, source.queue.purged_through()));
}

absl::StatusOr<const SubscribedSource*> FindSubscribed(
    const Subscription& subscription, const std::string& source) {
  const auto found = std::ranges::find(subscription.sources, source,
                                       &SubscribedSource::source);
  if (found == subscription.sources.end()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("subscription {} does not have DataSource \"{:.200}\"",
                    subscription.name, source));
  }
  return &*found;
}

bool WasDiscarded(const stored::Request::Part& part, const Source& source) {
  return ReadsQueue(part) && part.source_id() != Number(source.definition->id);
}

absl::Status CheckRepeatable(const stored::Request& request,
                             const SubscriberWithSources& subscriber) {
  const auto is_gone = [&](const stored::Request::Part& part) {
    const Source& source = subscriber.SourceOf(part);
    if (WasDiscarded(part, source)) {
      return request.mode() == stored::Request::FULL;
    }
    return ReadsQueue(part) && part.start().luws() != part.end().luws() &&
           Position{source.queue.purged_through()} > QueueStart(request, part);
  };
  const bool purged =
      request.expired() || std::ranges::any_of(request.parts(), is_gone);
  if (!purged) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kPurged,
      fmt::format("the records of request {} are cleaned up, so it cannot "
                  "be read again; to reload the target, reset the "
                  "subscription and load a new init",
                  request.id()));
}

}  // namespace deltaq::server
