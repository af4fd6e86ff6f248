#include "tests/simulation/rows.h"

#include <algorithm>

#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {
namespace {

Filter MakeFilter(const std::vector<std::string>& ranges,
                  std::function<bool(const Row&)> passes) {
  Filter filter{{}, std::move(passes)};
  for (const std::string& range : ranges) {
    filter.ranges.push_back(server::FromText<v1::Range>(range));
  }
  return filter;
}

Filter CharacteristicIs(const std::string& value) {
  return MakeFilter({"field: 'C' low: '" + value + "'"}, [=](const Row& row) {
    return row.characteristic == value;
  });
}

}  // namespace

char RoleOf(const v1::Field& field) { return field.description().at(0); }

const v1::Field* FindField(const v1::DataSource& definition, char role) {
  const auto found = std::ranges::find(definition.fields(), role, RoleOf);
  return found == definition.fields().end() ? nullptr : &*found;
}

int PlacesOf(const std::string& type) {
  if (type.ends_with(",2)") || type == "text(30)") {
    return 2;
  }
  return type.ends_with(",1)") || type == "text(12)" ? 1 : 0;
}

std::optional<int64_t> Row::Number(char role) const {
  if (role == 'K' || role == 'Q') {
    return role == 'K' ? key : figure;
  }
  const auto found = extras.find(role);
  return found == extras.end() ? std::nullopt : std::optional(found->second);
}

std::string Row::Text(const v1::Field& field) const {
  if (RoleOf(field) == 'C') {
    return characteristic;
  }
  const std::optional<int64_t> number = Number(RoleOf(field));
  if (!number) {
    return "";
  }
  const int places = PlacesOf(field.type());
  return std::to_string(*number) +
         (places == 0 ? "" : "." + std::string(places, '0'));
}

std::optional<Row> FindRow(const Table& table, int64_t key) {
  const auto found = table.find(key);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

void FillIn(const Omitted& omitted, const Row& from, Row& row) {
  for (const char role : omitted.roles) {
    if (role == 'C') {
      row.characteristic = from.characteristic;
    } else if (role == 'Q') {
      row.figure = from.figure;
    } else if (from.extras.contains(role)) {
      row.extras[role] = from.extras.at(role);
    } else {
      row.extras.erase(role);
    }
  }
}

void PutRow(Table& table, int64_t key, const std::optional<Row>& row) {
  if (row) {
    table[key] = *row;
  } else {
    table.erase(key);
  }
}

bool Filter::Uses(char role) const {
  return std::ranges::any_of(
      ranges, [&](const v1::Range& range) { return range.field()[0] == role; });
}

google::protobuf::RepeatedPtrField<v1::Range> Filter::ToWire(
    const v1::DataSource& definition) const {
  google::protobuf::RepeatedPtrField<v1::Range> named(ranges.begin(),
                                                      ranges.end());
  for (v1::Range& range : named) {
    range.set_field(FindField(definition, range.field()[0])->name());
  }
  return named;
}

const std::vector<Filter>& Filters() {
  static const std::vector<Filter> kFilters = {
      MakeFilter({}, [](const Row&) { return true; }),
      MakeFilter({"field: 'K' option: OPTION_BT low: '1' high: '3'"},
                 [](const Row& row) { return row.key >= 1 && row.key <= 3; }),
      MakeFilter({"field: 'K' sign: SIGN_EXCLUDE option: OPTION_LE low: '1'"},
                 [](const Row& row) { return row.key > 1; }),
      MakeFilter({"field: 'C' low: 'ab'", "field: 'C' low: 'c'"},
                 [](const Row& row) { return row.characteristic != "aa"; }),
      MakeFilter({"field: 'C' option: OPTION_CP low: 'a*'",
                  "field: 'C' sign: SIGN_EXCLUDE low: 'ab'",
                  "field: 'K' option: OPTION_NE low: '2'"},
                 [](const Row& row) {
                   return row.characteristic == "aa" && row.key != 2;
                 }),
  };
  return kFilters;
}

const std::vector<std::vector<Filter>>& Partitions() {
  static const std::vector<std::vector<Filter>> kPartitions = {
      {Filters()[0]},
      {CharacteristicIs("aa"), CharacteristicIs("ab"), CharacteristicIs("c")},
      {CharacteristicIs("aa"), Filters()[3]},
      {MakeFilter({"field: 'C' option: OPTION_CP low: 'a*'"},
                  [](const Row& row) { return row.characteristic != "c"; }),
       CharacteristicIs("c")},
      {MakeFilter({"field: 'K' option: OPTION_LT low: '2'"},
                  [](const Row& row) { return row.key < 2; }),
       Filters()[2]},
  };
  return kPartitions;
}

const std::vector<ProcessRules>& AllProcesses() {
  constexpr v1::ImageForm kFull = v1::IMAGE_FORM_FULL;
  constexpr v1::ImageForm kAfter = v1::IMAGE_FORM_AFTER;
  constexpr v1::ImageForm kAdditive = v1::IMAGE_FORM_ADDITIVE;
  static const std::vector<ProcessRules> kProcesses = {
      {"ABR", "NX RUVW", kFull}, {"ABR1", "NX RUVW", kFull},
      {"ODS", "NX R", kFull},    {"NEWD", "N", kFull},
      {"NEWE", "N", kFull},      {"AIM", " ", kAfter},
      {"AIE", " ", kAfter},      {"FIL0", " ", kAfter},
      {"AIMD", " D", kAfter},    {"AIED", " D", kAfter},
      {"A", " D", kAfter, true}, {"FULL", "", kAfter, true},
      {"ADD", "A", kAdditive},   {"ADDD", "A", kAdditive},
      {"CUBE", "A", kAdditive},  {"FIL1", "A", kAdditive},
  };
  return kProcesses;
}

const ProcessRules& ProcessOf(const v1::DataSource& definition) {
  return *std::ranges::find(AllProcesses(), definition.process(),
                            &ProcessRules::name);
}

}  // namespace deltaq::simulation
