#include <cstdio>
#include <cstdlib>
#include <exception>

#include "absl/synchronization/mutex.h"
#include "client/cli/command_line.h"
#include "client/cli/commands.h"

namespace deltaq::cli {
namespace {

std::vector<Section> Sections() {
  return {
      {"Pipelines",
       {
           PipelineInitCommand(),
           PipelinePlanCommand(),
           PipelineRunCommand(),
           PipelineVerifyCommand(),
           PipelineRemoveCommand(),
       },
       "Keep one database equal to another"},
      {"DataSources",
       {
           SourceApplyCommand(),
           SourceInferCommand(),
           SourceListCommand(),
           SourceShowCommand(),
           SourceDeleteCommand(),
           ProcessesCommand(),
       },
       "Define and show DataSources"},
      {"Producing",
       {
           PushCommand(),
           ExtractCommand(),
           CollectCommand(),
           ReverseCommand(),
       }},
      {"Consuming",
       {
           SubscribeCommand(),
           UnsubscribeCommand(),
           PullCommand(),
           AckCommand(),
           FailCommand(),
           RewindCommand(),
           ResetCommand(),
           LoadCommand(),
           VerifyCommand(),
       }},
      {"Inspecting",
       {
           StatusCommand(),
           CheckCommand(),
           RequestsCommand(),
           LuwsCommand(),
           PeekCommand(),
           HistoryCommand(),
       }},
      {"Jobs",
       {JobRemoveCommand()},
       "Retire a loader, an extractor or a pipeline"},
      {"Operating",
       {
           PurgeCommand(),
           BackupCommand(),
           DatabaseAddCommand(),
           DatabaseListCommand(),
           DatabaseMoveCommand(),
       },
       "Spread a cluster over several PostgreSQL databases"},
  };
}

}  // namespace
}  // namespace deltaq::cli

int main(int argc, char** argv) {
  // Debian builds Abseil with this check, which slows every lock of gRPC.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // gRPC's own log only repeats our errors, less clearly.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  try {
    return deltaq::cli::RunCommandLine(deltaq::cli::Sections(), argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "deltaq: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
