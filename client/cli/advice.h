#pragma once

// The server's errors name no command or flag, since any client may get them.
// This adds the way out in the command line's own terms.

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/cli/command.h"

namespace deltaq::cli {

// Returns a sentence that says what to type after `command` has failed with
// `error`, or an empty string if there is nothing to add to its message.
std::string AdviceFor(const absl::Status& error, std::string_view command,
                      const Invocation& call);

// Returns how a command begins that reaches the same server from this shell.
std::string ProgramWithServer(const Invocation& call);

}  // namespace deltaq::cli
