#include "server/delivery/request_plan.h"

#include <algorithm>

#include "fmt/format.h"
#include "model/rules/view.h"
#include "model/wire/wire.h"
#include "server/format/totals.h"
#include "server/log/delta_range.h"

namespace deltaq::server {
namespace {

stored::Request::Part& AddPart(const Source& source, stored::Request& request) {
  stored::Request::Part& part = *request.add_parts();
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

}  // namespace

absl::StatusOr<std::optional<stored::Request>> PlanDelta(
    storage::ClaimedStore& store, const SubscriberWithSources& subscriber,
    const v1::OpenRequest& call) {
  const stored::Pointer& pointer = subscriber.pointer;
  const Position start{pointer.position()};
  Position end = subscriber.head;
  if (call.has_through()) {
    end = std::min(end, Position{call.through()});
  }
  std::vector<SourceId> with_news;
  for (const Source& source : subscriber.sources) {
    if (source.queue.first_waiting() != 0) {
      end = std::min(end, Position{source.queue.first_waiting() - 1});
    }
    if (source.queue.head() > Number(start)) {
      with_news.push_back(source.definition->id);
    }
  }
  if (end <= start || with_news.empty()) {
    return std::nullopt;
  }
  DQ_ASSIGN(end, LimitDelta(store, with_news, start, end,
                            {call.max_luws(), call.max_records()}));

  stored::Request request;
  request.set_mode(stored::Request::DELTA);
  request.set_init(pointer.init());
  request.set_start(Number(start));
  request.set_end(Number(end));
  const std::vector<std::string> names = subscriber.SourceNames();
  for (const Source& source : subscriber.sources) {
    stored::Request::Part& part = AddPart(source, request);
    *part.mutable_start() = pointer.confirmed(request.parts_size() - 1);
    DQ_ASSIGN(*part.mutable_end(),
              TotalsAt(store, *source.definition, source.queue, end));
    AddBetween(part.start(), part.end(), *request.mutable_totals(), names);
  }
  if (request.totals().records() == 0) {
    return std::nullopt;
  }
  return request;
}

absl::StatusOr<stored::Request> PlanAtHead(
    const SubscriberWithSources& subscriber, const v1::OpenRequest& call,
    stored::Request::Mode mode, const Limits& limits) {
  const std::vector<std::string> names = subscriber.SourceNames();
  for (const auto& given : call.selections()) {
    if (std::ranges::find(names, given.source()) == names.end()) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("subscription {} does not have DataSource \"{:.200}\"",
                      call.subscription(), given.source()));
    }
  }
  stored::Request request;
  request.set_mode(mode);
  request.set_end(Number(subscriber.head));
  std::vector<std::string> from_queue;
  for (const Source& source : subscriber.sources) {
    const Definition& definition = *source.definition;
    if (mode != stored::Request::INIT_NO_DATA) {
      DQ_TRY(CheckHasWholeContent(source));
    }
    DQ_ASSIGN(const auto further,
              FurtherSelections(call, definition.name(), limits));
    // The field list stays out of this: a field of it may have been hidden
    // since.
    SubscribedSource wanted =
        subscriber.subscription->sources[request.parts_size()];
    wanted.fields.clear();
    wanted.selections.insert(wanted.selections.end(), further.begin(),
                             further.end());
    DQ_TRY(CheckSubscribed(wanted, *definition.schema(), *definition.process,
                           source.has_state()));

    stored::Request::Part& part = AddPart(source, request);
    *part.mutable_selections() = ToStored(further);
    *part.mutable_end() = source.queue.queued();
    if (mode == stored::Request::INIT_NO_DATA) {
      *part.mutable_start() = part.end();
    } else if (source.has_state()) {
      part.mutable_copy();
    } else {
      from_queue.push_back(definition.name());
    }
  }
  for (const stored::Request::Part& part : request.parts()) {
    if (!part.has_copy()) {
      AddBetween(part.start(), part.end(), *request.mutable_totals(),
                 from_queue);
    }
  }
  return request;
}

absl::Status CheckRepeatable(const stored::Request& request,
                             std::span<const Source> sources) {
  bool purged = request.expired();
  for (int i = 0; i < request.parts_size(); ++i) {
    const stored::Request::Part& part = request.parts(i);
    purged = purged ||
             (!part.has_copy() && part.start().luws() != part.end().luws() &&
              sources[i].queue.purged_through() > request.start());
  }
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
