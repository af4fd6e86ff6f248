#include "base/toml/toml_table.h"

// The parser comes from the shared library.
#define TOML_HEADER_ONLY 0
#define TOML_SHARED_LIB 1
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <system_error>

#include "base/temporary_file.h"
#include "base/try.h"
#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

constexpr size_t kMaxSettingsBytes = 4 << 20;
// toml++ bounds the nesting of values, but recurses on dotted keys unchecked.
constexpr size_t kMaxPointsInLine = 1000;

std::string NameOfFile(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

absl::Status CheckDottedKeys(std::string_view file, std::string_view text) {
  uint64_t line = 1;
  size_t points = 0;
  for (const char c : text) {
    line += c == '\n' ? 1 : 0;
    points = c == '\n' ? 0 : points + (c == '.' ? 1 : 0);
    if (points > kMaxPointsInLine) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("{}, line {}: the line has over {} points", file,
                               line, kMaxPointsInLine));
    }
  }
  return absl::OkStatus();
}

std::optional<uint64_t> ParseBytes(std::string_view text) {
  constexpr auto kUnits =
      std::to_array<std::string_view>({"", "KiB", "MiB", "GiB", "TiB"});
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  text.remove_prefix(end - text.begin());
  text.remove_prefix(text.starts_with(' ') ? 1 : 0);
  const auto* unit = std::ranges::find(kUnits, text);
  const auto shift = 10 * (unit - kUnits.begin());
  if (error != std::errc() || unit == kUnits.end() ||
      number > TomlTable::kAnyNumber >> shift) {
    return std::nullopt;
  }
  return number << shift;
}

}  // namespace

absl::StatusOr<std::string> ReadSettingsFile(const std::string& path) {
  std::string text(kMaxSettingsBytes + 1, '\0');
  const FileHandle opened(path == "-" ? nullptr
                                      : std::fopen(path.c_str(), "rbe"));
  std::FILE* file = path == "-" ? stdin : opened.get();
  const size_t size =
      file == nullptr ? 0 : std::fread(text.data(), 1, text.size(), file);
  if (file == nullptr || std::ferror(file) != 0) {
    const std::string cause = std::generic_category().message(errno);
    return Error(Reason::kInvalidArgument,
                 fmt::format("cannot read {}: {}", NameOfFile(path), cause));
  }
  if (size > kMaxSettingsBytes) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("{} is larger than the {} MiB allowed for settings",
                    NameOfFile(path), kMaxSettingsBytes >> 20));
  }
  if (text.find('\0') < size) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is not UTF-8 text", NameOfFile(path)));
  }
  return text.substr(0, size);
}

struct TomlTable::Node {
  TomlTable Child(std::string_view key, const toml::table& child) const {
    return TomlTable(std::make_shared<Node>(Node{
        file, secret, fmt::format("{}{}.", prefix, key), document, &child}));
  }

  std::string file;
  bool secret;
  // Such as "limits.".
  std::string prefix;
  std::shared_ptr<const toml::table> document;
  const toml::table* table;
};

TomlTable::TomlTable(std::shared_ptr<const Node> node)
    : node_(std::move(node)) {}

absl::StatusOr<TomlTable> TomlTable::Read(const std::string& path,
                                          Content content) {
  const std::string file = NameOfFile(path);
  const bool secret = content == Content::kSecret;
  DQ_ASSIGN(const std::string text, ReadSettingsFile(path));
  DQ_TRY(CheckDottedKeys(file, text));
  try {
    auto document = std::make_shared<const toml::table>(toml::parse(text));
    return TomlTable(std::make_shared<Node>(
        Node{file, secret, "", document, document.get()}));
  } catch (const toml::parse_error& error) {
    const std::string_view problem = error.description();
    const toml::source_position place = error.source().begin;
    // The parser ends by quoting what it saw, so a column must stand in.
    return Error(
        Reason::kInvalidDefinition,
        secret ? fmt::format("{}, line {}, column {}: {}", file, place.line,
                             place.column,
                             problem.substr(0, problem.find(", saw ")))
               : fmt::format("{}, line {}: {}", file, place.line, problem));
  }
}

absl::Status TomlTable::AllowOnly(
    const std::vector<std::string_view>& keys) const {
  for (const auto& [key, value] : *node_->table) {
    if (std::ranges::find(keys, key.str()) == keys.end()) {
      return Problem(
          key.str(),
          fmt::format(
              "unknown key {}; the keys here are {}",
              node_->secret ? FullName(key.str()) : utf8::Excerpt(key.str()),
              keys.empty() ? "none"
                           : fmt::format("{}", fmt::join(keys, ", "))));
    }
  }
  return absl::OkStatus();
}

bool TomlTable::Has(std::string_view key) const {
  return node_->table->contains(key);
}

std::vector<std::string> TomlTable::Keys() const {
  std::vector<std::string> keys;
  keys.reserve(node_->table->size());
  for (const auto& [key, value] : *node_->table) {
    keys.emplace_back(key.str());
  }
  return keys;
}

std::vector<std::string> TomlTable::KeysAsWritten() const {
  std::vector<std::string> keys = Keys();
  std::ranges::sort(keys, {}, [this](const std::string& key) {
    const toml::source_position start = node_->table->get(key)->source().begin;
    return std::pair(start.line, start.column);
  });
  return keys;
}

absl::StatusOr<std::string> TomlTable::Text(
    std::string_view key, std::optional<std::string_view> fallback) const {
  if (const auto* text = node_->table->get_as<std::string>(key)) {
    return text->get();
  }
  if (!Has(key) && fallback) {
    return std::string(*fallback);
  }
  return Has(key) ? MustBe(key, "some text in quotes")
                  : Problem(key, FullName(key) + " is missing");
}

absl::StatusOr<std::string> TomlTable::Scalar(std::string_view key) const {
  if (const auto* number = node_->table->get_as<int64_t>(key)) {
    return std::to_string(number->get());
  }
  if (const auto* truth = node_->table->get_as<bool>(key)) {
    return truth->get() ? "true" : "false";
  }
  return Text(key);
}

absl::StatusOr<uint64_t> TomlTable::Count(std::string_view key,
                                          uint64_t max) const {
  const auto* count = node_->table->get_as<int64_t>(key);
  if (count == nullptr || count->get() <= 0) {
    return MustBe(key, "a whole number above 0");
  }
  if (static_cast<uint64_t>(count->get()) > max) {
    return MustBe(key, fmt::format("at most {}", max));
  }
  return count->get();
}

absl::StatusOr<uint64_t> TomlTable::Bytes(std::string_view key, uint64_t min,
                                          uint64_t max) const {
  const std::optional<uint64_t> bytes = ParseBytes(Scalar(key).value_or(""));
  if (!bytes) {
    return MustBe(key,
                  "a number of bytes, or a size such as \"16MiB\" in KiB, MiB, "
                  "GiB or TiB");
  }
  if (*bytes < min || *bytes > max) {
    return MustBe(key, *bytes < min ? fmt::format("at least {}", min)
                                    : fmt::format("at most {} bytes", max));
  }
  return *bytes;
}

absl::StatusOr<absl::Duration> TomlTable::Duration(std::string_view key,
                                                   absl::Duration fallback,
                                                   absl::Duration max) const {
  if (!Has(key)) {
    return fallback;
  }
  DQ_ASSIGN(const std::string text, Scalar(key));
  absl::StatusOr<absl::Duration> duration = deltaq::ParseDuration(text, max);
  if (duration.ok()) {
    return duration;
  }
  return node_->secret
             ? MustBe(key, R"(a duration such as "90s", "5m", "24h" or "7d")")
             : Problem(key, fmt::format("{}: {}", FullName(key),
                                        MessageOf(duration.status())));
}

absl::StatusOr<TomlTable> TomlTable::Table(std::string_view key) const {
  if (const auto* table = node_->table->get_as<toml::table>(key)) {
    return node_->Child(key, *table);
  }
  return MustBe(key, fmt::format("a table, written as [{}]", FullName(key)));
}

absl::StatusOr<size_t> TomlTable::Choice(
    std::string_view key, const std::vector<std::string_view>& choices,
    std::optional<size_t> fallback) const {
  if (!Has(key) && fallback) {
    return *fallback;
  }
  DQ_ASSIGN(const std::string text, Text(key));
  const auto found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    return MustBe(key, fmt::format("one of {}", fmt::join(choices, ", ")));
  }
  return found - choices.begin();
}

absl::StatusOr<bool> TomlTable::Switch(std::string_view key) const {
  const auto* truth = node_->table->get_as<bool>(key);
  if (truth == nullptr && Has(key)) {
    return MustBe(key, "true or false, without quotes");
  }
  return truth != nullptr && truth->get();
}

absl::StatusOr<std::vector<std::string>> TomlTable::Texts(
    std::string_view key) const {
  const auto* array = node_->table->get_as<toml::array>(key);
  std::vector<std::string> texts;
  while (array != nullptr && array->get_as<std::string>(texts.size())) {
    texts.push_back(array->get_as<std::string>(texts.size())->get());
  }
  if (array != nullptr ? texts.size() < array->size() : Has(key)) {
    return MustBe(key, R"(a list of texts, such as ["a", "b"])");
  }
  return texts;
}

absl::StatusOr<std::vector<TomlTable>> TomlTable::Tables(
    std::string_view key) const {
  const auto* array = node_->table->get_as<toml::array>(key);
  std::vector<TomlTable> tables;
  while (array != nullptr && array->get_as<toml::table>(tables.size())) {
    tables.push_back(
        node_->Child(key, *array->get_as<toml::table>(tables.size())));
  }
  if (array != nullptr ? tables.size() < array->size() : Has(key)) {
    return MustBe(
        key, fmt::format(
                 "a list of tables, written as [[{0}]] or as {0} = [{{ ... }}]",
                 FullName(key)));
  }
  return tables;
}

absl::Status TomlTable::Problem(std::string_view key,
                                std::string_view problem) const {
  const toml::node* place = node_->table->get(key);
  if (place == nullptr && node_->table != node_->document.get()) {
    place = node_->table;
  }
  return Error(Reason::kInvalidDefinition,
               place == nullptr
                   ? fmt::format("{}: {}", node_->file, problem)
                   : fmt::format("{}, line {}: {}", node_->file,
                                 place->source().begin.line, problem));
}

absl::Status TomlTable::MustBe(std::string_view key,
                               std::string_view what) const {
  return Problem(key, fmt::format("{} must be {}", FullName(key), what));
}

std::string TomlTable::FullName(std::string_view key) const {
  return node_->prefix + std::string(key);
}

const std::string& TomlTable::file_name() const { return node_->file; }

}  // namespace deltaq
