// Opens a subscription's requests, streams their records, and confirms them.

#include <algorithm>
#include <array>

#include "absl/functional/function_ref.h"
#include "base/duration.h"
#include "fmt/format.h"
#include "model/text/record_writer.h"
#include "model/text/strings.h"
#include "model/wire/wire.h"
#include "server/http/gateway/json_routes.h"
#include "server/http/json_response.h"
#include "server/http/proto_json.h"
#include "server/http/request_reader.h"
#include "server/http/streamed_body.h"

namespace deltaq::server {
namespace {

// Indexed by v1::RequestMode and v1::RequestState.
constexpr auto kModeNames = std::to_array<std::string_view>(
    {"auto", "init", "init-no-data", "delta", "repeat", "full"});
constexpr auto kStateNames = std::to_array<std::string_view>(
    {"", "preparing", "open", "confirmed", "failed", "cancelled"});

template <typename Request>
Request OfSubscription(const GatewayRequest& call) {
  Request request;
  request.set_system(call.query.Text("system"));
  request.set_subscription(call.path[2]);
  return request;
}

template <typename Request>
absl::StatusOr<Request> OfRequest(const GatewayRequest& call) {
  auto request = OfSubscription<Request>(call);
  const auto id = text::ToInteger<uint64_t>(call.path[4]);
  const auto attempt =
      text::ToInteger<uint32_t>(call.query.Find("attempt").value_or("0"));
  if (!id || !attempt) {
    return Error(
        Reason::kInvalidArgument,
        "a request's id and attempt are the numbers that opening it gave");
  }
  request.set_request(*id);
  request.set_attempt(*attempt);
  return request;
}

absl::StatusOr<Json> RequestJson(const v1::Request& request) {
  Json sources = Json::array();
  for (const v1::SourceView& view : request.sources()) {
    DQ_ASSIGN(const std::string json, ToProtoJson(view, JsonNames::kAsInProto));
    sources.push_back(Json::parse(json));
  }
  const auto& removed = request.removed_sources();
  return Json{{"id", request.id()},
              {"mode", kModeNames.at(request.mode())},
              {"state", kStateNames.at(request.state())},
              {"attempt", request.attempt()},
              {"start",
               request.has_start() ? Json(request.start().position()) : Json()},
              {"end", request.end().position()},
              {"records", request.totals().records()},
              {"delivered", request.delivered()},
              {"changes", request.changes()},
              {"removed_sources", std::vector(removed.begin(), removed.end())},
              {"sources", sources}};
}

absl::StatusOr<v1::OpenRequest> OpenRequestOf(const GatewayRequest& call) {
  const Query& query = call.query;
  DQ_TRY(query.AllowOnly(
      {"system", "mode", "wait", "max_records", "net", "accept_changes"}));
  auto open = OfSubscription<v1::OpenRequest>(call);
  const auto* mode =
      std::ranges::find(kModeNames, query.Find("mode").value_or("auto"));
  if (mode == kModeNames.end()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the mode must be one of {}", fmt::join(kModeNames, ", ")));
  }
  open.set_mode(static_cast<v1::RequestMode>(mode - kModeNames.begin()));
  DQ_ASSIGN(*open.mutable_call_id(), IdempotencyKeyOf(call.exchange.request()));
  DQ_ASSIGN(const absl::Duration wait,
            ParseDuration(query.Find("wait").value_or("0s")));
  *open.mutable_wait() = ToWire(wait);
  DQ_ASSIGN(const auto max_records, query.Number("max_records"));
  open.set_max_records(max_records.value_or(0));
  DQ_ASSIGN(const bool is_net, query.Switch("net"));
  open.set_netting(is_net ? v1::NETTING_ALWAYS : v1::NETTING_UNSPECIFIED);
  DQ_ASSIGN(const bool accepts_changes, query.Switch("accept_changes"));
  open.set_accepts_changes(accepts_changes);
  return open;
}

// Has `append` write a few records at a time, so that their text stays small.
absl::Status SendBatch(const RecordBatch& batch, StreamedBody& body,
                       absl::FunctionRef<void(const RecordBatch&)> append) {
  constexpr size_t kRecordsAtOnce = 256;
  RecordBatch few(batch.schema_ptr());
  for (size_t begin = 0; begin < batch.size(); begin += kRecordsAtOnce) {
    few.Clear();
    few.Append(batch, begin, std::min(batch.size(), begin + kRecordsAtOnce));
    append(few);
    DQ_TRY(body.FlushIfFull());
  }
  return body.Flush();
}

// Writes the records of one DataSource as `deltaq pull` does.
absl::Status SendAsFile(RequestReader& reader, const v1::SourceView& view,
                        text::OutputFormat format, StreamedBody& body) {
  DQ_ASSIGN(const SchemaPtr schema, SchemaOf(view.fields()));
  text::AppendHeader(format, *schema, body.text());
  for (;;) {
    DQ_ASSIGN(const bool more, reader.Next());
    if (!more) {
      return body.End();
    }
    DQ_TRY(SendBatch(reader.batch(), body, [&](const RecordBatch& few) {
      text::AppendRecords(format, few, body.text());
    }));
  }
}

// Writes an object with an array of records for each DataSource.
absl::Status SendAsJson(RequestReader& reader,
                        const std::optional<std::string>& only,
                        StreamedBody& body) {
  std::string& out = body.text();
  out += '{';
  DQ_ASSIGN(bool more, reader.Next());
  std::string_view before_source;
  for (const v1::SourceView& view : reader.request().sources()) {
    if (only.value_or(view.source()) != view.source()) {
      continue;
    }
    out += std::exchange(before_source, ",\n");
    text::AppendJsonString(view.source(), out);
    out += ":[";
    std::string_view before_record = "\n";
    while (more && reader.source() == view.source()) {
      DQ_TRY(SendBatch(reader.batch(), body, [&](const RecordBatch& few) {
        std::string lines;
        text::AppendRecords(text::OutputFormat::kJsonLines, few, lines);
        for (const std::string_view line : text::SplitAt(lines, '\n')) {
          out.append(std::exchange(before_record, ",\n")).append(line);
        }
      }));
      DQ_ASSIGN(more, reader.Next());
    }
    out += ']';
  }
  if (more) {
    return absl::InternalError(
        "the packages are not in the order of the views");
  }
  out += "}\n";
  return body.End();
}

std::string FormatAskedBy(const GatewayRequest& call) {
  const std::string_view accept = call.exchange.request().Header("accept");
  return call.query.Find("format").value_or(
      accept.starts_with("text/csv")               ? "csv"
      : accept.starts_with("application/x-ndjson") ? "jsonl"
                                                   : "json");
}

template <typename Response>
absl::Status AskAndConfirm(const GatewayRequest& call, std::string_view method,
                           const ServiceClient::Message& request) {
  DQ_TRY(call.client.Ask<Response>(method, request).status());
  call.exchange.Respond(JsonResponse(Json::object()));
  return absl::OkStatus();
}

}  // namespace

absl::Status GetSubscription(const GatewayRequest& call) {
  DQ_TRY(call.query.AllowOnly({"system"}));
  DQ_ASSIGN(const auto described,
            call.client.Ask<v1::DescribeSubscriptionResponse>(
                "DescribeSubscription",
                OfSubscription<v1::DescribeSubscriptionRequest>(call)));
  const v1::SubscriptionStatus& status = described.status();
  call.exchange.Respond(JsonResponse(
      {{"initialized", status.initialized()},
       {"cut_off", status.cut_off().empty() ? Json() : Json(status.cut_off())},
       {"pointer", status.pointer()},
       {"pending_records", status.pending().records()},
       {"open_request", status.has_open_request()
                            ? Json(status.open_request().id())
                            : Json()}}));
  return absl::OkStatus();
}

absl::Status PostRequest(const GatewayRequest& call) {
  DQ_ASSIGN(const v1::OpenRequest open, OpenRequestOf(call));
  DQ_ASSIGN(const auto opened, call.client.Ask<v1::OpenResponse>("Open", open));
  DQ_ASSIGN(const Json request,
            opened.has_request() ? RequestJson(opened.request()) : Json());
  call.exchange.Respond(JsonResponse({{"request", request}}));
  return absl::OkStatus();
}

absl::Status GetRecords(const GatewayRequest& call) {
  DQ_TRY(call.query.AllowOnly({"system", "attempt", "source", "format"}));
  DQ_ASSIGN(auto read, OfRequest<v1::ReadRequest>(call));
  const std::optional<std::string> source = call.query.Find("source");
  if (source) {
    read.add_sources(*source);
  }
  const std::string format = FormatAskedBy(call);
  if (format != "json" && format != "jsonl" && format != "csv") {
    return Error(Reason::kInvalidArgument,
                 "the format must be json, jsonl or csv");
  }
  DQ_ASSIGN(auto reader, RequestReader::Open(call.client, read));
  const auto& views = reader.request().sources();
  const auto view =
      source ? std::ranges::find(views, *source, &v1::SourceView::source)
      : views.size() == 1 ? views.begin()
                          : views.end();
  if (view == views.end() && (source || format != "json")) {
    return Error(
        Reason::kInvalidArgument,
        "name one of the request's DataSources with the parameter "
        "source, or leave it out and take them all in the format json");
  }
  StreamedBody body(
      call.exchange,
      {.content_type = format == "json"  ? kJsonType
                       : format == "csv" ? "text/csv; charset=utf-8"
                                         : "application/x-ndjson"});
  return format == "json"
             ? SendAsJson(reader, source, body)
             : SendAsFile(reader, *view,
                          format == "csv" ? text::OutputFormat::kCsv
                                          : text::OutputFormat::kJsonLines,
                          body);
}

absl::Status PostAcknowledge(const GatewayRequest& call) {
  DQ_TRY(call.query.AllowOnly({"system", "attempt"}));
  DQ_ASSIGN(const auto request, OfRequest<v1::AcknowledgeRequest>(call));
  DQ_ASSIGN(const auto confirmed,
            call.client.Ask<v1::AcknowledgeResponse>("Acknowledge", request));
  call.exchange.Respond(JsonResponse({{"pointer", confirmed.pointer()}}));
  return absl::OkStatus();
}

absl::Status PostFail(const GatewayRequest& call) {
  DQ_TRY(call.query.AllowOnly({"system", "attempt", "message"}));
  DQ_ASSIGN(auto request, OfRequest<v1::FailRequest>(call));
  request.set_message(call.query.Text("message"));
  return AskAndConfirm<v1::FailResponse>(call, "Fail", request);
}

absl::Status PostReset(const GatewayRequest& call) {
  DQ_TRY(call.query.AllowOnly({"system"}));
  return AskAndConfirm<v1::ResetResponse>(
      call, "Reset", OfSubscription<v1::ResetRequest>(call));
}

}  // namespace deltaq::server
