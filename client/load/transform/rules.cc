#include "client/load/transform/rules.h"

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/load/transform/sql_text.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"

namespace deltaq::load {
namespace {

// The loader holds the id of each row that is set aside in memory.
constexpr uint64_t kHighestMaxErrors = 1'000'000;

absl::StatusOr<Expression> ReadExpression(const TomlTable& table,
                                          const std::string& key) {
  Expression expression{.place = {table, key}};
  DQ_ASSIGN(expression.sql, table.Text(key));
  const std::string_view problem = WhyNotOneExpression(expression.sql);
  if (!problem.empty()) {
    return expression.place.Problem(problem);
  }
  return expression;
}

absl::StatusOr<Lookup> ReadLookup(const TomlTable& column) {
  DQ_TRY(column.AllowOnly(
      {"lookup", "on", "take", "required", "type", "key_figure"}));
  Lookup lookup;
  DQ_ASSIGN(lookup.table, column.Text("lookup"));
  DQ_ASSIGN(lookup.take, column.Text("take"));
  DQ_ASSIGN(lookup.required, column.Switch("required"));
  DQ_ASSIGN(const TomlTable on, column.Table("on"));
  for (const std::string& name : on.Keys()) {
    DQ_ASSIGN(lookup.on[name], on.Text(name));
  }
  if (lookup.on.empty()) {
    return column.MustBe("on",
                         R"(at least one pair, as in { column = "field" })");
  }
  return lookup;
}

absl::Status ReadColumnType(const TomlTable& column, ColumnRule& rule) {
  DQ_ASSIGN(rule.key_figure, column.Switch("key_figure"));
  if (rule.lookup && !column.Has("type")) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const std::string name, column.Text("type"));
  const absl::StatusOr<FieldType> type = FieldType::Parse(name);
  if (!type.ok()) {
    return rule.place.Problem(MessageOf(type.status()));
  }
  rule.type = *type;
  return absl::OkStatus();
}

absl::StatusOr<ColumnRule> ReadColumn(const TomlTable& columns,
                                      const std::string& name) {
  ColumnRule rule{.name = name, .place = {columns, name}};
  if (const absl::Status valid = CheckFieldName(name); !valid.ok()) {
    return rule.place.Problem(MessageOf(valid));
  }
  if (absl::AsciiStrToLower(name).starts_with("deltaq_")) {
    return rule.place.Problem("names that begin with deltaq_ are the loader's");
  }
  const absl::StatusOr<TomlTable> column = columns.Table(name);
  if (!column.ok()) {
    DQ_ASSIGN(rule.field, columns.Text(name));
    if (rule.field.empty()) {
      return columns.MustBe(name, "the name of a field");
    }
    return rule;
  }
  if (column->Has("lookup")) {
    DQ_ASSIGN(rule.lookup, ReadLookup(*column));
  } else {
    DQ_TRY(column->AllowOnly({"sql", "type", "key_figure"}));
    DQ_ASSIGN(const Expression formula, ReadExpression(*column, "sql"));
    rule.sql = formula.sql;
  }
  DQ_TRY(ReadColumnType(*column, rule));
  return rule;
}

absl::Status ReadErrorRules(const TomlTable& section, Rules& rules) {
  if (section.Has("checks")) {
    DQ_ASSIGN(const TomlTable checks, section.Table("checks"));
    for (const std::string& name : checks.KeysAsWritten()) {
      DQ_ASSIGN(rules.checks.emplace_back(), ReadExpression(checks, name));
    }
  }
  DQ_ASSIGN(const size_t choice,
            section.Choice("on_error", {"fail", "set_aside"},
                           rules.checks.empty() ? 0 : 1));
  rules.sets_aside = choice == 1;
  if (section.Has("max_errors")) {
    if (!rules.sets_aside) {
      return RulePlace{section, "max_errors"}.Problem(
          R"(it needs checks, or on_error = "set_aside")");
    }
    DQ_ASSIGN(rules.max_errors, section.Count("max_errors", kHighestMaxErrors));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RulePlace::Problem(std::string_view problem) const {
  if (!table) {
    return Error(Reason::kInvalidDefinition, std::string(problem));
  }
  return table->Problem(
      key, key.empty() ? std::string(problem)
                       : fmt::format("{}: {}", table->FullName(key), problem));
}

const std::vector<std::string_view>& RuleKeys() {
  static const std::vector<std::string_view> keys = {
      "where",      "columns",      "checks",  "on_error",
      "max_errors", "mark_deleted", "position"};
  return keys;
}

absl::StatusOr<Rules> ReadRules(const TomlTable& section) {
  Rules rules{.place = {section}};
  if (section.Has("where")) {
    DQ_ASSIGN(rules.where, ReadExpression(section, "where"));
  }
  if (section.Has("columns")) {
    DQ_ASSIGN(const TomlTable columns, section.Table("columns"));
    for (const std::string& name : columns.KeysAsWritten()) {
      DQ_ASSIGN(rules.columns.emplace_back(), ReadColumn(columns, name));
    }
    if (rules.columns.empty()) {
      return section.MustBe("columns", "at least one column");
    }
  }
  DQ_TRY(ReadErrorRules(section, rules));
  DQ_ASSIGN(rules.marks_deleted, section.Switch("mark_deleted"));
  DQ_ASSIGN(rules.keeps_position, section.Switch("position"));
  return rules;
}

absl::StatusOr<std::map<std::string, Rules>> ReadRulesFile(
    const std::string& path) {
  DQ_ASSIGN(const TomlTable file, TomlTable::Read(path));
  std::map<std::string, Rules> rules;
  for (const std::string& source : file.Keys()) {
    const absl::StatusOr<TomlTable> section = file.Table(source);
    if (!section.ok()) {
      return file.Problem(
          source, fmt::format("{} belongs in the section of a DataSource, such "
                              "as [orders]",
                              source));
    }
    DQ_TRY(section->AllowOnly(RuleKeys()));
    DQ_ASSIGN(rules[source], ReadRules(*section));
  }
  return rules;
}

}  // namespace deltaq::load
