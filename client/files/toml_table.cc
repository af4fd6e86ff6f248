#include "client/files/toml_table.h"

// The parser comes from the shared library.
#define TOML_HEADER_ONLY 0
#define TOML_SHARED_LIB 1
#include <toml++/toml.h>

#include <algorithm>

#include "base/try.h"
#include "client/files/duration.h"
#include "client/files/input_file.h"
#include "client/files/text.h"
#include "fmt/format.h"

namespace deltaq::files {
namespace {

constexpr size_t kMaxTomlBytes = 4 << 20;
// toml++ bounds the nesting of values, but recurses on dotted keys unchecked.
constexpr size_t kMaxPointsInLine = 1000;

absl::Status CheckTomlSize(const InputFile& file, std::string_view text) {
  if (file.size() > kMaxTomlBytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("{} is larger than the {} MiB allowed for TOML",
                             file.name(), kMaxTomlBytes >> 20));
  }
  uint64_t line = 1;
  size_t points = 0;
  for (const char c : text) {
    line += c == '\n' ? 1 : 0;
    points = c == '\n' ? 0 : points + (c == '.' ? 1 : 0);
    if (points > kMaxPointsInLine) {
      return file.ErrorAt(
          line, fmt::format("the line has over {} points", kMaxPointsInLine),
          Reason::kLimitExceeded);
    }
  }
  return absl::OkStatus();
}

}  // namespace

struct TomlTable::Node {
  TomlTable Child(const toml::table& child) const {
    return TomlTable(std::make_shared<Node>(Node{file, document, &child}));
  }

  std::string file;
  std::shared_ptr<const toml::table> document;
  const toml::table* table;
};

TomlTable::TomlTable(std::shared_ptr<const Node> node)
    : node_(std::move(node)) {}

absl::StatusOr<TomlTable> TomlTable::Read(const std::string& path) {
  DQ_ASSIGN(const InputFile file, InputFile::Open(path));
  std::string text;
  DQ_TRY(file.Read(0, kMaxTomlBytes, text));
  DQ_TRY(CheckTomlSize(file, text));
  try {
    auto document = std::make_shared<const toml::table>(toml::parse(text));
    return TomlTable(
        std::make_shared<Node>(Node{file.name(), document, document.get()}));
  } catch (const toml::parse_error& error) {
    return file.ErrorAt(error.source().begin.line, error.description(),
                        Reason::kInvalidDefinition);
  }
}

absl::Status TomlTable::AllowOnly(
    const std::vector<std::string_view>& keys) const {
  for (const auto& [key, value] : *node_->table) {
    if (std::ranges::find(keys, key.str()) == keys.end()) {
      return Problem(
          key.str(),
          fmt::format("unknown key {}; the keys here are {}",
                      Excerpt(key.str()),
                      keys.empty() ? "none"
                                   : fmt::format("{}", fmt::join(keys, ", "))));
    }
  }
  return absl::OkStatus();
}

bool TomlTable::Has(std::string_view key) const {
  return node_->table->contains(key);
}

absl::StatusOr<std::string> TomlTable::Text(
    std::string_view key, std::optional<std::string_view> fallback) const {
  if (const auto* text = node_->table->get_as<std::string>(key)) {
    return text->get();
  }
  if (!Has(key) && fallback) {
    return std::string(*fallback);
  }
  return Problem(
      key, fmt::format("{} {}", key,
                       Has(key) ? "must be text in quotes" : "is missing"));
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

absl::StatusOr<absl::Duration> TomlTable::Duration(
    std::string_view key, absl::Duration fallback) const {
  if (!Has(key)) {
    return fallback;
  }
  DQ_ASSIGN(const std::string text, Scalar(key));
  absl::StatusOr<absl::Duration> duration = ParseDuration(text);
  if (!duration.ok()) {
    return Problem(key,
                   fmt::format("{}: {}", key, MessageOf(duration.status())));
  }
  return duration;
}

absl::StatusOr<TomlTable> TomlTable::Table(std::string_view key) const {
  if (const auto* table = node_->table->get_as<toml::table>(key)) {
    return node_->Child(*table);
  }
  return Problem(key, fmt::format("{0} must be a table: [{0}]", key));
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
    return Problem(key, fmt::format("{} is {}, but must be one of {}", key,
                                    Excerpt(text), fmt::join(choices, ", ")));
  }
  return found - choices.begin();
}

absl::StatusOr<bool> TomlTable::Switch(std::string_view key) const {
  const auto* truth = node_->table->get_as<bool>(key);
  if (truth == nullptr && Has(key)) {
    return Problem(
        key, fmt::format("{} must be true or false, without quotes", key));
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
    return Problem(key,
                   fmt::format(R"({} must be a list such as ["A", "B"])", key));
  }
  return texts;
}

absl::StatusOr<std::vector<TomlTable>> TomlTable::Tables(
    std::string_view key) const {
  const auto* array = node_->table->get_as<toml::array>(key);
  std::vector<TomlTable> tables;
  while (array != nullptr && array->get_as<toml::table>(tables.size())) {
    tables.push_back(node_->Child(*array->get_as<toml::table>(tables.size())));
  }
  if (array != nullptr ? tables.size() < array->size() : Has(key)) {
    return Problem(key, fmt::format("{} must be a list of tables such as "
                                    "[{{ name = \"A\" }}]",
                                    key));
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

}  // namespace deltaq::files
