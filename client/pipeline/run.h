#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/context.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// Connects to the source, by the method that the file chooses.
absl::StatusOr<std::unique_ptr<Source>> OpenSource(const Context& context);

// Takes the turn from whoever has it, calls `work`, and releases the turn. If
// the trouble may pass, it starts over for half a minute, with a new source.
// Returns the source of the call that succeeded.
using Work = std::function<absl::Status(Source&, Turn&)>;
absl::StatusOr<std::unique_ptr<Source>> WorkInTurn(const Context& context,
                                                   const Work& work);

// Loads all that the source has committed before the call. Returns the tables
// that the target has, and that the source no longer offers.
absl::StatusOr<std::vector<std::string>> RunOnce(const Context& context);

// Keeps the target equal to the source until it is stopped, through restarts of
// source, server and target. It fails if the pipeline cannot start, or is
// removed. After it has stood by for another process, it goes on with the
// pipeline that `read_file` returns, because the file may have changed.
absl::Status Follow(Context context,
                    const std::function<absl::StatusOr<Pipeline>()>& read_file);

}  // namespace deltaq::pipeline
