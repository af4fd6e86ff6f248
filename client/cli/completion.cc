#include <map>

#include "client/cli/command_line.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

// It finds the command among the words so far, and offers what may follow. If
// nothing fits, bash completes a file name.
constexpr std::string_view kCompletionScript = R"(_deltaq() {{
  local -A follows=(
{}  )
  local command=deltaq word current=${{COMP_WORDS[COMP_CWORD]}}
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ $word != -* && ${{follows["$command $word"]+known}} ]] && command+=" $word"
  done
  local offers=${{follows["$command ${{COMP_WORDS[COMP_CWORD - 1]}}"]-${{follows[$command]}}}}
  [[ $offers == -* && $current != -* ]] && return
  mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$current")
}}
complete -o default -F _deltaq deltaq
)";

}  // namespace

std::string Completion(const std::vector<Section>& sections) {
  std::map<std::string, std::string> follows = {{"deltaq", "completion"},
                                                {"deltaq completion", "bash"}};
  for (const Section& section : sections) {
    for (const Command& command : section.commands) {
      const std::string path = "deltaq " + command.name;
      // Each word follows those before it. A group is offered once.
      for (std::string rest = path; rest != "deltaq";) {
        const size_t space = rest.rfind(' ');
        const bool known = follows.contains(rest.substr(0, space));
        follows[rest.substr(0, space)] += rest.substr(space);
        rest = known ? "deltaq" : rest.substr(0, space);
      }
      std::vector<Flag> flags = ConnectionFlags();
      flags.insert(flags.end(), command.flags.begin(), command.flags.end());
      follows[path] = "--help";
      for (const Flag& flag : flags) {
        if (flag.name.starts_with('-')) {
          follows[path] += " " + flag.name;
        }
        if (!flag.choices.empty()) {
          follows[path + " " + flag.name] =
              fmt::format("{}", fmt::join(flag.choices, " "));
        }
      }
    }
  }
  std::string table;
  for (const auto& [words, offers] : follows) {
    table += fmt::format("    ['{}']='{}'\n", words, offers);
  }
  return fmt::format(kCompletionScript, table);
}

}  // namespace deltaq::cli
