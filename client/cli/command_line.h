#pragma once

#include <string>
#include <vector>

#include "client/cli/command.h"

namespace deltaq::cli {

// Commands that help lists under one title.
struct Section {
  std::string title;
  std::vector<Command> commands;
  // The summary of its group of commands, such as "source", if it has one.
  std::string group_summary;
};

// The flags that every command takes, before or after its name.
std::vector<Flag> ConnectionFlags();

// Returns a bash script that completes the commands and their flags.
std::string Completion(const std::vector<Section>& sections);

// Runs the command that the arguments name, and returns the exit status.
int RunCommandLine(const std::vector<Section>& sections, int argc, char** argv);

}  // namespace deltaq::cli
