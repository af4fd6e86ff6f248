// pipeline init, run and remove.

#include <cstdlib>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/job_flags.h"
#include "client/cli/pipeline_context.h"
#include "client/cli/terminal.h"
#include "client/pipeline/bookmark.h"
#include "client/pipeline/pipeline_file.h"
#include "client/pipeline/remove.h"
#include "client/pipeline/run.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::Status RunPipelineInit(const Invocation& call) {
  const absl::StatusOr<std::string> draft = pipeline::DraftPipeline(
      call.Text("--name"), call.Text("URL"), call.Text("--into"));
  if (!draft.ok()) {
    return UsageError(MessageOf(draft.status()));
  }
  for (const auto& [flag, side] :
       {std::pair("URL", "source"), std::pair("--into", "target")}) {
    const std::string url = call.Text(flag);
    if (pipeline::PublicUrl(url) != url) {
      Say(fmt::format("the {}'s password was left out of the file. {}", side,
                      pipeline::WherePasswordBelongs(url)));
    }
  }
  return Print(*draft);
}

absl::Status RunOnceOrFollow(const Invocation& call,
                             const pipeline::Context& context) {
  if (call.Has("--once")) {
    DQ_ASSIGN(const auto gone, pipeline::RunOnce(context));
    Say(gone.empty() ? "the target is up to date"
                     : fmt::format("the target is up to date, except for {}",
                                   fmt::join(gone, ", ")));
    return absl::OkStatus();
  }
  // Standard input can be read only once.
  const std::string path = call.Text("FILE");
  return pipeline::Follow(context, [&]() -> absl::StatusOr<pipeline::Pipeline> {
    return path == "-" ? context.pipeline : pipeline::ReadPipeline(path);
  });
}

absl::Status RunPipelineRun(const Invocation& call) {
  const bool once = call.Has("--once");
  DQ_ASSIGN(pipeline::Context context,
            PipelineContextOf(call, /*awaits_start=*/!once));
  const StopWithDeadline stop(context, once ? EXIT_FAILURE : EXIT_SUCCESS);
  JobOptions job = {.kind = v1::Job::KIND_PIPELINE,
                    .name = context.pipeline.name,
                    .source = pipeline::HomeSource(context.pipeline)};
  if (!once) {
    job.interval = absl::ZeroDuration();
  }
  DQ_ASSIGN(job, WithInvocation(std::move(job), PipelineRunCommand(), call));
  JobReporter& reporter =
      context.vital_signs->StartReporting(context.client, std::move(job));
  return EndJob(reporter, RunOnceOrFollow(call, context), context.stop);
}

absl::Status RunPipelineRemove(const Invocation& call) {
  DQ_ASSIGN(const pipeline::Context context, PipelineContextOf(call));
  const std::string& name = context.pipeline.name;
  DQ_TRY(call.Confirm(fmt::format(
      "Remove pipeline {} with its queues? A new run would copy all tables "
      "again.",
      name)));
  DQ_ASSIGN(const bool has_removed, pipeline::RemovePipeline(context));
  Say(has_removed
          ? fmt::format("removed pipeline {}; the target's tables stay", name)
          : fmt::format("pipeline {} has nothing to remove", name));
  return absl::OkStatus();
}

}  // namespace

Command PipelineInitCommand() {
  return {
      .name = "pipeline init",
      .summary = "Print a pipeline's file for all tables of a database",
      .flags = {{.name = "URL",
                 .help = "The source: sqlite:PATH, postgresql://..., "
                         "odbc:CONNECTION-STRING or odata:https://...",
                 .required = true},
                {.name = "--into",
                 .value = "URL",
                 .help = "The target database, in the same way",
                 .required = true},
                {.name = "--name",
                 .value = "NAME",
                 .help = "The name of the pipeline and of its subscription",
                 .required = true}},
      .examples = {"deltaq pipeline init sqlite:shop.db --into sqlite:dwh.db "
                   "--name shop > shop.toml",
                   "deltaq pipeline init postgresql://etl@db/erp --into "
                   "postgresql://etl@dwh/dwh --name erp > erp.toml"},
      .run = RunPipelineInit};
}

Command PipelineRunCommand() {
  return {.name = "pipeline run",
          .summary = "Copy the source's tables, and follow their changes",
          .flags = {PipelineArgument(),
                    {.name = "--once",
                     .help = "End when all that was committed at the start is "
                             "loaded"},
                    ExpectEveryFlag()},
          .examples = {"deltaq pipeline run erp.toml",
                       "deltaq pipeline run erp.toml --once"},
          .run = RunPipelineRun};
}

Command PipelineRemoveCommand() {
  return {.name = "pipeline remove",
          .summary =
              "Remove a pipeline from the source and the server, and "
              "keep the target's tables",
          .flags = {PipelineArgument(), YesFlag()},
          .examples = {"deltaq pipeline remove erp.toml --yes"},
          .run = RunPipelineRemove};
}

}  // namespace deltaq::cli
