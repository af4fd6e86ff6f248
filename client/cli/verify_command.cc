#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/target_flags.h"
#include "client/cli/terminal.h"
#include "client/cli/verdicts.h"
#include "client/verify/verify.h"

namespace deltaq::cli {
namespace {

Json VerdictJson(const verify::Verdict& verdict) {
  Json::Members members = VerdictMembers(verdict);
  members.emplace(members.begin(), "name", verdict.source);
  return Json::Object(members);
}

absl::Status PrintVerdicts(const verify::Verification& found) {
  std::string text;
  for (const verify::Verdict& verdict : found.verdicts) {
    text += (text.empty() ? "" : "\n") +
            VerdictText(verdict.source, verdict, found.position);
  }
  return Print(text);
}

// The target cannot be brought up to date, but a new init would mend it.
bool CallsForInit(const absl::Status& status) {
  const Reason reason = ReasonOf(status);
  return reason == Reason::kCheckpointConflict || reason == Reason::kCutOff ||
         reason == Reason::kPurged || reason == Reason::kMismatch;
}

absl::Status Repair(const Invocation& call, const Client& client,
                    load::TransformingTarget& target, std::stop_token stop) {
  Say("repairing with a new init");
  LoadOptions options = LoadOptionsOf(call);
  options.replace_unknown_history = true;
  options.stop = std::move(stop);
  return Loader(client, call.Text("NAME"), target, std::move(options)).Reload();
}

absl::Status RunVerify(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  const Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const auto target, TargetOf(call, consumer));
  // A stopped comparison ends its full request.
  const DeferredSignal signal;
  const auto verify = [&]() -> absl::StatusOr<verify::Verification> {
    LoadOptions options = LoadOptionsOf(call);
    options.stop = signal.stop();
    Loader loader(client, consumer.subscription(), *target, std::move(options));
    DQ_ASSIGN(auto verification,
              verify::Verify(consumer, loader, *target, DifferenceLimit(call),
                             signal.stop()));
    if (!call.Has("--json")) {
      DQ_TRY(PrintVerdicts(verification));
    }
    return verification;
  };

  auto found = verify();
  const bool repair =
      call.Has("--repair") &&
      (found.ok() ? !found->equal() : CallsForInit(found.status()));
  if (repair) {
    if (!found.ok()) {
      Say(MessageOf(found.status()));
    }
    DQ_TRY(Repair(call, client, *target, signal.stop()));
    found = verify();
  }
  DQ_TRY(found.status());
  Say("compared with the queue's state; `deltaq pipeline verify` compares with "
      "a source database");
  if (call.Has("--json")) {
    DQ_TRY(Print({{"subscription", consumer.subscription()},
                  {"position", Number(found->position)},
                  {"equal", found->equal()},
                  {"repaired", repair},
                  {"sources", Json::Array(found->verdicts, VerdictJson)}}));
  }
  if (found->equal()) {
    return absl::OkStatus();
  }
  return Error(Reason::kMismatch,
               repair ? "the target still differs from the source"
                      : "the target differs from the source; --repair loads a "
                        "new init");
}

}  // namespace

Command VerifyCommand() {
  return {
      .name = "verify",
      .summary =
          "Bring a target up to date, and compare it with the queue's state, "
          "not with a source database",
      .flags = WithTargetFlags(
          {{.name = "--repair",
            .help = "If they differ, replace the target's rows by a new init"},
           DifferenceLimitFlag("DataSource"),
           JsonFlag()}),
      .examples = {"deltaq verify dwh --into sqlite:dwh.db --as dso",
                   "deltaq verify dwh --into sqlite:dwh.db --as dso --repair"},
      .run = RunVerify};
}

}  // namespace deltaq::cli
