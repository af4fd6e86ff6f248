#include "server/daemon/config_table.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <optional>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

struct Unit {
  std::string_view name;
  uint64_t factor;
};

constexpr auto kByteUnits = std::to_array<Unit>({{"", 1},
                                                 {"KiB", uint64_t{1} << 10},
                                                 {"MiB", uint64_t{1} << 20},
                                                 {"GiB", uint64_t{1} << 30},
                                                 {"TiB", uint64_t{1} << 40}});
constexpr auto kSecondUnits =
    std::to_array<Unit>({{"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86'400}});

std::optional<uint64_t> ParseQuantity(std::string_view text,
                                      std::span<const Unit> units) {
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  text.remove_prefix(rest - text.begin());
  if (text.starts_with(' ')) {
    text.remove_prefix(1);
  }
  const auto unit = std::ranges::find(units, text, &Unit::name);
  if (error != std::errc() || unit == units.end() ||
      number > ConfigTable::kAnyNumber / unit->factor) {
    return std::nullopt;
  }
  return number * unit->factor;
}

absl::StatusOr<std::string> ContentOf(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string content;
  std::getline(stream, content, '\0');
  if (!stream.is_open() || stream.bad()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("cannot read {}: {}", file.string(), std::strerror(errno)));
  }
  if (!stream.eof()) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is not UTF-8 text", file.string()));
  }
  return content;
}

}  // namespace

ConfigTable::ConfigTable(const toml::table& table, std::string prefix,
                         const std::filesystem::path& file,
                         absl::Status& status)
    : table_(table), prefix_(std::move(prefix)), file_(file), status_(status) {}

absl::Status ConfigTable::ReadFile(const std::filesystem::path& file,
                                   const Reader& reader) {
  DQ_ASSIGN(const std::string text, ContentOf(file));
  try {
    const toml::table root = toml::parse(text);
    absl::Status status;
    ConfigTable(root, "", file, status).Read(reader);
    return status;
  } catch (const toml::parse_error& error) {
    // The parser goes on to quote what it saw, which may be a secret.
    const std::string_view problem = error.description();
    return Error(
        Reason::kInvalidArgument,
        fmt::format("{}, line {}, column {}: {}", file.string(),
                    error.source().begin.line, error.source().begin.column,
                    problem.substr(0, problem.find(", saw "))));
  }
}

void ConfigTable::Read(const Reader& reader) {
  const bool was_ok = status_.ok();
  reader(*this);
  for (const auto& [key, value] : table_) {
    if (was_ok && !known_keys_.contains(key.str())) {
      // A misspelt key explains a missing one, so it takes its place.
      status_ = absl::OkStatus();
      Refuse(key.str(),
             fmt::format("unknown key {}{}; the keys here are {}", prefix_,
                         key.str(), fmt::join(known_keys_, ", ")));
      return;
    }
  }
}

const toml::node* ConfigTable::Find(std::string_view key) {
  known_keys_.insert(key);
  return table_.get(key);
}

void ConfigTable::Refuse(std::string_view key, std::string_view problem) {
  const toml::node* node = table_.get(key);
  status_.Update(
      Error(Reason::kInvalidArgument,
            fmt::format("{}, line {}: {}", file_.string(),
                        (node != nullptr ? node : &table_)->source().begin.line,
                        problem)));
}

bool ConfigTable::Expect(bool fits, std::string_view key,
                         std::string_view what) {
  if (!fits) {
    Refuse(key, fmt::format("{}{} must be {}", prefix_, key, what));
  }
  return fits;
}

bool ConfigTable::Table(std::string_view key, const Reader& reader) {
  const toml::node* node = Find(key);
  if (node != nullptr && Expect(node->is_table(), key, "a table")) {
    ConfigTable(*node->as_table(), fmt::format("{}.", key), file_, status_)
        .Read(reader);
  }
  return node != nullptr;
}

bool ConfigTable::Tables(std::string_view key, const Reader& reader) {
  const toml::node* node = Find(key);
  if (node != nullptr && Expect(node->is_array_of_tables(), key,
                                fmt::format("written as [[{}]]", key))) {
    for (const toml::node& item : *node->as_array()) {
      ConfigTable(*item.as_table(), fmt::format("{}.", key), file_, status_)
          .Read(reader);
    }
  }
  return node != nullptr;
}

bool ConfigTable::Switch(std::string_view key, bool& target) {
  const toml::node* node = Find(key);
  if (node != nullptr && Expect(node->is_boolean(), key, "true or false")) {
    target = node->as_boolean()->get();
  }
  return node != nullptr;
}

bool ConfigTable::Text(std::string_view key, std::string& target) {
  const toml::node* node = Find(key);
  if (node != nullptr &&
      Expect(node->is_string() && !node->as_string()->get().empty(), key,
             "some text in quotes")) {
    target = node->as_string()->get();
  }
  return node != nullptr;
}

bool ConfigTable::Texts(std::string_view key,
                        std::vector<std::string>& target) {
  const toml::node* node = Find(key);
  if (node == nullptr) {
    return false;
  }
  const toml::array* items = node->as_array();
  if (Expect(items != nullptr &&
                 (items->empty() || items->is_homogeneous<std::string>()),
             key, R"(a list of texts, such as ["a", "b"])")) {
    target.clear();
    for (const toml::node& item : *items) {
      target.push_back(item.as_string()->get());
    }
  }
  return true;
}

bool ConfigTable::Choice(std::string_view key,
                         std::span<const std::string_view> choices,
                         std::string& target) {
  const bool present = Text(key, target);
  Expect(std::ranges::find(choices, target) != choices.end(), key,
         fmt::format("one of {}", fmt::join(choices, ", ")));
  return present;
}

bool ConfigTable::Path(std::string_view key, std::filesystem::path& target) {
  std::string path;
  if (!Text(key, path)) {
    return false;
  }
  target = file_.parent_path() / path;
  return true;
}

bool ConfigTable::FileContent(std::string_view key, std::string& target) {
  std::filesystem::path path;
  if (!Path(key, path)) {
    return false;
  }
  const auto content = ContentOf(path);
  if (!content.ok()) {
    Refuse(key,
           fmt::format("{}{}: {}", prefix_, key, MessageOf(content.status())));
  } else if (Expect(!content->empty(), key, "a file that is not empty")) {
    target = *content;
  }
  return true;
}

bool ConfigTable::Count(std::string_view key, uint64_t& target, uint64_t max) {
  const toml::node* node = Find(key);
  if (node == nullptr) {
    return false;
  }
  const int64_t count = node->value_exact<int64_t>().value_or(0);
  if (Expect(count > 0, key, "a whole number above 0") &&
      Expect(static_cast<uint64_t>(count) <= max, key,
             fmt::format("at most {}", max))) {
    target = count;
  }
  return true;
}

bool ConfigTable::Bytes(std::string_view key, uint64_t& target, uint64_t min,
                        uint64_t max) {
  const toml::node* node = Find(key);
  if (node == nullptr) {
    return false;
  }
  const auto bytes = ParseQuantity(
      node->is_integer() ? std::to_string(node->as_integer()->get())
                         : node->value_or(std::string()),
      kByteUnits);
  if (Expect(
          bytes.has_value(), key,
          R"(a number of bytes, or a size such as "16MiB" in KiB, MiB, GiB or TiB)") &&
      Expect(*bytes >= min, key, fmt::format("at least {}", min)) &&
      Expect(*bytes <= max, key, fmt::format("at most {} bytes", max))) {
    target = *bytes;
  }
  return true;
}

bool ConfigTable::Duration(std::string_view key, absl::Duration& target) {
  const toml::node* node = Find(key);
  if (node == nullptr) {
    return false;
  }
  const uint64_t seconds =
      ParseQuantity(node->value_or(std::string()), kSecondUnits).value_or(0);
  if (Expect(seconds > 0, key,
             R"(a duration above 0, such as "90s", "5m", "24h" or "7d")")) {
    target = absl::Seconds(seconds);
  }
  return true;
}

}  // namespace deltaq::server
