// The commands that list requests, LUWs and records. None moves a pointer.

#include <algorithm>
#include <type_traits>

#include "absl/strings/str_join.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/listing.h"
#include "client/cli/per_source.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "client/cli/time_flags.h"
#include "deltaq/admin.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

constexpr uint64_t kPeekLimit = 100;
constexpr uint64_t kListLimit = 1'000;

Flag LimitFlag(uint64_t fallback) {
  return {
      "--limit", "N",
      fmt::format("Show at most this many (default {}; 0 is all)", fallback),
      Flag::Type::kNumber};
}

Flag AfterFlag() {
  return {"--after", "POSITION", "Start after this LUW", Flag::Type::kNumber};
}

Flag NetEffectFlag() {
  return {.name = "--net-effect",
          .help = "Show by how much each changes the key figures' totals"};
}

std::string NetEffectCell(const v1::NetEffect& effect, bool with_sources) {
  std::vector<std::string> parts;
  for (const v1::NetEffect::Total& total : effect.totals()) {
    parts.push_back(fmt::format(
        "{}{} {}{}{}", with_sources ? total.source() + "." : "", total.field(),
        total.amount(), total.unit().empty() ? "" : " ", total.unit()));
  }
  if (!effect.unknown().empty()) {
    parts.push_back(fmt::format("unknown ({})", effect.unknown()));
  }
  return parts.empty() ? "none" : absl::StrJoin(parts, ", ");
}

Json NetEffectJson(const v1::NetEffect& effect) {
  const auto total_json = [](const v1::NetEffect::Total& total) {
    return Json::Object({{"source", total.source()},
                         {"field", total.field()},
                         {"unit", TextOrNull(total.unit())},
                         {"amount", total.amount()}});
  };
  return Json::Object({{"totals", Json::Array(effect.totals(), total_json)},
                       {"unknown", TextOrNull(effect.unknown())}});
}

// A list of requests or of LUWs, which has their net effects on demand.
class EffectListing {
 public:
  EffectListing(const Invocation& call, const std::string& member,
                std::vector<std::string> titles)
      : call_(call), listing_(call, member, kListLimit) {
    if (call.Has("--net-effect")) {
      titles.emplace_back("NET EFFECT");
    }
    listing_.SetTitles(std::move(titles));
  }

  // Puts the flags into a request for such a list.
  template <typename Request>
  absl::Status Prepare(Request& request) const {
    DQ_ASSIGN(*request.mutable_time(), TimeRangeOf(call_));
    request.set_net_effects(call_.Has("--net-effect"));
    // The server then adds up little more than is shown.
    if (const uint64_t limit = call_.Number("--limit").value_or(0);
        limit != 0 && limit < kListLimit) {
      request.set_page_size(limit + 1);
    }
    return absl::OkStatus();
  }

  template <typename Item>
  bool Add(const Item& item, std::vector<std::string> cells,
           Json::Members members) {
    if (call_.Has("--net-effect")) {
      v1::NetEffect effect = item.net_effect();
      if (!item.has_net_effect()) {
        effect.set_unknown("this server is too old to add up records");
      }
      cells.push_back(NetEffectCell(effect, std::is_same_v<Item, v1::Request>));
      members.emplace_back("net_effect", NetEffectJson(effect));
    }
    return listing_.Add(std::move(cells), Json::Object(members));
  }

  absl::Status Finish() { return listing_.Finish(); }

 private:
  const Invocation& call_;
  Listing listing_;
};

absl::Status RunRequests(const Invocation& call) {
  EffectListing listing(call, "requests",
                        {"REQUEST", "MODE", "STATE", ">ATTEMPT", ">AFTER",
                         ">THROUGH", ">RECORDS", "OPENED", "MESSAGE"});
  v1::ListRequestsRequest wanted;
  wanted.set_subscription(call.Text("NAME"));
  DQ_TRY(listing.Prepare(wanted));
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_TRY(Admin(client).ListRequests(
      std::move(wanted), [&](const v1::Request& request) {
        return listing.Add(
            request,
            {std::to_string(request.id()), NameOf(request.mode()),
             NameOf(request.state()), std::to_string(request.attempt()),
             request.has_start() ? std::to_string(request.start().position())
                                 : "",
             std::to_string(request.end().position()),
             Grouped(request.totals().records()), TimeCell(request.open_time()),
             request.message()},
            MembersOf(request));
      }));
  return listing.Finish();
}

std::string NoteOn(const v1::LuwStatus& luw) {
  std::vector<std::string> notes;
  if (luw.snapshot()) {
    notes.emplace_back("snapshot");
  }
  if (luw.reverses() != 0) {
    notes.push_back(fmt::format("reverses {}", luw.reverses()));
  }
  if (luw.waiting()) {
    notes.emplace_back("waits for a collective run");
  }
  return absl::StrJoin(notes, ", ");
}

absl::Status RunLuws(const Invocation& call) {
  EffectListing listing(
      call, "luws", {">POSITION", "NAME", "TIME", ">RECORDS", ">SIZE", "NOTE"});
  v1::ListLuwsRequest wanted;
  wanted.set_source(call.Text("SOURCE"));
  wanted.set_after(call.Number("--after").value_or(0));
  DQ_TRY(listing.Prepare(wanted));
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_TRY(
      Admin(client).ListLuws(std::move(wanted), [&](const v1::LuwStatus& luw) {
        return listing.Add(
            luw,
            {std::to_string(luw.position()), luw.name(), TimeCell(luw.time()),
             Grouped(luw.records()), Size(luw.bytes()), NoteOn(luw)},
            {{"position", luw.position()},
             {"name", TextOrNull(luw.name())},
             {"time", TimeJson(luw.time())},
             {"records", luw.records()},
             {"bytes", luw.bytes()},
             {"snapshot", luw.snapshot()},
             {"reverses", luw.reverses() == 0 ? Json() : Json(luw.reverses())},
             {"waiting", luw.waiting()}});
      }));
  return listing.Finish();
}

using ListedFields = google::protobuf::RepeatedPtrField<v1::Field>;
using ListedRecord = v1::ListRecordsResponse::Record;

// As in JSON Lines: decimals are strings, since parsers would round them.
Json ValueJson(const v1::Field& field, const v1::Row& row, int index) {
  if (std::ranges::find(row.nulls(), static_cast<uint32_t>(index)) !=
      row.nulls().end()) {
    return {};
  }
  const std::string& type = field.type();
  const std::string& text = row.values(index);
  return type == "int" || type == "float" || type == "bool"
             ? Json::Literal(text)
             : Json(text);
}

Json RecordJson(const ListedFields& fields, const ListedRecord& record) {
  Json::Members values;
  for (int i = 0; i < fields.size(); ++i) {
    values.emplace_back(fields[i].name(),
                        ValueJson(fields[i], record.row(), i));
  }
  return Json::Object({{"position", record.position()},
                       {"luw_name", TextOrNull(record.luw_name())},
                       {"time", TimeJson(record.time())},
                       {"mode", record.row().mode()},
                       {"values", Json::Object(values)},
                       {"confirmed_by", Json::ArrayOf(record.confirmed_by())}});
}

// A history also tells when, by which LUW, and who has each record.
std::vector<std::string> RecordTitles(const ListedFields& fields,
                                      bool history) {
  std::vector<std::string> titles = {">POSITION", "MODE"};
  for (const v1::Field& field : fields) {
    const std::string& type = field.type();
    const bool number =
        type == "int" || type == "float" || type.starts_with("decimal");
    titles.push_back((number ? ">" : "") + field.name());
  }
  if (history) {
    titles.insert(titles.end(), {"TIME", "LUW NAME", "CONFIRMED BY"});
  }
  return titles;
}

std::vector<std::string> RecordCells(const ListedRecord& record, bool history) {
  const v1::Row& row = record.row();
  std::vector<std::string> cells = {std::to_string(record.position()),
                                    row.mode()};
  for (const std::string& value : row.values()) {
    cells.push_back(Abbreviated(value));
  }
  if (history) {
    cells.insert(cells.end(), {TimeCell(record.time()), record.luw_name(),
                               absl::StrJoin(record.confirmed_by(), ",")});
  }
  return cells;
}

absl::Status ShowRecords(const Invocation& call, v1::ListRecordsRequest request,
                         uint64_t default_limit) {
  const bool history = !request.key().empty();
  request.set_source(call.Text("SOURCE"));
  request.set_after(call.Number("--after").value_or(0));
  DQ_ASSIGN(*request.mutable_time(), TimeRangeOf(call));
  DQ_ASSIGN(const Client client, call.Connect());
  Listing listing(call, "records", default_limit);
  std::vector<std::string> titles;
  bool altered = false;
  DQ_TRY(Admin(client).ListRecords(
      std::move(request), [&](const v1::ListRecordsResponse& page) {
        const auto now = RecordTitles(page.fields(), history);
        if (titles.empty()) {
          listing.SetTitles(titles = now);
        }
        altered = titles != now;
        return !altered &&
               std::ranges::all_of(page.records(), [&](const auto& record) {
                 return listing.Add(RecordCells(record, history),
                                    RecordJson(page.fields(), record));
               });
      }));
  if (altered) {
    return absl::AbortedError(
        "the DataSource was altered meanwhile; try again");
  }
  return listing.Finish();
}

absl::Status RunPeek(const Invocation& call) {
  DQ_ASSIGN(const auto selections,
            SelectionsBySource(call, {call.Text("SOURCE")}));
  v1::ListRecordsRequest request;
  for (const Range& range : selections.begin()->second) {
    *request.add_selections() = ToWire(range);
  }
  return ShowRecords(call, std::move(request), kPeekLimit);
}

absl::Status RunHistory(const Invocation& call) {
  v1::ListRecordsRequest request;
  for (const std::string& value : call.Texts("KEY")) {
    request.add_key(value);
  }
  return ShowRecords(call, std::move(request), kListLimit);
}

}  // namespace

Command RequestsCommand() {
  return {.name = "requests",
          .summary = "List a subscription's latest requests, newest first",
          .flags = {SubscriptionArgument(), SinceFlag(), UntilFlag(),
                    NetEffectFlag(), LimitFlag(kListLimit), JsonFlag()},
          .examples = {"deltaq requests dwh --limit 10",
                       "deltaq requests dwh --since yesterday --net-effect"},
          .run = RunRequests};
}

Command LuwsCommand() {
  return {
      .name = "luws",
      .summary = "List a DataSource's retained LUWs, oldest first",
      .flags = {SourceArgument(), AfterFlag(), SinceFlag(), UntilFlag(),
                NetEffectFlag(), LimitFlag(kListLimit), JsonFlag()},
      .examples =
          {"deltaq luws orders --after 100",
           "deltaq luws orders --since yesterday --until today --net-effect"},
      .run = RunLuws};
}

Command PeekCommand() {
  return {
      .name = "peek",
      .summary = "Show a queue's records, oldest first",
      .flags = {SourceArgument(), WhereFlag("Only these rows"), AfterFlag(),
                SinceFlag(), UntilFlag(), LimitFlag(kPeekLimit), JsonFlag()},
      .examples = {"deltaq peek orders --after 41 --where 'NETWR>1000'"},
      .run = RunPeek};
}

Command HistoryCommand() {
  return {
      .name = "history",
      .summary = "Show a key's retained changes, and who has confirmed them",
      .flags = {SourceArgument(),
                {.name = "KEY",
                 .help = "A value for each key field, in their order",
                 .required = true,
                 .repeated = true},
                AfterFlag(),
                SinceFlag(),
                UntilFlag(),
                LimitFlag(kListLimit),
                JsonFlag()},
      .examples = {"deltaq history items 4711 10"},
      .run = RunHistory};
}

}  // namespace deltaq::cli
