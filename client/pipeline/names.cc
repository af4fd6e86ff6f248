#include "client/pipeline/names.h"

#include <set>

#include "absl/strings/ascii.h"
#include "client/extract/triggers.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

// For DataSources, fields, and the tables of every target.
constexpr size_t kLongestName = 63;
// Leaves room for a number.
constexpr size_t kLongestStem = kLongestName - 6;

// Returns the ASCII letters, digits and underscores of `text`, with one
// underscore in place of each run of other characters between them.
std::string PlainStem(std::string_view text) {
  std::string stem;
  bool has_gap = false;
  for (const char c : text) {
    if (!absl::ascii_isalnum(c) && c != '_') {
      has_gap = !stem.empty();
      continue;
    }
    if (std::exchange(has_gap, false)) {
      stem += '_';
    }
    stem += c;
  }
  return stem;
}

std::string Numbered(const std::string& name,
                     const std::function<bool(const std::string&)>& is_taken) {
  std::string distinct = name.substr(0, kLongestName);
  for (size_t use = 2; is_taken(distinct); ++use) {
    distinct = fmt::format("{}_{}", name.substr(0, kLongestStem), use);
  }
  return distinct;
}

std::string FlatName(const TableName& table) {
  return table.in_default_schema() ? table.table
                                   : table.schema + "_" + table.table;
}

}  // namespace

std::string SourceNameFor(
    const Pipeline& pipeline, const TableName& table,
    const std::function<bool(const std::string&)>& is_taken) {
  const std::string stem = PlainStem(FlatName(table));
  return Numbered(pipeline.name + "_" + (stem.empty() ? "table" : stem),
                  is_taken);
}

std::string SourceDescriptionFor(const Pipeline& pipeline,
                                 const TableName& table) {
  return fmt::format("Table {} of pipeline {}", table.ToString(),
                     pipeline.name);
}

bool IsSourceOfPipeline(const Pipeline& pipeline,
                        std::string_view description) {
  return description.starts_with("Table ") &&
         description.ends_with(" of pipeline " + pipeline.name);
}

std::vector<std::string> FieldNamesFor(
    const std::vector<SourceColumn>& columns,
    const std::vector<const ColumnMemo*>& predecessors) {
  std::set<std::string> taken = {std::string(kRowHashField),
                                 std::string(kCopyNumberField)};
  const auto cannot_take = [&](const std::string& name) {
    return !CheckFieldName(name).ok() || !taken.insert(text::Fold(name)).second;
  };
  std::vector<std::string> names(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    const ColumnMemo* former = predecessors[i];
    if (former != nullptr && former->name() == columns[i].name &&
        !cannot_take(former->field())) {
      names[i] = former->field();
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    if (names[i].empty() && !cannot_take(columns[i].name)) {
      names[i] = columns[i].name;
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    if (names[i].empty()) {
      const std::string stem = PlainStem(columns[i].name);
      names[i] = Numbered(stem.empty() ? "column" : stem, cannot_take);
    }
  }
  return names;
}

load::Destination DestinationFor(const Pipeline& pipeline,
                                 const TableName& table) {
  const TableSettings& settings = pipeline.SettingsOf(table);
  load::Destination destination{.table = FlatName(table),
                                .kind = settings.kind.value_or(pipeline.kind)};
  if (IsPostgresUrl(pipeline.source_url) &&
      IsPostgresUrl(pipeline.target_url) && pipeline.target_schema.empty()) {
    destination.schema = table.schema;
    destination.table = table.table;
  }
  if (!settings.target_table.empty()) {
    destination.table = settings.target_table;
  } else if (destination.table.size() > kLongestName) {
    const std::string hash = extract::ShortHash(destination.table);
    destination.table = fmt::format(
        "{}_{}",
        PlainStem(destination.table).substr(0, kLongestName - hash.size() - 1),
        hash);
  }
  return destination;
}

}  // namespace deltaq::pipeline
