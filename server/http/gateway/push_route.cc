// Pushes the body of a request as one LUW. The body is read by the same code as
// a file of `deltaq push`, so the two agree on every spelling.

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "files/bad_rows.h"
#include "files/input_file.h"
#include "files/record_reader.h"
#include "fmt/format.h"
#include "model/codec/package.h"
#include "model/rules/selection.h"
#include "model/text/strings.h"
#include "model/wire/wire.h"
#include "server/access/permissions.h"
#include "server/http/gateway/json_routes.h"
#include "server/http/json_response.h"
#include "server/http/request_reader.h"

namespace deltaq::server {
namespace {

absl::Status BadPush(std::string_view message) {
  return Error(Reason::kInvalidArgument, message);
}

// The parameters are the flags of `deltaq push`, with either - or _ inside.
absl::StatusOr<Query> PushParameters(const HttpRequest& request) {
  std::string query;
  for (const std::string_view parameter : text::SplitAt(request.query, '&')) {
    std::string renamed(parameter);
    std::replace(renamed.begin(), std::ranges::find(renamed, '='), '-', '_');
    query += renamed + '&';
  }
  std::vector<std::string_view> names = {
      "system", "snapshot", "since", "where", "allow_mass_delete", "setup"};
  for (const files::FormatOption& option : files::FormatOptions()) {
    names.push_back(option.key);
  }
  DQ_ASSIGN(Query parsed, Query::Parse(query));
  DQ_TRY(parsed.AllowOnly(names, /*repeatable=*/"where"));
  return parsed;
}

absl::StatusOr<v1::UploadHeader> HeaderOf(const GatewayRequest& call,
                                          const Query& query) {
  v1::UploadHeader header;
  header.set_system(query.Text("system"));
  DQ_ASSIGN(*header.mutable_name(), IdempotencyKeyOf(call.exchange.request()));
  DQ_ASSIGN(const bool is_snapshot, query.Switch("snapshot"));
  DQ_ASSIGN(const bool is_setup, query.Switch("setup"));
  if (is_snapshot && is_setup) {
    return BadPush("a push is either a snapshot or a setup");
  }
  if (is_setup) {
    header.mutable_setup()->add_sources(call.path[2]);
  }
  if (!is_snapshot) {
    if (query.Find("since") || query.Find("where") ||
        query.Find("allow_mass_delete")) {
      return BadPush("since, where and allow_mass_delete need snapshot=true");
    }
    return header;
  }
  v1::Snapshot& snapshot = *header.mutable_snapshot();
  snapshot.add_sources(call.path[2]);
  DQ_ASSIGN(const bool allow_mass_delete, query.Switch("allow_mass_delete"));
  snapshot.set_allow_mass_delete(allow_mass_delete);
  DQ_ASSIGN(const auto since, query.Number("since"));
  if (since) {
    snapshot.set_since(*since);
  }
  for (const auto& [name, value] : query.parameters()) {
    if (name == "where") {
      DQ_ASSIGN(const Range range, ParseRange(value));
      *snapshot.add_selections() = ToWire(range);
    }
  }
  return header;
}

// Returns what the Content-Type says of the body, or nullopt for a type that is
// not ours. Among those is curl's default, with which it drops line ends.
std::optional<files::FileSettings> SettingsOfType(const HttpRequest& request) {
  const std::string header =
      absl::AsciiStrToLower(std::string(request.Header("content-type")));
  const std::vector<std::string_view> parts = text::SplitAt(header, ';');
  const std::string_view type = parts.empty() ? "" : text::Trim(parts.front());
  files::FileSettings settings;
  if (type == "text/csv") {
    settings["format"] = "csv";
  } else if (text::IsOneOf(type, {"application/json", "application/x-ndjson",
                                  "application/jsonl"})) {
    settings["format"] = "jsonl";
  } else {
    return std::nullopt;
  }
  for (const std::string_view part : parts) {
    if (std::string_view charset = text::Trim(part);
        text::Consume(charset, "charset=")) {
      text::Consume(charset, "\"");
      text::ConsumeLast(charset, "\"");
      settings["encoding"] = charset;
    }
  }
  return settings;
}

// The body goes to a nameless file as it arrives, because a later row may
// settle how an earlier one is spelled. A slow sender thus holds no memory and
// no call.
absl::StatusOr<files::InputFile> ReceiveBody(HttpExchange& exchange) {
  DQ_ASSIGN(auto file, files::InputFile::Temporary("the body"));
  for (;;) {
    DQ_ASSIGN(const std::string_view piece, exchange.ReadBody());
    if (piece.empty() && file.size() == 0) {
      return BadPush(
          "the body is empty, as after a failed export; to push no "
          "records, send [] or only a header");
    }
    if (piece.empty()) {
      return file;
    }
    DQ_TRY(file.Append(piece));
  }
}

absl::StatusOr<v1::PushResponse> Upload(const GatewayRequest& call,
                                        const v1::UploadHeader& header,
                                        files::RecordReader& reader) {
  const std::unique_ptr<CallStream> stream = call.client.Start("Upload");
  v1::UploadRequest step;
  *step.mutable_header() = header;
  bool goes_on = stream->Write(step);
  for (bool is_first = true; goes_on; is_first = false) {
    DQ_ASSIGN(const std::optional<RecordBatch> batch, reader.Next());
    if (!batch && !is_first) {
      break;
    }
    v1::Records& records = *step.mutable_records();
    records.set_source(call.path[2]);
    records.mutable_columns()->set_schema_id(reader.schema()->id());
    records.mutable_columns()->set_package(
        batch ? EncodePackage(*batch)
              : EncodePackage(RecordBatch(reader.schema())));
    goes_on = stream->Write(step);
  }
  step.mutable_commit();
  stream->Write(step);
  v1::PushResponse response;
  DQ_TRY(stream->Read(response).status());
  return response;
}

Json PushJson(const v1::PushResponse& stored,
              const files::RecordReader& reader) {
  Json json = {{"position", stored.position()},
               {"records", reader.records()},
               {"queued_records", stored.queued_records()},
               {"corrected_mismatches", stored.corrected_mismatches()},
               {"overridden_rows", stored.overridden_rows()},
               {"skipped_rows", reader.skipped_rows()},
               {"rejected_rows", 0},
               {"duplicate", stored.duplicate()}};
  if (const auto warnings = reader.Warnings(); !warnings.empty()) {
    json["warnings"] = warnings;
  }
  return json;
}

absl::Status PushBody(const GatewayRequest& call,
                      const v1::UploadHeader& header,
                      const v1::DataSource& source,
                      const files::FileFormat& format) {
  // A batch, its package, and the text that they are made from.
  constexpr uint64_t kMostReadingBytes = 8 << 20;
  DQ_ASSIGN(SchemaPtr schema, SchemaOf(source.fields()));
  DQ_ASSIGN(files::InputFile body, ReceiveBody(call.exchange));
  DQ_ASSIGN(const ByteBudget::Lease memory,
            call.client.Reserve(Quota::kStreams,
                                std::min(4 * body.size(), kMostReadingBytes)));
  DQ_ASSIGN(auto reader, files::RecordReader::Open(std::move(body),
                                                   std::move(schema), format));
  const files::RowRules rules = {FindProcess(source.process()),
                                 header.has_snapshot() || header.has_setup()};
  if (rules.whole_content && reader.is_reject_file()) {
    return BadPush(
        "the body holds rejected rows, not the whole content; push it "
        "as changes");
  }
  const absl::StatusOr<v1::PushResponse> stored = Upload(call, header, reader);
  if (!stored.ok()) {
    return files::WithFurtherProblems(reader.Locate(stored.status()), reader,
                                      rules);
  }
  call.exchange.Respond(JsonResponse(PushJson(*stored, reader)));
  return absl::OkStatus();
}

}  // namespace

absl::Status PostRecords(const GatewayRequest& call) {
  DQ_TRY(RequireRole(call.caller, {Role::kProducer}));
  DQ_ASSIGN(const Query query, PushParameters(call.exchange.request()));
  DQ_ASSIGN(v1::UploadHeader header, HeaderOf(call, query));
  std::optional<files::FileSettings> settings =
      SettingsOfType(call.exchange.request());
  if (!settings) {
    call.exchange.Respond(JsonError(
        415, BadPush("the Content-Type must be application/json, "
                     "application/x-ndjson or text/csv; with curl, set that "
                     "header and send the file with --data-binary")));
    return absl::OkStatus();
  }
  for (const files::FormatOption& option : files::FormatOptions()) {
    if (const auto value = query.Find(option.key)) {
      const bool is_bare_switch = value->empty() && option.value_name.empty();
      (*settings)[std::string(option.key)] = is_bare_switch ? "true" : *value;
    }
  }
  v1::DescribeSourceRequest describe;
  describe.set_system(header.system());
  describe.set_source(call.path[2]);
  DQ_ASSIGN(const auto described, call.client.Ask<v1::DescribeSourceResponse>(
                                      "DescribeSource", describe));
  // The upload begins only after the body has arrived, which is too late a
  // base.
  if (header.has_snapshot() && !header.snapshot().has_since()) {
    header.mutable_snapshot()->set_since(described.head());
  }
  const auto& file = described.source().file();
  DQ_ASSIGN(const files::FileFormat format,
            files::ParseFileFormat({file.begin(), file.end()}, *settings));
  return PushBody(call, header, described.source(), format);
}

}  // namespace deltaq::server
