#pragma once

// The commands that main.cc offers. A large one has its own file, and related
// small ones share a file.

#include "client/cli/command.h"

namespace deltaq::cli {

Command PipelineInitCommand();
Command PipelinePlanCommand();
Command PipelineRunCommand();
Command PipelineVerifyCommand();
Command PipelineRemoveCommand();

Command SourceApplyCommand();
Command SourceInferCommand();
Command SourceListCommand();
Command SourceShowCommand();
Command SourceDeleteCommand();
Command ProcessesCommand();

Command PushCommand();
Command ExtractCommand();
Command CollectCommand();
Command ReverseCommand();

Command SubscribeCommand();
Command UnsubscribeCommand();
Command PullCommand();
Command AckCommand();
Command FailCommand();
Command RewindCommand();
Command ResetCommand();
Command LoadCommand();
Command VerifyCommand();

Command StatusCommand();
Command CheckCommand();
Command JobRemoveCommand();
Command RequestsCommand();
Command LuwsCommand();
Command PeekCommand();
Command HistoryCommand();

Command PurgeCommand();
Command BackupCommand();
Command DatabaseAddCommand();
Command DatabaseListCommand();
Command DatabaseMoveCommand();

}  // namespace deltaq::cli
