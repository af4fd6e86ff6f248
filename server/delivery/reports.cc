#include "server/delivery/reports.h"

#include <algorithm>

#include "model/wire/wire.h"
#include "server/commit/view_changes.h"
#include "server/delivery/checkpoints.h"
#include "server/delivery/transitions.h"
#include "server/format/reports.h"
#include "server/format/totals.h"

namespace deltaq::server {
namespace {

v1::RequestMode ReportMode(stored::Request::Mode mode) {
  switch (mode) {
    case stored::Request::INIT:
      return v1::REQUEST_MODE_INIT;
    case stored::Request::INIT_NO_DATA:
      return v1::REQUEST_MODE_INIT_NO_DATA;
    case stored::Request::DELTA:
      return v1::REQUEST_MODE_DELTA;
    default:
      return v1::REQUEST_MODE_FULL;
  }
}

v1::RequestState ReportState(stored::Request::State state) {
  switch (state) {
    case stored::Request::PREPARING:
      return v1::REQUEST_STATE_PREPARING;
    case stored::Request::OPEN:
      return v1::REQUEST_STATE_OPEN;
    case stored::Request::CONFIRMED:
      return v1::REQUEST_STATE_CONFIRMED;
    case stored::Request::FAILED:
      return v1::REQUEST_STATE_FAILED;
    default:
      return v1::REQUEST_STATE_CANCELLED;
  }
}

v1::ViewChange ReportChange(const stored::ViewChange& change) {
  v1::ViewChange report;
  *report.mutable_removed_fields() = change.removed_fields();
  *report.mutable_renamed_fields() = change.renamed_fields();
  *report.mutable_cleared_fields() = change.cleared_fields();
  report.set_replaces_rows(change.replaces_rows());
  return report;
}

absl::StatusOr<v1::SourceView> ReportView(const Definition& definition,
                                          const stored::Request::Part& part) {
  DQ_ASSIGN(const View view, ViewOf(definition, part));
  v1::SourceView report;
  report.set_source(definition.name());
  report.set_process(definition.source.process);
  for (const Field& field : view.schema()->fields()) {
    *report.add_fields() = ToWire(field);
  }
  report.set_images(static_cast<v1::ImageForm>(view.images()));
  report.set_whole_key(view.whole_key());
  report.set_has_state(part.has_state());
  for (const size_t field : view.origins()) {
    report.add_field_ids(
        definition.field_ids[part.schema_version() - 1][field]);
  }
  if (part.has_change()) {
    *report.mutable_change() = ReportChange(part.change());
  }
  return report;
}

// Returns a part without records for each view, in the order of delivery.
google::protobuf::RepeatedPtrField<stored::Request::Part> PartsOfConfirmedViews(
    const Subscriber& subscriber) {
  std::vector<const stored::ConfirmedView*> views;
  for (const auto& [source, view] : subscriber.views) {
    views.push_back(view.get());
  }
  std::ranges::sort(views, {}, &stored::ConfirmedView::place);
  google::protobuf::RepeatedPtrField<stored::Request::Part> parts;
  for (const stored::ConfirmedView* view : views) {
    stored::Request::Part& part = *parts.Add();
    *part.mutable_subscribed() = view->subscribed();
    part.set_schema_version(view->schema_version());
    part.set_has_state(view->has_state());
  }
  return parts;
}

// Whether `request` is open, and `known` is the last confirmed one. A change
// request does not count, because its views also carry the changes.
bool Follows(const stored::Pointer& pointer, const stored::Request& request,
             RequestId known) {
  return pointer.open().id() == request.id() &&
         pointer.last_confirmed().id() == Number(known) &&
         pointer.last_confirmed().start_init() == 0;
}

}  // namespace

absl::StatusOr<View> ViewOf(const Definition& definition,
                            const stored::Request::Part& part) {
  DQ_ASSIGN(SchemaPtr schema, definition.SchemaOf(part.schema_version()));
  return View::Make(FromStored(part.subscribed()), std::move(schema),
                    *definition.process, FromStored(part.selections()));
}

absl::StatusOr<View> ViewOfSection(const Definition& definition,
                                   stored::Request::Part part, bool is_copy) {
  if (!part.change().has_adjustment()) {
    return ViewOf(definition, part);
  }
  const stored::ViewChange::Adjustment& adjustment = part.change().adjustment();
  *part.mutable_subscribed()->mutable_selections() =
      is_copy ? StoredRanges() : adjustment.old_selections();
  DQ_ASSIGN(View view, ViewOf(definition, part));
  for (size_t i = 0; !is_copy && i < view.origins().size(); ++i) {
    if (std::ranges::count(adjustment.resent_fields(),
                           (*view.schema())[i].name) != 0) {
      view.Withhold(view.origins()[i]);
    }
  }
  return view;
}

absl::StatusOr<google::protobuf::RepeatedPtrField<v1::SourceView>>
ReportPresentViews(const SubscriberWithSources& subscriber) {
  google::protobuf::RepeatedPtrField<v1::SourceView> views;
  for (const SubscribedSource& subscribed : subscriber.subscription->sources) {
    const Source& source = subscriber.sources.at(subscribed.source);
    stored::Request::Part part;
    *part.mutable_subscribed() = ToStored(subscribed);
    part.set_schema_version(source.definition->version());
    part.set_has_state(source.has_state());
    DQ_ASSIGN(*views.Add(), ReportView(*source.definition, part));
  }
  return views;
}

v1::Request ReportRequest(const stored::Request& request,
                          const std::string& subscription,
                          const stored::Epochs& epochs) {
  v1::Request report;
  report.set_id(request.id());
  report.set_subscription(subscription);
  report.set_mode(ReportMode(request.mode()));
  report.set_state(ReportState(request.state()));
  report.set_attempt(request.attempt());
  const RequestId init{request.init()};
  if (request.mode() == stored::Request::DELTA) {
    *report.mutable_start() = MakeCheckpoint(
        epochs, subscription, InitAtStart(request), Position{request.start()});
  }
  *report.mutable_end() =
      MakeCheckpoint(epochs, subscription, init, Position{request.end()});
  *report.mutable_totals() = ReportTotals(request.totals());
  report.set_delivered(request.delivered());
  report.set_net(request.net());
  report.set_changes(request.start_init() != 0);
  *report.mutable_removed_sources() = request.removed_sources();
  report.set_message(request.message());
  report.set_allocated_open_time(ReportTime(request.open_time()));
  report.set_allocated_update_time(ReportTime(request.update_time()));
  return report;
}

absl::StatusOr<v1::OpenResponse> ReportOpened(System& system,
                                              const std::string& subscription,
                                              const stored::Request& request,
                                              RequestId known) {
  v1::OpenResponse response;
  v1::Request& report = *response.mutable_request();
  report = ReportRequest(request, subscription, system.epochs());
  if (request.has_confirmed_views() && known != RequestId{} &&
      system.group_commit().ReadCatalog([&](const Catalog& catalog) {
        const auto found = catalog.FindSubscriber(subscription);
        return found.ok() && Follows((*found)->pointer, request, known);
      })) {
    return response;
  }
  DQ_ASSIGN(const SubscriberWithSources subscriber,
            system.FindSubscriber(subscription));
  DQ_TRY(FindRequest(subscriber.pointer, RequestId{request.id()}, 0).status());
  for (const stored::Request::Part& part :
       request.has_confirmed_views() ? PartsOfConfirmedViews(subscriber)
                                     : request.parts()) {
    // The request may have expired meanwhile, and its DataSources have gone.
    const auto source = subscriber.sources.find(part.subscribed().source());
    if (source == subscriber.sources.end()) {
      return UnknownSource(part.subscribed().source());
    }
    DQ_ASSIGN(*report.add_sources(),
              ReportView(*source->second.definition, part));
  }
  return response;
}

absl::StatusOr<v1::SubscriptionStatus> ReportSubscription(
    System& system, const SubscriberWithSources& subscriber,
    bool with_backlogs) {
  const Subscription& subscription = *subscriber.subscription;
  const stored::Pointer& pointer = subscriber.pointer;
  v1::SubscriptionStatus status;
  *status.mutable_subscription() = ToWire(subscription);
  for (auto& source : *status.mutable_subscription()->mutable_sources()) {
    source.clear_hash_key();
  }
  for (const auto& [source, rows] : pointer.set_aside_rows()) {
    if (subscriber.sources.contains(source)) {
      (*status.mutable_set_aside_rows())[source] = rows;
    }
  }
  status.set_initialized(pointer.init() != 0);
  status.set_temporary(pointer.temporary_since() != 0);
  status.set_cut_off(pointer.cut_off());
  status.set_pointer(pointer.position());
  if (pointer.has_open()) {
    *status.mutable_open_request() =
        ReportRequest(pointer.open(), subscription.name, system.epochs());
  }
  status.set_allocated_confirm_time(ReportTime(pointer.confirm_time()));

  for (std::string& changed : ChangedSources(subscriber)) {
    status.add_changed_sources(std::move(changed));
  }

  std::vector<std::string> names = subscriber.SourceNames();
  std::ranges::sort(names);
  stored::Totals pending;
  absl::Time oldest = absl::InfiniteFuture();
  const Source* uncollected = nullptr;
  for (const std::string& name : names) {
    const Source& source = subscriber.sources.at(name);
    if (source.queue.rereading()) {
      status.add_awaited_sources(name);
    }
    const auto* view = FindConfirmedView(subscriber, *source.definition);
    const stored::Totals& start =
        view != nullptr ? view->totals() : source.queue.purged();
    AddBetween(start, source.queue.queued(), pending, names);
    if (source.queue.first_waiting() != 0 &&
        (uncollected == nullptr ||
         source.queue.first_waiting() < uncollected->queue.first_waiting())) {
      uncollected = &source;
    }
    const Position after{
        std::max(pointer.position(), source.queue.purged_through())};
    if (source.queue.head() > Number(after)) {
      DQ_ASSIGN(const auto time,
                system.TimeOfLuwAfter(source.definition->id, after));
      oldest = std::min(oldest, time.value_or(oldest));
      if (with_backlogs && time) {
        auto& backlog = (*status.mutable_backlogs())[name];
        *backlog.mutable_pending() =
            ReportBetween(start, source.queue.queued());
        *backlog.mutable_oldest_time() = ToWire(*time);
      }
    }
  }
  // An init collects by itself, and a delta takes what came before.
  if (uncollected != nullptr && status.initialized() &&
      oldest >= absl::FromUnixMicros(uncollected->queue.first_waiting_time())) {
    status.set_awaits_collection_of(uncollected->definition->name());
  }
  *status.mutable_pending() = ReportTotals(pending);
  if (oldest != absl::InfiniteFuture()) {
    *status.mutable_oldest_pending_time() = ToWire(oldest);
  }
  return status;
}

}  // namespace deltaq::server
