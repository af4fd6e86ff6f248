#include "model/rules/definition_rules.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "deltaq/process.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

// Each Why... function returns the broken rule, or nothing.

namespace deltaq {
namespace {

std::string WhyFlagsConflict(const Field& field) {
  const Kind kind = field.type.kind;
  if (field.key && field.key_figure) {
    return "a key cannot be a key figure";
  }
  if (field.key && field.hidden) {
    return "a key cannot be hidden";
  }
  if (field.key && kind == Kind::kFloat) {
    return "a float cannot be a key; use decimal(p,s)";
  }
  if (field.key_figure && kind != Kind::kInt && kind != Kind::kDecimal) {
    return "a key figure must be int or decimal(p,s), so that sums are exact";
  }
  if (field.key_figure && field.selection) {
    return "selections apply to keys and characteristics, not to key figures";
  }
  if (!field.key_figure && (field.inversion || !field.unit.empty())) {
    return "inversion and unit need key_figure = true";
  }
  return {};
}

std::string WhyUnitIsWrong(const Field& field, const Schema& schema) {
  const std::optional<size_t> unit = schema.Find(field.unit);
  if (!unit) {
    return fmt::format("its unit {} is not a field", Quoted(field.unit));
  }
  if (schema[*unit].key_figure) {
    return fmt::format("its unit {} cannot be a key figure", field.unit);
  }
  if (schema[*unit].hidden && !field.hidden) {
    return fmt::format("its unit {} cannot be hidden unless it is hidden too",
                       field.unit);
  }
  return {};
}

std::string WhyFieldIsWrong(const Field& field, const Schema& schema) {
  if (const auto type = FieldType::Parse(field.type.ToString()); !type.ok()) {
    return std::string(MessageOf(type.status()));
  }
  if (!field.native_type.empty() &&
      !field.native_type.starts_with("postgresql:") &&
      !field.native_type.starts_with("mariadb:")) {
    return fmt::format(
        "its native_type {} must begin with \"postgresql:\" or \"mariadb:\"",
        Quoted(field.native_type));
  }
  std::string why = WhyFlagsConflict(field);
  return why.empty() && !field.unit.empty() ? WhyUnitIsWrong(field, schema)
                                            : why;
}

// A file's column must find one field, or the record mode.
std::string WhyTitlesClash(const std::vector<Field>& fields) {
  std::map<std::string, const Field*> owners;
  for (const std::string_view column : kModeColumns) {
    owners.emplace(column, nullptr);
  }
  for (const Field& field : fields) {
    std::vector<std::string> titles = field.aliases;
    titles.push_back(field.name);
    for (const std::string& title : titles) {
      if (title.empty()) {
        return fmt::format("field {} has an empty alias", field.name);
      }
      const Field* owner =
          owners.emplace(absl::AsciiStrToUpper(title), &field).first->second;
      if (owner != &field) {
        return fmt::format(
            "{} names both {} and field {}; letter case does not count",
            Quoted(title),
            owner == nullptr ? "the record mode" : "field " + owner->name,
            field.name);
      }
    }
  }
  return {};
}

std::string WhyFieldsAreWrong(const Schema& schema) {
  if (std::ranges::all_of(schema.fields(), &Field::hidden)) {
    return "it needs at least one field that is not hidden";
  }
  for (const Field& field : schema.fields()) {
    if (const absl::Status name = CheckFieldName(field.name); !name.ok()) {
      return std::string(MessageOf(name));
    }
    if (const std::string why = WhyFieldIsWrong(field, schema); !why.empty()) {
      return fmt::format("field {}: {}", field.name, why);
    }
  }
  return WhyTitlesClash(schema.fields());
}

std::string WhySettingsConflict(const DataSource& source,
                                const Process& process) {
  if (std::ranges::none_of(source.fields, &Field::key) &&
      (source.keep_state || process.Accepts(RecordMode::kAfter))) {
    return fmt::format(
        "{} needs a key; set key = true on the fields that identify a row",
        source.keep_state ? "state" : "process " + source.process);
  }
  if (source.awaits_setup && !source.keep_state) {
    return "awaits_setup needs keep_state = true";
  }
  if (source.awaits_setup && process.images == Process::Images::kAdditive) {
    return "an additive process cannot await a setup; push its history as "
           "additive images";
  }
  if (source.retention < absl::ZeroDuration() ||
      source.collect_every < absl::ZeroDuration()) {
    return "retention and collect_every cannot be negative";
  }
  if (source.collect_every != absl::ZeroDuration() &&
      source.update_mode != UpdateMode::kQueued) {
    return "collect_every needs update_mode = \"queued\"";
  }
  return source.max_delete_percent > 100 ? "max_delete cannot be over 100%"
                                         : "";
}

std::string UnknownProcess(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Process& process : Processes()) {
    names.push_back(process.name);
  }
  return fmt::format("{} is not a delta process; use one of {}", Quoted(name),
                     fmt::join(names, ", "));
}

absl::Status RefuseDefinition(Reason reason, const DataSource& source,
                              const std::string& why) {
  return why.empty() ? absl::OkStatus()
                     : Error(reason, fmt::format("DataSource {}: {}",
                                                 source.name, why));
}

}  // namespace

absl::StatusOr<DataSource> CheckDefinition(DataSource source) {
  constexpr Reason kReason = Reason::kInvalidDefinition;
  if (const absl::Status name = CheckSourceName(source.name); !name.ok()) {
    return Error(kReason, MessageOf(name));
  }
  const Process* process = FindProcess(absl::AsciiStrToUpper(source.process));
  if (process == nullptr) {
    return RefuseDefinition(kReason, source, UnknownProcess(source.process));
  }
  source.process = process->name;
  source.keep_state = source.keep_state || process->always_keeps_state;

  const Schema schema(source.fields);
  DQ_TRY(RefuseDefinition(kReason, source, WhyFieldsAreWrong(schema)));
  DQ_TRY(
      RefuseDefinition(kReason, source, WhySettingsConflict(source, *process)));
  for (Field& field : source.fields) {
    if (!field.unit.empty()) {
      field.unit = schema[*schema.Find(field.unit)].name;
    }
  }
  return source;
}

}  // namespace deltaq
