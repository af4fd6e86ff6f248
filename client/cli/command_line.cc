#include "client/cli/command_line.h"

#include <charconv>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/duration.h"
#include "client/cli/advice.h"
#include "client/cli/terminal.h"
#include "files/bad_rows.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kUnreachable = 3 };

// Empty if there is none.
std::string ProblemWith(const Flag& flag, const std::string& value) {
  if (!flag.choices.empty() &&
      std::ranges::find(flag.choices, value) == flag.choices.end()) {
    return fmt::format("\"{}\" is not one of {}", value,
                       fmt::join(flag.choices, ", "));
  }
  if (flag.type == Flag::Type::kDuration) {
    return std::string(MessageOf(deltaq::ParseDuration(value).status()));
  }
  if (flag.type == Flag::Type::kNumber) {
    uint64_t number = 0;
    const char* end = value.data() + value.size();
    const auto [stop, error] = std::from_chars(value.data(), end, number);
    if (error != std::errc() || stop != end) {
      return fmt::format("\"{}\" is not a whole number", value);
    }
  }
  return {};
}

CLI::Option* Declare(CLI::App& app, const Flag& flag) {
  const bool argument = !flag.name.starts_with('-');
  std::string help = flag.help;
  if (!argument && flag.value.empty()) {
    return app.add_flag(flag.name)->description(help)->disable_flag_override();
  }
  if (!flag.choices.empty()) {
    help += fmt::format(" [{}]", fmt::join(flag.choices, ", "));
  }
  CLI::Option* option = app.add_option(flag.name)->description(help);
  option->type_name(flag.value)->required(flag.required);
  option->check(
      [flag](const std::string& value) { return ProblemWith(flag, value); });
  if (flag.repeated) {
    option->take_all();
    if (argument) {
      option->expected(1, -1)->allow_extra_args();
    }
  }
  return option;
}

// --tls-ca is also $DELTAQ_TLS_CA.
std::string VariableOf(const Flag& flag) {
  return "DELTAQ_" + absl::AsciiStrToUpper(absl::StrReplaceAll(
                         flag.name.substr(2), {{"-", "_"}}));
}

CLI::App* Declare(CLI::App& root, const Section& section,
                  const Command& command) {
  CLI::App* parent = &root;
  std::string name = command.name;
  if (const size_t space = name.find(' '); space != std::string::npos) {
    const std::string group = name.substr(0, space);
    name.erase(0, space + 1);
    const auto known = root.get_subcommands(
        [&](const CLI::App* app) { return app->get_name() == group; });
    parent = known.empty() ? root.add_subcommand(group, section.group_summary)
                                 ->group(section.title)
                                 ->footer("")
                           : known.front();
  }
  CLI::App* app = parent->add_subcommand(name, command.summary);
  app->group(parent == &root ? section.title : "Commands");
  for (const Flag& flag : command.flags) {
    Declare(*app, flag);
  }
  app->footer(fmt::format(
      "Examples:\n  {}\n\n--server and the other connection options are "
      "in deltaq --help.",
      fmt::join(command.examples, "\n  ")));
  return app;
}

void ReadValues(const CLI::App& app, const std::vector<Flag>& flags,
                Invocation::Values& values) {
  for (const Flag& flag : flags) {
    values[flag.name] = app.get_option(flag.name)->results();
  }
}

// The innermost command that the parser has recognised, and its whole name.
std::pair<const CLI::App*, std::string> Chosen(const CLI::App& root) {
  const CLI::App* app = &root;
  std::string name = root.get_name();
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    name += " " + app->get_name();
  }
  return {app, name};
}

// Where a command is due, the parser would call a misspelt one an argument.
std::string Complaint(const CLI::ParseError& error, const CLI::App& root) {
  const bool command_is_due = !Chosen(root).first->get_subcommands({}).empty();
  const std::vector<std::string> rest = root.remaining(/*recurse=*/true);
  if (command_is_due && !rest.empty() && !rest.front().starts_with('-')) {
    return fmt::format("there is no command \"{}\"", rest.front());
  }
  return error.what();
}

int ExitWith(const absl::Status& status, const CLI::App& root,
             std::string_view advice = {}) {
  if (status.ok()) {
    return kDone;
  }
  Say(fmt::format("deltaq: {}", MessageOf(status)));
  for (const std::string& problem : files::FurtherProblemsOf(status)) {
    Say("deltaq: " + problem);
  }
  if (IsUsageError(status)) {
    Say(fmt::format("See {} --help.", Chosen(root).second));
    return kWrongUsage;
  }
  if (IsUnreachable(status)) {
    Say("Is deltaqd running there? --server or DELTAQ_SERVER names another.");
    return kUnreachable;
  }
  if (!advice.empty()) {
    Say(advice);
  }
  return kFailed;
}

void DeclareProgram(CLI::App& root) {
  root.get_formatter()->column_width(32);
  root.get_formatter()->label("Positionals", "Arguments");
  root.get_formatter()->label("SUBCOMMAND", "COMMAND");
  root.set_help_flag("-h,--help", "Show this help");
  root.require_subcommand(0, 1);
  root.fallthrough();
  root.set_version_flag("--version", "deltaq " DELTAQ_VERSION)
      ->description("Show the version");
  for (const Flag& flag : ConnectionFlags()) {
    CLI::Option* option = Declare(root, flag)->group("Connection");
    if (!flag.value.empty()) {
      option->envname(VariableOf(flag));
    }
  }
  root.footer(
      "Examples:\n"
      "  deltaq source apply orders.toml\n"
      "  deltaq push orders orders.csv\n"
      "  deltaq subscribe dwh orders\n"
      "  deltaq pull dwh --ack\n\n"
      "Exit status: 0 done, 1 refused or failed, 2 wrong usage, 3 server "
      "unreachable.");
}

}  // namespace

int RunCommandLine(const std::vector<Section>& sections, int argc,
                   char** argv) {
  CLI::App root("The client of deltaq, a delta queue.", "deltaq");
  DeclareProgram(root);
  std::map<const CLI::App*, const Command*> commands;
  for (const Section& section : sections) {
    for (const Command& command : section.commands) {
      commands[Declare(root, section, command)] = &command;
    }
  }
  const Command completion{
      .name = "completion",
      .summary = "Print a script that completes commands and options",
      .flags = {{.name = "SHELL", .choices = {"bash"}, .required = true}},
      .examples = {"source <(deltaq completion bash)"}};
  const CLI::App* completion_app = Declare(root, sections.back(), completion);

  try {
    root.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    const auto [app, name] = Chosen(root);
    return ExitWith(Print(app->get_formatter()->make_help(
                        app, name, CLI::AppFormatMode::Normal)),
                    root);
  } catch (const CLI::Success& version) {
    return root.exit(version);
  } catch (const CLI::ParseError& error) {
    return ExitWith(UsageError(Complaint(error, root)), root);
  }

  const CLI::App* app = Chosen(root).first;
  if (app == completion_app) {
    return ExitWith(Print(Completion(sections)), root);
  }
  if (!commands.contains(app)) {
    return ExitWith(UsageError("a command is missing"), root);
  }
  Invocation::Values values;
  ReadValues(root, ConnectionFlags(), values);
  ReadValues(*app, commands[app]->flags, values);
  const Invocation call(std::move(values));
  const absl::Status status = commands[app]->run(call);
  return ExitWith(status, root, AdviceFor(status, commands[app]->name, call));
}

}  // namespace deltaq::cli
