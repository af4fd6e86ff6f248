#include "client/cli/pipeline_context.h"

#include <cstdlib>

#include "base/try.h"
#include "client/cli/terminal.h"
#include "client/pipeline/pipeline_file.h"
#include "client/sdk/retry.h"

namespace deltaq::cli {
namespace {

constexpr absl::Duration kTimeToStop = absl::Seconds(5);

}  // namespace

Flag PipelineArgument() {
  return {.name = "FILE", .help = "The pipeline's TOML file", .required = true};
}

absl::StatusOr<pipeline::Context> PipelineContextOf(const Invocation& call,
                                                    bool awaits_start) {
  DQ_ASSIGN(pipeline::Pipeline file, pipeline::ReadPipeline(call.Text("FILE")));
  // A pipeline does its own waiting, and holds no lock meanwhile.
  DQ_ASSIGN(Client client, call.Connect(/*lasting=*/false, awaits_start));
  return pipeline::Context{.pipeline = std::move(file),
                           .client = std::move(client),
                           .system = call.Text("--system", "default"),
                           .on_notice = Say};
}

StopWithDeadline::StopWithDeadline(pipeline::Context& context,
                                   int exit_status) {
  context.stop = StopOnSignal();
  watcher_ = std::jthread(
      [stop = context.stop, exit_status](const std::stop_token& done) {
        while (!stop.stop_requested() && Pause(absl::Milliseconds(200), done)) {
        }
        if (Pause(kTimeToStop, done)) {
          Say("stopped without waiting for the server or a database");
          std::_Exit(exit_status);
        }
      });
}

}  // namespace deltaq::cli
