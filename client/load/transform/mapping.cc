#include "client/load/transform/mapping.h"

#include <xxhash.h>

#include <algorithm>
#include <set>

#include "base/try.h"
#include "base/utf8.h"
#include "client/load/transform/sql_text.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/rules/stamps.h"
#include "model/types/arithmetic.h"
#include "model/wire/wire.h"

namespace deltaq::load {
namespace {

class MappingMaker {
 public:
  MappingMaker(Mapping& mapping,
               const Mapping::FindLookupTable& find_lookup_table)
      : mapping_(mapping),
        rules_(*mapping.rules),
        view_(mapping.source_view),
        source_(*mapping.source_schema),
        find_lookup_table_(find_lookup_table) {}

  absl::Status Make() {
    for (const ColumnRule& rule : rules_.columns) {
      DQ_TRY(rule.field.empty() ? AddComputed(rule) : AddRenamed(rule));
    }
    for (size_t field = 0; field < source_.size(); ++field) {
      // A pipeline gives such a key to a table that has none.
      const bool is_our_key =
          source_[field].key && source_[field].name.starts_with("deltaq_");
      if (rules_.columns.empty() || is_our_key) {
        Add(source_[field], IdOfField(field), {.field = field});
      }
    }
    DQ_TRY(CheckKey());
    DQ_TRY(CheckKind());
    PointUnitsToColumns();
    DQ_TRY(AddOwnColumns());
    FindUsedFields();
    MakeView();
    mapping_.variant = rules_.empty() ? "" : Variant();
    return absl::OkStatus();
  }

 private:
  uint32_t IdOfField(size_t field) const {
    const int index = static_cast<int>(field);
    return index < view_.field_ids_size() ? view_.field_ids(index) : 0;
  }

  std::optional<size_t> ColumnOf(size_t field) const {
    const auto found = std::ranges::find(mapping_.columns, std::optional(field),
                                         &Mapping::Column::field);
    return found == mapping_.columns.end()
               ? std::nullopt
               : std::optional<size_t>(found - mapping_.columns.begin());
  }

  void Add(Field field, uint32_t id, Mapping::Column column) {
    fields_.push_back(std::move(field));
    ids_.push_back(id);
    mapping_.columns.push_back(std::move(column));
  }

  absl::StatusOr<size_t> FindField(const ColumnRule& rule,
                                   const std::string& name,
                                   std::string_view advice) const {
    const std::optional<size_t> field = source_.Find(name);
    if (!field) {
      return rule.place.Problem(
          fmt::format("the subscription has no field {} of {}. {}",
                      utf8::Excerpt(name), view_.source(), advice));
    }
    return *field;
  }

  absl::Status AddRenamed(const ColumnRule& rule) {
    DQ_ASSIGN(
        const size_t index,
        FindField(
            rule, rule.field,
            CheckFieldName(rule.field).ok()
                ? "Mend the rule if the field was renamed, hidden or dropped"
                : R"(A formula is written { sql = "...", type = "..." })"));
    Field field = source_[index];
    const bool is_copy = ColumnOf(index).has_value();
    field.name = rule.name;
    field.key = field.key && !is_copy;
    field.renamed_from.clear();
    Add(std::move(field), is_copy ? IdOfColumn(rule.name) : IdOfField(index),
        {.field = index, .rule = &rule});
    return absl::OkStatus();
  }

  absl::Status AddComputed(const ColumnRule& rule) {
    Mapping::Column column{.rule = &rule};
    std::optional<FieldType> type = rule.type;
    if (rule.lookup) {
      DQ_ASSIGN(column.looks_up, find_lookup_table_(rule));
      DQ_ASSIGN(const FieldType taken,
                CheckLookup(rule, *column.looks_up.schema));
      type = type.value_or(taken);
    }
    if (rule.key_figure && type->kind != FieldType::Kind::kInt &&
        type->kind != FieldType::Kind::kDecimal) {
      return rule.place.Problem("a key figure is an int or a decimal");
    }
    Add({.name = rule.name, .type = *type, .key_figure = rule.key_figure},
        IdOfColumn(rule.name), std::move(column));
    return absl::OkStatus();
  }

  // Returns the type of the column that the lookup takes.
  absl::StatusOr<FieldType> CheckLookup(const ColumnRule& rule,
                                        const Schema& table) {
    const Lookup& lookup = *rule.lookup;
    constexpr std::string_view kAdvice =
        R"(A lookup has on = { its_column = "field" } and take = "its_column")";
    const auto find_column =
        [&](const std::string& name) -> absl::StatusOr<FieldType> {
      const std::optional<size_t> found = table.Find(name);
      if (!found) {
        return rule.place.Problem(fmt::format("{} has no column {}. {}",
                                              lookup.table, utf8::Excerpt(name),
                                              kAdvice));
      }
      return table[*found].type;
    };
    for (const auto& [column, field] : lookup.on) {
      DQ_TRY(find_column(column).status());
      DQ_ASSIGN(const size_t index, FindField(rule, field, kAdvice));
      inputs_.insert(index);
    }
    return find_column(lookup.take);
  }

  absl::Status CheckKey() const {
    for (const size_t key : source_.keys()) {
      if (HasKey(mapping_.kind) && !ColumnOf(key)) {
        return RulePlace{rules_.place.table, "columns"}.Problem(fmt::format(
            R"(a {0} needs each key field as it is. Add a line such as {1} = "{1}")",
            KindName(mapping_.kind), source_[key].name));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckKind() const {
    const TargetKind kind = mapping_.kind;
    if (rules_.marks_deleted && kind != TargetKind::kDso) {
      return rules_.place.Problem(
          fmt::format("only a dso marks deleted rows, and {} loads as {}",
                      view_.source(), KindName(kind)));
    }
    if (view_.images() == v1::IMAGE_FORM_ADDITIVE &&
        (mapping_.computes() || rules_.sets_aside)) {
      return rules_.place.Problem(fmt::format(
          "{} comes as additive images, which hold differences and not rows, "
          "so its fields can only be renamed. Subscribe with --images full",
          view_.source()));
    }
    if (kind != TargetKind::kCube && kind != TargetKind::kDsoSum) {
      return absl::OkStatus();
    }
    const auto would_drift = [&](const RulePlace& place,
                                 std::string_view what) {
      return place.Problem(fmt::format(
          "{0} may give another result when the row is changed later, so the "
          "sums of a {1} would drift. Use a view over the {1}, or load as dso",
          what, KindName(kind)));
    };
    for (const ColumnRule& rule : rules_.columns) {
      if (rule.lookup) {
        return would_drift(rule.place, "a lookup");
      }
    }
    for (const Expression& expression : mapping_.Expressions()) {
      if (const auto word = FindUnsteadyWord(expression.sql, source_)) {
        return would_drift(expression.place, *word);
      }
    }
    return absl::OkStatus();
  }

  void PointUnitsToColumns() {
    for (Field& field : fields_) {
      const std::optional<size_t> unit = source_.Find(field.unit);
      const std::optional<size_t> column =
          unit ? ColumnOf(*unit) : std::nullopt;
      field.unit = column ? fields_[*column].name : "";
    }
  }

  absl::Status AddOwnColumns() {
    const auto add = [this](std::string_view name, FieldType type,
                            bool key = false) {
      fields_.push_back({.name = std::string(name), .type = type, .key = key});
      ids_.push_back(IdOfColumn(name));
    };
    constexpr FieldType kInteger{FieldType::Kind::kInt};
    constexpr FieldType kTime{.kind = FieldType::Kind::kTimestamp,
                              .precision = 6};
    const bool is_history = mapping_.kind == TargetKind::kHistory;
    if (rules_.marks_deleted) {
      add(kDeletedColumn, {FieldType::Kind::kBool});
    }
    if (rules_.keeps_position || is_history) {
      add(kPositionField, kInteger);
    }
    if (is_history) {
      add(kValidFromColumn, kTime);
      add(kValidToColumn, kTime);
      add(kClosingRequestColumn, kInteger, /*key=*/true);
      add(kClosingRecordColumn, kInteger, /*key=*/true);
    }
    std::set<std::string> names;
    for (const Field& field : fields_) {
      if (!names.insert(utf8::ToLower(field.name)).second) {
        return rules_.place.Problem(
            fmt::format("the table of {} would have two columns {}; rename one "
                        "or leave it out",
                        view_.source(), field.name));
      }
    }
    return absl::OkStatus();
  }

  void FindUsedFields() {
    const std::vector<Expression> expressions = mapping_.Expressions();
    for (size_t field = 0; field < source_.size(); ++field) {
      const auto mentions_it = [&](const Expression& expression) {
        return Mentions(expression.sql, source_[field].name);
      };
      const bool is_input = inputs_.contains(field) ||
                            std::ranges::any_of(expressions, mentions_it);
      if (is_input) {
        mapping_.inputs.push_back(field);
      }
      if (is_input || rules_.columns.empty() || ColumnOf(field)) {
        mapping_.used_fields.push_back(field);
      }
    }
  }

  void MakeView() {
    v1::SourceView& view = mapping_.table_view;
    view = view_;
    view.clear_fields();
    for (const Field& field : fields_) {
      *view.add_fields() = ToWire(field);
    }
    view.mutable_field_ids()->Assign(ids_.begin(), ids_.end());
    view.set_whole_key(view_.whole_key() &&
                       std::ranges::all_of(source_.keys(), [this](size_t key) {
                         return ColumnOf(key).has_value();
                       }));
    if (view.has_change() && !rules_.columns.empty()) {
      view.mutable_change()->Clear();
      view.mutable_change()->set_replaces_rows(view_.change().replaces_rows());
    }
    mapping_.table_schema = std::make_shared<const Schema>(fields_);
  }

  // Targets store it, so what goes into it is a permanent format.
  std::string Variant() const {
    std::string all;
    const auto add = [&all](const auto&... parts) {
      ((all += fmt::format("{}{}", parts, '\0')), ...);
    };
    add(rules_.where ? rules_.where->sql : "", rules_.sets_aside,
        rules_.marks_deleted, rules_.keeps_position);
    for (const Expression& check : rules_.checks) {
      add("check", check.sql);
    }
    for (const ColumnRule& rule : rules_.columns) {
      const Lookup lookup = rule.lookup.value_or(Lookup());
      add("column", rule.name, rule.sql, rule.type ? rule.type->ToString() : "",
          rule.key_figure, lookup.table, lookup.take, lookup.required);
      for (const auto& [column, field] : lookup.on) {
        add(column, field);
      }
      if (!rule.field.empty()) {
        add(IdOfField(*source_.Find(rule.field)));
      }
    }
    for (size_t i = 0; i < mapping_.columns.size(); ++i) {
      if (mapping_.columns[i].looks_up.schema) {
        add("lookup", static_cast<int>(fields_[i].type.kind),
            fields_[i].type.scale);
      }
    }
    // The same formula divides otherwise once an int has become a decimal.
    for (const size_t input : mapping_.inputs) {
      const Field& field = source_[input];
      add("input", IdOfField(input), field.name,
          static_cast<int>(field.type.kind), field.type.scale);
    }
    return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size()));
  }

  Mapping& mapping_;
  const Rules& rules_;
  const v1::SourceView& view_;
  const Schema& source_;
  const Mapping::FindLookupTable& find_lookup_table_;

  std::vector<Field> fields_;
  std::vector<uint32_t> ids_;
  // The fields that lookups compare.
  std::set<size_t> inputs_;
};

}  // namespace

absl::StatusOr<Mapping> Mapping::Make(
    const Rules& rules, const v1::SourceView& view, TargetKind kind,
    const FindLookupTable& find_lookup_table) {
  Mapping mapping{.rules = &rules, .kind = kind, .source_view = view};
  DQ_ASSIGN(mapping.source_schema, SchemaOf(view));
  DQ_TRY(MappingMaker(mapping, find_lookup_table).Make());
  return mapping;
}

std::vector<Expression> Mapping::Expressions() const {
  std::vector<Expression> expressions = rules->checks;
  if (rules->where) {
    expressions.push_back(*rules->where);
  }
  for (const ColumnRule& rule : rules->columns) {
    if (!rule.sql.empty()) {
      expressions.push_back({rule.sql, rule.place});
    }
  }
  return expressions;
}

bool Mapping::computes() const {
  return rules->where || !rules->checks.empty() ||
         std::ranges::any_of(rules->columns, [](const ColumnRule& rule) {
           return rule.field.empty();
         });
}

std::optional<size_t> Mapping::Own(std::string_view column) const {
  for (size_t i = columns.size(); i < table_schema->size(); ++i) {
    if ((*table_schema)[i].name == column) {
      return i;
    }
  }
  return std::nullopt;
}

bool Mapping::IsOutdatedByChange() const {
  const v1::ViewChange& change = source_view.change();
  return !change.replaces_rows() &&
         std::ranges::any_of(
             rules->columns.empty() ? inputs : used_fields, [&](size_t field) {
               return std::ranges::count(change.cleared_fields(),
                                         (*source_schema)[field].name) != 0;
             });
}

Value TrueValue(const RecordBatch& records, size_t record, size_t field) {
  const Value value = records.value(record, field);
  return IsNegated(records.mode(record)) && records.schema()[field].key_figure
             ? Negate(value)
             : value;
}

uint32_t IdOfColumn(std::string_view name) {
  constexpr uint32_t kFirstId = uint32_t{1} << 30;
  return kFirstId + XXH32(name.data(), name.size(), 0) % kFirstId;
}

}  // namespace deltaq::load
