#include <csignal>
#include <map>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/pending_file.h"
#include "client/cli/per_source.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/text/record_writer.h"

namespace deltaq::cli {
namespace {

using SourceViews = google::protobuf::RepeatedPtrField<v1::SourceView>;

// What a consumer must do before it applies the records of a change request.
Json ChangesJson(const v1::Request& request) {
  std::vector<Json> changed;
  for (const v1::SourceView& view : request.sources()) {
    if (!view.has_change()) {
      continue;
    }
    const v1::ViewChange& change = view.change();
    const std::map<std::string, std::string> renamed(
        change.renamed_fields().begin(), change.renamed_fields().end());
    const auto describe = [](const v1::Field& field) {
      return Json::Object({{"name", field.name()}, {"type", field.type()}});
    };
    changed.push_back(Json::Object(
        {{"name", view.source()},
         {"removed_fields", Json::ArrayOf(change.removed_fields())},
         {"renamed_fields", Json::Object({renamed.begin(), renamed.end()})},
         {"cleared_fields", Json::ArrayOf(change.cleared_fields())},
         {"replaces_rows", change.replaces_rows()},
         {"fields", Json::Array(view.fields(), describe)}}));
  }
  return Json::Object(
      {{"request", request.id()},
       {"removed_sources", Json::ArrayOf(request.removed_sources())},
       {"sources", Json::Array(changed)}});
}

// Writes requests to standard output or, with --out, to a file a DataSource.
class PullOutput {
 public:
  explicit PullOutput(const Invocation& call)
      : format_(call.Has("--spreadsheet") ? text::OutputFormat::kSpreadsheet
                : call.Text("--format") == "jsonl"
                    ? text::OutputFormat::kJsonLines
                    : text::OutputFormat::kCsv),
        folder_(call.Text("--out")),
        extension_("." + call.Text("--format", "csv")),
        accepts_changes_(call.Has("--accept-changes")) {}

  absl::Status Begin(const SourceViews& views, const std::string& subfolder) {
    for (const v1::SourceView& view : views) {
      DQ_ASSIGN(const SchemaPtr schema, SchemaOf(view));
      std::string header;
      text::AppendHeader(format_, *schema, header);
      if (!folder_.empty()) {
        const auto path =
            folder_ / subfolder / (FileNameOf(view.source()) + extension_);
        PendingFile& file =
            files_.try_emplace(view.source(), path).first->second;
        DQ_TRY(file.Create());
        DQ_TRY(file.Write(header));
      } else if (std::exchange(printed_header_, header) != header) {
        DQ_TRY(Print(header));
      }
    }
    return absl::OkStatus();
  }

  // Writes changes.json for a change request. For any other, it removes the
  // file that an earlier one left.
  absl::Status DescribeChanges(const v1::Request& request,
                               const std::string& subfolder) {
    if (!accepts_changes_) {
      return absl::OkStatus();
    }
    const std::string name = "changes.json";
    const std::filesystem::path path = folder_ / subfolder / name;
    if (request.changes()) {
      PendingFile& file = files_.try_emplace(name, path).first->second;
      DQ_TRY(file.Create());
      return file.Write(ChangesJson(request).ToString() + "\n");
    }
    std::error_code error;
    std::filesystem::remove(path, error);
    return error ? absl::DataLossError(fmt::format(
                       "cannot remove {}: {}", path.string(), error.message()))
                 : absl::OkStatus();
  }

  absl::Status Write(const std::string& source, const RecordBatch& records) {
    text_.clear();
    text::AppendRecords(format_, records, text_);
    return folder_.empty() ? Print(text_) : files_.at(source).Write(text_);
  }

  // Makes what was written durable.
  absl::Status End() {
    for (auto& [source, file] : files_) {
      DQ_TRY(file.Publish());
    }
    files_.clear();
    return folder_.empty() ? SyncStandardOutput() : absl::OkStatus();
  }

 private:
  const text::OutputFormat format_;
  const std::filesystem::path folder_;
  const std::string extension_;
  const bool accepts_changes_;
  std::map<std::string, PendingFile> files_;
  // With --follow, it is printed again only when the fields have changed.
  std::string printed_header_;
  std::string text_;
};

absl::Status CheckPullFlags(const Invocation& call) {
  const std::string mode = call.Text("--mode");
  if (call.Has("--where") && mode != "full") {
    return UsageError(
        "--where needs --mode full; the selections of inits and deltas are set "
        "by deltaq subscribe");
  }
  if (call.Has("--spreadsheet") && call.Text("--format") == "jsonl") {
    return UsageError("--spreadsheet writes CSV");
  }
  if (call.Has("--out") && call.Text("--out").empty()) {
    return UsageError("--out is empty");
  }
  if (call.Has("--accept-changes") && !call.Has("--out")) {
    return UsageError(
        "--accept-changes needs --out, where it describes each change in a "
        "file");
  }
  if (call.Has("--follow") && !call.Has("--ack")) {
    return UsageError(
        "--follow needs --ack, since only a confirmed request has a next one");
  }
  if (call.Has("--follow") && (mode == "full" || call.Has("--through"))) {
    return UsageError("--follow goes with neither --mode full nor --through");
  }
  return absl::OkStatus();
}

absl::StatusOr<OpenOptions> PullOptions(const Invocation& call,
                                        const SourceViews& views) {
  std::vector<std::string> sources;
  for (const v1::SourceView& view : views) {
    sources.push_back(view.source());
  }
  if (sources.size() > 1 && !call.Has("--out")) {
    return UsageError(fmt::format(
        "{} has several DataSources: pass --out DIR for a file of each",
        call.Text("NAME")));
  }
  OpenOptions options{
      .wait = call.Duration("--wait").value_or(absl::Duration()),
      .max_luws = call.Number("--max-luws").value_or(0),
      .max_records = call.Number("--max-records").value_or(0),
      .accepts_changes = call.Has("--accept-changes")};
  for (int mode = v1::RequestMode_MIN; mode <= v1::RequestMode_MAX; ++mode) {
    if (NameOf(static_cast<v1::RequestMode>(mode)) == call.Text("--mode")) {
      options.mode = static_cast<v1::RequestMode>(mode);
    }
  }
  if (const auto through = call.Number("--through")) {
    options.through = Position{*through};
  }
  DQ_ASSIGN(options.selections, SelectionsBySource(call, sources));
  return options;
}

// Returns the number of records.
absl::StatusOr<uint64_t> WriteRequest(const Consumer& consumer,
                                      const v1::Request& request,
                                      const std::string& subfolder,
                                      PullOutput& output) {
  DQ_TRY(output.Begin(request.sources(), subfolder));
  DQ_TRY(output.DescribeChanges(request, subfolder));
  Progress progress("pulling " + consumer.subscription(),
                    request.totals().records());
  uint64_t records = 0;
  DQ_TRY(consumer.Read(
      request, [&](const v1::SourceView& view, const RecordBatch& batch) {
        records += batch.size();
        absl::Status written = output.Write(view.source(), batch);
        progress.Update(records, records);
        return written;
      }));
  DQ_TRY(output.End());
  return records;
}

absl::Status PullRequest(const Invocation& call, Consumer& consumer,
                         const v1::Request& request, PullOutput& output) {
  // A follower's next request must not replace the files of a confirmed one.
  const std::string subfolder =
      call.Has("--follow") ? std::to_string(request.id()) : "";
  const auto records = WriteRequest(consumer, request, subfolder, output);
  if (!records.ok()) {
    if (absl::IsDataLoss(records.status())) {
      consumer.Fail(request, MessageOf(records.status())).IgnoreError();
    }
    return records.status();
  }
  // A full request moves no pointer: this only frees what the server holds.
  const bool confirm =
      call.Has("--ack") || request.mode() == v1::REQUEST_MODE_FULL;
  if (confirm) {
    DQ_TRY(consumer.Acknowledge(request).status());
  }
  Say(fmt::format(
      "{} request {}{}: {}, {}", NameOf(request.mode()), request.id(),
      request.attempt() > 1 ? fmt::format(", attempt {}", request.attempt())
                            : "",
      Count(*records, "record"),
      confirm || request.state() == v1::REQUEST_STATE_CONFIRMED
          ? "confirmed"
          : "to be confirmed with deltaq ack " + consumer.subscription()));
  return absl::OkStatus();
}

absl::Status FollowPulls(const Invocation& call, Consumer& consumer,
                         OpenOptions options, PullOutput& output) {
  options.wait = absl::InfiniteDuration();
  options.stop = StopOnSignal();
  while (true) {
    const auto request = consumer.Open(options);
    if (!request.ok() && options.stop.stop_requested()) {
      return absl::OkStatus();
    }
    DQ_TRY(request.status());
    DQ_TRY(PullRequest(call, consumer, **request, output));
    if (options.stop.stop_requested()) {
      return absl::OkStatus();
    }
    options.mode = v1::REQUEST_MODE_UNSPECIFIED;
  }
}

absl::Status RunPull(const Invocation& call) {
  DQ_TRY(CheckPullFlags(call));
  DQ_ASSIGN(const Client client, call.Connect(call.Has("--follow")));
  Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const auto described, consumer.Describe());
  DQ_ASSIGN(const OpenOptions options, PullOptions(call, described.sources()));
  if (options.mode == v1::REQUEST_MODE_FULL) {
    // After `| head`, the request is to be ended: only a few may be open.
    std::signal(SIGPIPE, SIG_IGN);
  }
  PullOutput output(call);
  if (call.Has("--follow")) {
    return FollowPulls(call, consumer, options, output);
  }
  DQ_ASSIGN(const std::optional<v1::Request> request, consumer.Open(options));
  if (request) {
    return PullRequest(call, consumer, *request, output);
  }
  DQ_TRY(output.Begin(described.sources(), ""));
  DQ_TRY(output.DescribeChanges(v1::Request(), ""));
  DQ_TRY(output.End());
  Say("nothing new");
  return absl::OkStatus();
}

}  // namespace

Command PullCommand() {
  return {
      .name = "pull",
      .summary = "Write a subscription's next request as CSV or JSON Lines",
      .flags =
          {
              SubscriptionArgument(),
              {.name = "--mode",
               .value = "MODE",
               .help = "Default: repeat what is unconfirmed, else init once, "
                       "then delta",
               .choices = {"init", "init-no-data", "delta", "repeat", "full"}},
              WhereFlag("Narrow a full request"),
              {"--ack", "", "Confirm the request once it is wholly written"},
              {.name = "--format",
               .value = "FORMAT",
               .help = "Default: csv",
               .choices = {"csv", "jsonl"}},
              {"--spreadsheet", "",
               "Write CSV whose text stays text in a spreadsheet"},
              {"--out", "DIR", "Write SOURCE.csv there for each DataSource"},
              {"--accept-changes", "",
               "Take change requests, and describe them in DIR/changes.json"},
              {"--wait", "DURATION", "Let a delta wait this long for records",
               Flag::Type::kDuration},
              {"--follow", "", "Go on with each new delta, until a signal"},
              {"--through", "POSITION", "End a delta here at the latest",
               Flag::Type::kNumber},
              {"--max-luws", "N", "End a delta after this many LUWs",
               Flag::Type::kNumber},
              {"--max-records", "N",
               "End a delta with the LUW that reaches this many records",
               Flag::Type::kNumber},
          },
      .examples = {"deltaq pull dwh --ack > delta.csv",
                   "deltaq pull dwh --out inbox --wait 30s",
                   "deltaq pull dwh --mode full --where WERKS=1000",
                   "deltaq pull dwh --follow --ack --format jsonl"},
      .run = RunPull};
}

}  // namespace deltaq::cli
