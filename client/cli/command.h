#pragma once

// A command declares its flags as data. Only command_line.cc knows the parser.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/json.h"
#include "deltaq/client.h"
#include "files/file_format.h"

namespace deltaq::cli {

// An option such as "--into", or an argument such as "NAME".
struct Flag {
  // The parser refuses a value that is not of its type.
  enum class Type : uint8_t { kText, kNumber, kDuration };

  std::string name;
  // What help calls an option's value. An option without it is a switch.
  std::string value;
  std::string help;
  Type type = Type::kText;
  // If there are any, the value must be one of them.
  std::vector<std::string> choices;
  bool required = false;
  bool repeated = false;
};

Flag JsonFlag();
Flag YesFlag();
// The arguments SOURCE, for a DataSource, and NAME, for a subscription.
Flag SourceArgument();
Flag SubscriptionArgument();
// Returns `flags`, followed by a flag for each key of a [file] table.
std::vector<Flag> WithFileFlags(std::vector<Flag> flags);

// What the user typed, by the names of the flags. Asking for one that is not
// declared is a bug, and throws.
class Invocation {
 public:
  using Values = std::map<std::string, std::vector<std::string>>;

  explicit Invocation(Values values);

  // Whether the command declares the flag.
  bool Takes(const std::string& flag) const { return values_.contains(flag); }
  bool Has(const std::string& flag) const;
  std::string Text(const std::string& flag,
                   std::string_view fallback = {}) const;
  const std::vector<std::string>& Texts(const std::string& flag) const;
  std::optional<uint64_t> Number(const std::string& flag) const;
  std::optional<absl::Duration> Duration(const std::string& flag) const;

  // Returns the flags of WithFileFlags that were given. A bad value is a usage
  // error.
  absl::StatusOr<files::FileSettings> FileSettings() const;

  // The client for --server, --system and the other flags of every command. A
  // `lasting` one, for --follow or --serve, retries for ever once it has
  // reached a server. One that `awaits_start` gives a server half a minute to
  // come up.
  absl::StatusOr<Client> Connect(bool lasting = false,
                                 bool awaits_start = false) const;

  // Asks on the terminal, unless --yes was given. OK means yes.
  absl::Status Confirm(std::string_view question) const;

  // Tells what a change did: as data with --json, else as a message.
  absl::Status Report(const Json::Members& json,
                      std::string_view sentence) const;

 private:
  Values values_;
};

struct Command {
  // One word, or two for a command of a group: "source apply".
  std::string name;
  std::string summary;
  std::vector<Flag> flags;
  // Whole command lines.
  std::vector<std::string> examples;
  // An error is printed, and sets the exit status: 2 for a UsageError, 3 for an
  // unreachable server, else 1.
  absl::Status (*run)(const Invocation& call);
};

absl::Status UsageError(std::string_view message);
bool IsUsageError(const absl::Status& status);

}  // namespace deltaq::cli
