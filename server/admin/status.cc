// What operators and clients may ask about DataSources, subscriptions and
// requests.

#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/admin/net_effects.h"
#include "server/commit/holders.h"
#include "server/delivery/checkpoints.h"
#include "server/delivery/reports.h"
#include "server/format/paging.h"
#include "server/format/parse.h"
#include "server/format/period.h"
#include "server/format/reports.h"

namespace deltaq::server {
namespace {

v1::SourceStatus ReportSource(const Source& source, const Holders& holders,
                              bool omit_fields) {
  const stored::Queue& queue = source.queue;
  v1::SourceStatus status;
  DataSource definition = source.definition->source;
  if (omit_fields) {
    definition.fields.clear();
  }
  *status.mutable_source() = ToWire(definition);
  status.set_head(queue.head());
  status.set_allocated_head_time(ReportTime(queue.head_time()));
  status.set_purged_through(queue.purged_through());
  *status.mutable_retained() = ReportBetween(queue.purged(), queue.queued());
  *status.mutable_queued() = ReportTotals(queue.queued());
  *status.mutable_waiting() = ReportBetween(
      queue.first_waiting() == 0 ? queue.queued() : queue.released(),
      queue.queued());
  status.set_unfilled(queue.unfilled());
  status.set_awaits_snapshot(source.awaits_snapshot());
  status.set_state_rows(queue.rows());
  status.set_corrected_mismatches(queue.corrected());
  status.mutable_subscriptions()->Assign(holders.subscriptions.begin(),
                                         holders.subscriptions.end());
  *status.mutable_pending() = ReportTotals(
      holders.slowest.empty() ? stored::Totals() : holders.Held(queue));
  if (status.pending().luws() != 0) {
    status.set_held_by(holders.slowest);
    for (std::string& name : holders.FurthestBehind(queue)) {
      status.add_holders(std::move(name));
    }
  }
  return status;
}

// Copies what one page may show, so that the catalog is not held while the page
// is built. One more is copied, to be the next page's first.
template <typename Value, typename Copy>
absl::Status CopyPage(const ByName<Value>& all, const std::string& only,
                      const std::string& token, uint32_t page_size, Copy copy) {
  if (!only.empty()) {
    return copy(only);
  }
  DQ_ASSIGN(const std::string first, FirstName(token));
  auto next = all.lower_bound(first);
  for (int left = PageSize(page_size); left >= 0 && next != all.end(); --left) {
    DQ_TRY(copy((next++)->first));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::DescribeSourceResponse> DescribeSource(
    System& system, const v1::DescribeSourceRequest& request) {
  v1::DescribeSourceResponse response;
  DefinitionPtr definition;
  DQ_TRY(system.store().CheckClaim());
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) -> absl::Status {
    DQ_ASSIGN(const Source* source, catalog.FindSource(request.source()));
    definition = source->definition;
    response.set_head(catalog.system.head());
    response.set_awaits_snapshot(source->awaits_snapshot());
    return absl::OkStatus();
  }));
  *response.mutable_source() = ToWire(definition->source);
  response.set_schema_id(definition->schema()->id());
  response.set_accepts_arrow(true);
  return response;
}

absl::StatusOr<v1::DescribeSubscriptionResponse> DescribeSubscription(
    System& system, const v1::DescribeSubscriptionRequest& request) {
  const auto subscriber = system.FindSubscriber(request.subscription());
  DQ_TRY(system.store().CheckClaim());
  DQ_TRY(subscriber.status());
  v1::DescribeSubscriptionResponse response;
  DQ_ASSIGN(*response.mutable_status(),
            ReportSubscription(system, *subscriber));
  DQ_ASSIGN(*response.mutable_sources(), ReportPresentViews(*subscriber));
  if (request.has_checkpoint()) {
    response.set_standing(
        StandingOf(request.checkpoint(), request.subscription(),
                   subscriber->pointer, system.epochs(), subscriber->head));
  }
  return response;
}

absl::StatusOr<v1::ListSourcesResponse> ListSources(
    System& system, const v1::ListSourcesRequest& request) {
  ByName<Source> sources;
  ByName<Holders> holders;
  DQ_TRY(system.store().CheckClaim());
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    holders = FindHolders(catalog);
    return CopyPage(catalog.sources, request.source(), request.page_token(),
                    request.page_size(),
                    [&](const std::string& name) -> absl::Status {
                      DQ_ASSIGN(const Source* source, catalog.FindSource(name));
                      sources[name] = *source;
                      return absl::OkStatus();
                    });
  }));
  v1::ListSourcesResponse response;
  DQ_TRY(ListByName(sources, request, response,
                    [&](const std::string& name, const Source& source) {
                      *response.add_sources() = ReportSource(
                          source, holders[name], request.omit_fields());
                      return absl::OkStatus();
                    }));
  return response;
}

absl::StatusOr<v1::ListSubscriptionsResponse> ListSubscriptions(
    System& system, const v1::ListSubscriptionsRequest& request) {
  ByName<SubscriberWithSources> subscribers;
  DQ_TRY(system.store().CheckClaim());
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    return CopyPage(
        catalog.subscribers, request.subscription(), request.page_token(),
        request.page_size(), [&](const std::string& name) -> absl::Status {
          DQ_ASSIGN(subscribers[name], catalog.CopySubscriber(name));
          return absl::OkStatus();
        });
  }));
  v1::ListSubscriptionsResponse response;
  DQ_TRY(ListByName(
      subscribers, request, response,
      [&](const std::string&,
          const SubscriberWithSources& subscriber) -> absl::Status {
        DQ_ASSIGN(*response.add_subscriptions(),
                  ReportSubscription(
                      system, subscriber,
                      /*with_backlogs=*/!request.subscription().empty()));
        return absl::OkStatus();
      }));
  return response;
}

absl::StatusOr<v1::ListRequestsResponse> ListRequests(
    System& system, const v1::ListRequestsRequest& request) {
  DQ_ASSIGN(const auto subscriber, system.FindSubscriber(request.subscription(),
                                                         CopiedSources::kBusy));
  const stored::Pointer& pointer = subscriber.pointer;
  const SubscriptionId id{pointer.id()};
  DQ_ASSIGN(const auto first,
            ParseToken<1>(request.page_token(), {pointer.requests()}));
  storage::RangeCursor history(
      system.store(), {keys::History(id, first[0]), keys::Histories(id).end},
      1 << 16);
  const Period period(request.time());
  v1::ListRequestsResponse response;
  uint64_t read_bytes = 0;
  size_t effect_bytes = 0;
  for (;; history.Pop()) {
    DQ_ASSIGN(const auto* item, history.Peek());
    if (item == nullptr) {
      return response;
    }
    DQ_ASSIGN(const auto stored, Parse<stored::Request>(item->second));
    if (!period.Contains(stored.open_time())) {
      continue;
    }
    if (response.requests_size() == PageSize(request.page_size()) ||
        read_bytes >= kStepsPerPage * system.limits().step_bytes ||
        effect_bytes >= kPageBytes) {
      response.set_next_page_token(FormatToken<1>({stored.number()}));
      return response;
    }
    v1::Request& report = *response.add_requests();
    report = ReportRequest(stored, request.subscription(), system.epochs());
    if (request.net_effects()) {
      DQ_ASSIGN(*report.mutable_net_effect(),
                NetEffectOf(system, stored, read_bytes));
      effect_bytes += report.net_effect().ByteSizeLong();
    }
  }
}

}  // namespace deltaq::server
