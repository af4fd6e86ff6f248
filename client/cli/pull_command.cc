#include <csignal>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/per_source.h"
#include "client/cli/pull_output.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::Status CheckPullFlags(const Invocation& call) {
  const std::string mode = call.Text("--mode");
  if (call.Has("--where") && mode != "full") {
    return UsageError(
        "--where needs --mode full; the selections of inits and deltas are set "
        "by deltaq subscribe");
  }
  if (call.Has("--spreadsheet") && call.Text("--format", "csv") != "csv") {
    return UsageError("--spreadsheet writes CSV");
  }
  if (call.Has("--as-text") && call.Text("--format") != "arrow") {
    return UsageError("--as-text needs --format arrow");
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

absl::Status CheckTextFields(const Invocation& call, const SourceViews& views) {
  std::vector<std::string> unknown = call.Texts("--as-text");
  for (const v1::SourceView& view : views) {
    DQ_ASSIGN(const SchemaPtr schema, SchemaOf(view));
    std::erase_if(unknown, [&](const std::string& name) {
      return schema->Find(name).has_value();
    });
  }
  return unknown.empty()
             ? absl::OkStatus()
             : UsageError(fmt::format("--as-text: {} has no field {}",
                                      call.Text("NAME"), unknown.front()));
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
      .accepts_changes = call.Has("--accept-changes"),
      .netting =
          call.Has("--net") ? v1::NETTING_ALWAYS : v1::NETTING_UNSPECIFIED};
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
  DQ_TRY(
      consumer.Read(request,
                    [&](const v1::SourceView& view, const RecordBatch& batch) {
                      records += batch.size();
                      absl::Status written = output.Write(view.source(), batch);
                      progress.Update(records, records);
                      return written;
                    },
                    {.stamps = output.has_stamps()}));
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
  DQ_TRY(CheckTextFields(call, described.sources()));
  if (options.mode == v1::REQUEST_MODE_FULL) {
    // After `| head`, the request is to be ended: only a few may be open.
    std::signal(SIGPIPE, SIG_IGN);
  }
  PullOutput output(call);
  if (call.Has("--follow")) {
    DQ_TRY(FollowPulls(call, consumer, options, output));
    return output.Close();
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
      .summary =
          "Write a subscription's next request as CSV, JSON Lines or Arrow",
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
               .choices = {"csv", "jsonl", "arrow"}},
              {.name = "--as-text",
               .value = "FIELD",
               .help = "In Arrow, write this field as text, which holds every "
                       "value",
               .repeated = true},
              {"--spreadsheet", "",
               "Write CSV whose text stays text in a spreadsheet"},
              {"--out", "DIR", "Write SOURCE.csv there for each DataSource"},
              {"--accept-changes", "",
               "Take change requests, and describe them in DIR/changes.json"},
              {"--net", "", "A new delta carries only each key's net change"},
              {"--stamps", "", "Add each record's position and commit time"},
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
