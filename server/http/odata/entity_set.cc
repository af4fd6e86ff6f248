#include "server/http/odata/entity_set.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "fmt/format.h"
#include "model/rules/view.h"
#include "model/text/strings.h"
#include "model/wire/wire.h"
#include "server/http/odata/edm.h"
#include "server/http/odata/filter.h"
#include "server/http/odata/metadata.h"
#include "server/http/odata/pages.h"
#include "server/http/odata/tracking.h"

namespace deltaq::server::odata {
namespace {

constexpr uint64_t kDefaultPageSize = 10'000;

absl::Status BadQuery(std::string_view message) {
  return Error(Reason::kInvalidArgument, message);
}

struct Preferences {
  bool tracks_changes = false;
  std::optional<uint64_t> page_size;
};

// As HTTP has it, a preference that is not understood is passed over.
Preferences PreferencesOf(const HttpRequest& request) {
  std::string header =
      absl::AsciiStrToLower(std::string(request.Header("prefer")));
  std::erase_if(header, [](char c) { return c == ' ' || c == '"'; });
  std::ranges::replace(header, ';', ',');
  Preferences preferences;
  for (std::string_view preference : text::SplitAt(header, ',')) {
    text::Consume(preference, "odata.");
    preferences.tracks_changes |= preference == "track-changes";
    if (text::Consume(preference, "maxpagesize=")) {
      if (const auto size = text::ToInteger<uint64_t>(preference); size > 0) {
        preferences.page_size = std::min(size.value_or(0), kMaxPageSize);
      }
    }
  }
  return preferences;
}

std::string AppliedPreferences(const Preferences& preferences,
                               const PageStart& start) {
  std::vector<std::string> applied;
  if (preferences.tracks_changes && start.is_tracked) {
    applied.emplace_back("odata.track-changes");
  }
  if (preferences.page_size) {
    applied.push_back(fmt::format("odata.maxpagesize={}", start.page_size));
  }
  return fmt::format("{}", fmt::join(applied, ", "));
}

absl::StatusOr<std::vector<std::string>> SelectedFields(
    const DataService& service) {
  const std::string select = service.call.query.Text("$select");
  std::vector<std::string> fields;
  for (const std::string_view item : text::SplitAt(select, ',')) {
    const std::string_view property = text::Trim(item);
    if (property == "*") {
      return std::vector<std::string>();
    }
    if (property == kChangeMode || property == kEntityCounter) {
      // Every record has these, but the list must not be empty for them.
      fields.emplace_back();
    } else {
      DQ_ASSIGN(const size_t field, FindProperty(property, *service.schema));
      fields.push_back((*service.schema)[field].name);
    }
  }
  return fields;
}

// Reads all options of the query but the two kinds of token.
absl::StatusOr<Page> PageOf(const DataService& service) {
  const Query& query = service.call.query;
  Page page;
  DQ_ASSIGN(page.fields, SelectedFields(service));
  DQ_ASSIGN(page.filter, ParseFilter(query.Text("$filter"), *service.schema));
  DQ_ASSIGN(page.top, query.Number("$top"));
  DQ_ASSIGN(const auto skip, query.Number("$skip"));
  page.skip = skip.value_or(0);
  page.with_count = query.Text("$inlinecount") == "allpages";
  return page;
}

bool HasState(const DataService& service) {
  return service.source().keep_state() && !service.status.unfilled();
}

ImageForm ServedImages(const DataService& service) {
  return HasState(service) ? ImageForm::kFull : ImageForm::kNative;
}

// The queue would refuse too, but only after an init had given up the user's
// present subscription.
absl::Status CheckHasWholeContent(const DataService& service) {
  const v1::SourceStatus& status = service.status;
  if (status.unfilled() || status.awaits_snapshot()) {
    return Error(
        Reason::kAwaitsSetup,
        "the DataSource waits for a setup or a snapshot; try again after that");
  }
  if (!HasState(service) && status.purged_through() != 0) {
    return Error(Reason::kNeedsState,
                 "the DataSource keeps no state, and the start of its queue is "
                 "cleaned up; give it keep_state and push a setup");
  }
  return absl::OkStatus();
}

// A filter on a field that cannot be selected on would leave rows behind in a
// delta. On the rows of a state it is safe, so there the page applies it.
std::vector<Range> TakeSelections(const DataService& service,
                                  std::vector<Range>& filter) {
  std::vector<Range> selections;
  std::vector<Range> others;
  for (Range& range : filter) {
    const Field& field = (*service.schema)[*service.schema->Find(range.field)];
    (field.key || field.selection || !HasState(service) ? selections : others)
        .push_back(std::move(range));
  }
  filter = std::move(others);
  return selections;
}

absl::Status OpenFull(const DataService& service, Page& page) {
  DQ_TRY(CheckHasWholeContent(service));
  const std::string& source = service.source().name();
  DQ_TRY(Subscribe(
      service, {service.full_subscription, {{source, ServedImages(service)}}},
      /*temporary=*/true));
  auto open = service.NewRequest<v1::OpenRequest>(service.full_subscription);
  open.set_mode(v1::REQUEST_MODE_FULL);
  auto& narrowed = *open.add_selections();
  narrowed.set_source(source);
  for (const Range& range : TakeSelections(service, page.filter)) {
    *narrowed.add_selections() = ToWire(range);
  }
  const auto opened = service.call.client.Ask<v1::OpenResponse>("Open", open);
  if (ReasonOf(opened.status()) == Reason::kLimitExceeded) {
    return Error(Reason::kOverloaded,
                 "this user has too many unfinished full extractions of the "
                 "DataSource; try again in a minute");
  }
  DQ_TRY(opened.status());
  page.start.request = opened->request().id();
  return absl::OkStatus();
}

// Frees the copy of a full extraction for which no client holds a link. If that
// fails, the copy expires.
void EndFull(const DataService& service, const Page& page) {
  auto confirm =
      service.NewRequest<v1::AcknowledgeRequest>(service.full_subscription);
  confirm.set_request(page.start.request);
  if (service.call.client.Ask<v1::AcknowledgeResponse>("Acknowledge", confirm)
          .ok()) {
    return;
  }
  auto end = service.NewRequest<v1::FailRequest>(service.full_subscription);
  end.set_request(page.start.request);
  end.set_message("the OData client needs no further page");
  service.call.client.Ask<v1::FailResponse>("Fail", end).IgnoreError();
}

absl::Status ServeFull(const DataService& service, Page& page) {
  DQ_TRY(OpenFull(service, page));
  const absl::StatusOr<bool> has_next = SendPage(service, page);
  if (!has_next.value_or(false)) {
    EndFull(service, page);
  }
  return has_next.status();
}

// Changes are of no use without their key. Without a $select, the list stays
// empty: $metadata will list later fields, so the deltas must carry them.
std::vector<std::string> FieldsToFreeze(
    const Schema& schema, const std::vector<std::string>& selected) {
  std::vector<std::string> fields;
  for (const Field& field : schema.fields()) {
    if (!selected.empty() && !field.hidden &&
        (field.key || std::ranges::count(selected, field.name) != 0)) {
      fields.push_back(field.name);
    }
  }
  return fields;
}

absl::Status ServeInit(const DataService& service, Page& page) {
  DQ_TRY(CheckHasWholeContent(service));
  const SubscribedSource subscribed = {
      service.source().name(), ServedImages(service),
      FieldsToFreeze(*service.schema, page.fields),
      std::exchange(page.filter, {})};
  DQ_TRY(CheckSubscribed(subscribed, *service.schema,
                         *FindProcess(service.source().process()),
                         HasState(service)));
  DQ_ASSIGN(page.start.request, OpenInit(service, subscribed));
  return SendPage(service, page).status();
}

absl::Status CheckIsAsFrozen(const DataService& service, const Page& page) {
  if (page.filter.empty() && page.fields.empty()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const SubscribedSource frozen, FindFrozen(service));
  const auto is_frozen = [&](const std::string& field) {
    return field.empty() || frozen.fields.empty() ||
           std::ranges::count(frozen.fields, field) != 0;
  };
  if ((!page.filter.empty() && page.filter != frozen.selections) ||
      !std::ranges::all_of(page.fields, is_frozen)) {
    return BadQuery(
        "the init has frozen the fields and the selection; leave out "
        "$select and $filter, or start a new init");
  }
  return absl::OkStatus();
}

absl::Status ServeDelta(const DataService& service, Page& page,
                        std::string_view token) {
  const std::optional<uint64_t> held = RequestOfDeltaToken(token);
  if (!held) {
    return Error(Reason::kUnknownRequest, "this service has not issued it");
  }
  DQ_TRY(CheckIsAsFrozen(service, page));
  page.filter.clear();
  DQ_ASSIGN(const auto delta, OpenDeltaAfter(service, *held));
  if (!delta) {
    return SendEmptyDelta(service, page, *held);
  }
  page.start.request = *delta;
  return SendPage(service, page).status();
}

}  // namespace

absl::Status ServeEntitySet(const DataService& service,
                            const std::optional<std::string>& delta_token) {
  DQ_ASSIGN(Page page, PageOf(service));
  const Preferences preferences =
      PreferencesOf(service.call.exchange.request());
  const std::optional<std::string> link = service.call.query.Find("$skiptoken");
  const std::optional<PageStart> start =
      link ? PageStart::Parse(*link)
           : PageStart{
                 .is_tracked = delta_token || preferences.tracks_changes,
                 .page_size = preferences.page_size.value_or(kDefaultPageSize)};
  if (!start || start->page_size > kMaxPageSize) {
    return BadQuery(
        "this is not a link that the service has issued; follow __next as it "
        "is");
  }
  page.start = *start;
  page.preference_applied = AppliedPreferences(preferences, *start);
  if (start->is_tracked && (page.top || page.skip != 0)) {
    return BadQuery(
        "$top and $skip would lose tracked changes; limit the pages "
        "with Prefer: odata.maxpagesize");
  }
  if (link) {
    // The first page has applied the skip. A full extraction's filter is
    // applied again, since the link does not say which part of it the queue
    // has.
    page.skip = 0;
    if (start->is_tracked) {
      page.filter.clear();
    }
    return SendPage(service, page).status();
  }
  if (delta_token) {
    return ServeDelta(service, page, *delta_token);
  }
  return start->is_tracked ? ServeInit(service, page)
                           : ServeFull(service, page);
}

absl::Status ServeCount(const DataService& service) {
  DQ_ASSIGN(Page page, PageOf(service));
  DQ_TRY(CheckHasWholeContent(service));
  absl::StatusOr<uint64_t> count = service.status.state_rows();
  if (!page.filter.empty() || !HasState(service)) {
    DQ_TRY(OpenFull(service, page));
    count = CountRecords(service, page);
    EndFull(service, page);
  }
  DQ_TRY(count.status());
  const uint64_t shown =
      std::min(*count - std::min(*count, page.skip), page.top.value_or(*count));
  service.call.exchange.Respond({200, std::to_string(shown)});
  return absl::OkStatus();
}

}  // namespace deltaq::server::odata
