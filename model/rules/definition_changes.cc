#include "model/rules/definition_changes.h"

#include <algorithm>
#include <map>

#include "base/try.h"
#include "deltaq/errors.h"
#include "deltaq/process.h"
#include "fmt/format.h"
#include "model/batch/internals.h"
#include "model/types/type_ranges.h"

// Each Why... function returns the broken rule, or nothing.

namespace deltaq {
namespace {

absl::Status RefuseChange(const DataSource& source, std::string_view why) {
  return Error(Reason::kIncompatibleChange,
               fmt::format("DataSource {}: {}", source.name, why));
}

// The name of the field that is the unit now, as `from` had it.
std::string FormerUnit(const Field& field, const DataSource& from,
                       const DataSource& to, const FieldMatches& matches) {
  const auto unit = std::ranges::find(to.fields, field.unit, &Field::name);
  if (unit == to.fields.end()) {
    return {};
  }
  const std::optional<size_t> former = matches[unit - to.fields.begin()];
  return former ? from.fields[*former].name : "a new field";
}

std::string WhyTypeCannotChange(const Field& from, const Field& to) {
  const TypeChange change = ChangeOfType(from.type, to.type);
  if (change <= TypeChange::kWider ||
      (change != TypeChange::kLossy && !from.key)) {
    return {};
  }
  std::string why = fmt::format(
      "cannot change from {} to {}: {}", from.type.ToString(),
      to.type.ToString(),
      change == TypeChange::kLossy
          ? "the new type does not hold every value of the old one"
          : "it is a key, and the stored rows lie under its values");
  const uint32_t enough = from.type.length - from.type.scale + to.type.scale;
  if (!from.key && from.type.kind == Kind::kDecimal &&
      to.type.kind == Kind::kDecimal && to.type.scale > from.type.scale &&
      enough <= kMaxDecimalDigits) {
    why += fmt::format(", as decimal({},{}) would", enough, to.type.scale);
  }
  return why;
}

std::string WhyKeyCannotChange(const DataSource& from, const DataSource& to,
                               const FieldMatches& matches) {
  std::vector<std::string> old_names;
  std::vector<std::string> new_names;
  FieldMatches old_places;
  FieldMatches new_places;
  for (size_t i = 0; i < from.fields.size(); ++i) {
    if (from.fields[i].key) {
      old_names.push_back(from.fields[i].name);
      old_places.emplace_back(i);
    }
  }
  for (size_t i = 0; i < to.fields.size(); ++i) {
    if (to.fields[i].key) {
      new_names.push_back(to.fields[i].name);
      new_places.push_back(matches[i]);
    }
  }
  return old_places == new_places
             ? ""
             : fmt::format("the key cannot change from ({}) to ({})",
                           fmt::join(old_names, ", "),
                           fmt::join(new_names, ", "));
}

std::string WhySettingsCannotChange(const DataSource& from,
                                    const DataSource& to) {
  if (from.process != to.process) {
    return fmt::format("the process cannot change from {} to {}", from.process,
                       to.process);
  }
  if (from.keep_state && !to.keep_state) {
    return "keep_state cannot be turned off";
  }
  if (!from.keep_state && to.keep_state &&
      FindProcess(to.process)->images == Process::Images::kAdditive) {
    return "an additive process cannot gain state later, since no setup can "
           "fill it";
  }
  return {};
}

std::string WhyContentCannotStay(const DataSource& from, const DataSource& to,
                                 const FieldMatches& matches) {
  for (const std::string& why : {WhySettingsCannotChange(from, to),
                                 WhyKeyCannotChange(from, to, matches)}) {
    if (!why.empty()) {
      return why;
    }
  }
  for (size_t i = 0; i < to.fields.size(); ++i) {
    const std::optional<size_t> match = matches[i];
    if (!match) {
      continue;
    }
    const Field& before = from.fields[*match];
    const Field& after = to.fields[i];
    std::string why = WhyTypeCannotChange(before, after);
    if (before.key_figure != after.key_figure ||
        before.inversion != after.inversion ||
        before.unit != FormerUnit(after, from, to, matches)) {
      why =
          "cannot change its key_figure, inversion or unit, which queued "
          "records and targets rely on";
    }
    if (!why.empty()) {
      return fmt::format("field {} {}", after.name, why);
    }
  }
  return {};
}

void ConvertColumn(const Column& from, const FieldOrigin& origin, Column& to) {
  std::string buffer;
  for (size_t record = 0; record < from.size(); ++record) {
    const Value value = from.at(record);
    if (IsNull(value)) {
      // A misfit or an unchanged value reads as null, and must not become one.
      Internals::AddNulls(to, 1);
      Internals::marks(to).back() = Internals::marks(from)[record];
    } else if (WhyNotHeld(origin.types.front(), false, value).empty()) {
      Internals::Add(to, origin.Convert(value, buffer));
    } else {
      Internals::AddNulls(to, 1);
      Internals::marks(to).back() = Internals::Mark::kMisfit;
    }
  }
}

}  // namespace

absl::StatusOr<FieldMatches> MatchFields(const DataSource& from,
                                         const DataSource& to,
                                         std::span<const std::string> dropped) {
  std::map<std::string_view, size_t> unmatched;
  for (size_t i = 0; i < from.fields.size(); ++i) {
    unmatched.emplace(from.fields[i].name, i);
  }
  for (const std::string& name : dropped) {
    unmatched.erase(name);
  }
  const auto take = [&](std::string_view name) -> std::optional<size_t> {
    const auto node = unmatched.extract(name);
    return node ? std::optional(node.mapped()) : std::nullopt;
  };
  FieldMatches matches(to.fields.size());
  for (size_t i = 0; i < to.fields.size(); ++i) {
    const Field& field = to.fields[i];
    // A definition file keeps its `renamed_from` after the rename is done.
    const auto is_done = [&field](const Field& present) {
      return present.name == field.name &&
             present.renamed_from == field.renamed_from;
    };
    if (!field.renamed_from.empty() &&
        std::ranges::none_of(from.fields, is_done)) {
      matches[i] = take(field.renamed_from);
    }
  }
  for (size_t i = 0; i < to.fields.size(); ++i) {
    if (!matches[i]) {
      matches[i] = take(to.fields[i].name);
    }
  }
  if (unmatched.empty()) {
    return matches;
  }
  return RefuseChange(
      to, fmt::format("the new definition lacks field {0}. If it was renamed, "
                      "give the new field renamed_from = \"{0}\". To keep its "
                      "values from consumers, set hidden = true. To give them "
                      "up, name it as a field to drop",
                      unmatched.begin()->first));
}

absl::Status CheckChange(const DataSource& from, const DataSource& to,
                         std::span<const std::string> dropped) {
  DQ_ASSIGN(const FieldMatches matches, MatchFields(from, to, dropped));
  const std::string why = WhyContentCannotStay(from, to, matches);
  if (why.empty()) {
    return absl::OkStatus();
  }
  return RefuseChange(to, why +
                              ". To make this change, allow a refill, which "
                              "empties the DataSource, and push its content "
                              "again");
}

RecordBatch Conform(RecordBatch batch, const SchemaPtr& schema,
                    std::span<const FieldOrigin> origins) {
  const size_t records = batch.size();
  RecordBatch conformed(schema);
  Internals::modes(conformed) = std::move(Internals::modes(batch));
  for (size_t field = 0; field < schema->size(); ++field) {
    Column& column = Internals::columns(conformed)[field];
    const FieldOrigin& origin = origins[field];
    if (!origin.index) {
      Internals::AddNulls(column, records);
      continue;
    }
    Column& old_column = Internals::columns(batch)[*origin.index];
    // A decimal that grows past 18 digits takes another layout.
    if (origin.change() <= TypeChange::kWider &&
        Internals::layout(old_column) == Internals::layout(column)) {
      column = std::move(old_column);
    } else {
      ConvertColumn(old_column, origin, column);
    }
  }
  return conformed;
}

}  // namespace deltaq
