// The commands that list requests, LUWs and records. None moves a pointer.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/listing.h"
#include "client/cli/per_source.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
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

absl::Status RunRequests(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  Listing listing(call, "requests", kListLimit);
  listing.SetTitles({"REQUEST", "MODE", "STATE", ">ATTEMPT", ">AFTER",
                     ">THROUGH", ">RECORDS", "OPENED", "MESSAGE"});
  DQ_TRY(Admin(client).ListRequests(
      call.Text("NAME"), [&](const v1::Request& request) {
        return listing.Add(
            {std::to_string(request.id()), NameOf(request.mode()),
             NameOf(request.state()), std::to_string(request.attempt()),
             request.has_start() ? std::to_string(request.start().position())
                                 : "",
             std::to_string(request.end().position()),
             Grouped(request.totals().records()), TimeCell(request.open_time()),
             request.message()},
            RequestJson(request));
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
  DQ_ASSIGN(const Client client, call.Connect());
  Listing listing(call, "luws", kListLimit);
  listing.SetTitles({">POSITION", "NAME", "TIME", ">RECORDS", ">SIZE", "NOTE"});
  DQ_TRY(Admin(client).ListLuws(
      call.Text("SOURCE"), Position{call.Number("--after").value_or(0)},
      [&](const v1::LuwStatus& luw) {
        return listing.Add(
            {std::to_string(luw.position()), luw.name(), TimeCell(luw.time()),
             Grouped(luw.records()), Size(luw.bytes()), NoteOn(luw)},
            Json::Object({{"position", luw.position()},
                          {"name", TextOrNull(luw.name())},
                          {"time", TimeJson(luw.time())},
                          {"records", luw.records()},
                          {"bytes", luw.bytes()},
                          {"snapshot", luw.snapshot()},
                          {"reverses",
                           luw.reverses() == 0 ? Json() : Json(luw.reverses())},
                          {"waiting", luw.waiting()}}));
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
          .flags = {SubscriptionArgument(), LimitFlag(kListLimit), JsonFlag()},
          .examples = {"deltaq requests dwh --limit 10"},
          .run = RunRequests};
}

Command LuwsCommand() {
  return {.name = "luws",
          .summary = "List a DataSource's retained LUWs, oldest first",
          .flags = {SourceArgument(), AfterFlag(), LimitFlag(kListLimit),
                    JsonFlag()},
          .examples = {"deltaq luws orders --after 100"},
          .run = RunLuws};
}

Command PeekCommand() {
  return {.name = "peek",
          .summary = "Show a queue's records, oldest first",
          .flags = {SourceArgument(), WhereFlag("Only these rows"), AfterFlag(),
                    LimitFlag(kPeekLimit), JsonFlag()},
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
                LimitFlag(kListLimit),
                JsonFlag()},
      .examples = {"deltaq history items 4711 10"},
      .run = RunHistory};
}

}  // namespace deltaq::cli
