#include "client/cli/verdicts.h"

#include "client/cli/table.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

using verify::Difference;
using verify::kSource;
using verify::kTarget;

constexpr uint64_t kListedDifferences = 100;

const char* DifferenceName(const Difference& difference) {
  return difference.kind == Difference::Kind::kMissing ? "missing"
         : difference.kind == Difference::Kind::kExtra ? "extra"
                                                       : "changed";
}

std::string DifferenceLine(const Difference& difference) {
  const auto shown = [](const std::optional<std::string>& value) {
    return value ? "'" + Abbreviated(*value) + "'" : "null";
  };
  std::vector<std::string> key;
  key.reserve(difference.key.size());
  for (const auto& [field, value] : difference.key) {
    key.push_back(field + "=" + value.value_or("null"));
  }
  std::string line =
      fmt::format("{:8}{}", DifferenceName(difference), fmt::join(key, ", "));
  for (const auto& [field, values] : difference.fields) {
    line += fmt::format("; {} is {}, not {}", field, shown(values[kTarget]),
                        shown(values[kSource]));
  }
  return Printable(line) + "\n";
}

Json DifferenceJson(const Difference& difference) {
  const auto field_json = [](const Difference::FieldValues& changed) {
    return Json::Object({{"field", changed.field},
                         {"source", changed.values[kSource]},
                         {"target", changed.values[kTarget]}});
  };
  const Json::Members key(difference.key.begin(), difference.key.end());
  return Json::Object({{"kind", DifferenceName(difference)},
                       {"key", Json::Object(key)},
                       {"fields", Json::Array(difference.fields, field_json)}});
}

}  // namespace

Flag DifferenceLimitFlag(std::string_view thing) {
  return {.name = "--limit",
          .value = "N",
          .help = fmt::format(
              "List this many differing keys of each {} (default {})", thing,
              kListedDifferences),
          .type = Flag::Type::kNumber};
}

size_t DifferenceLimit(const Invocation& call) {
  return call.Number("--limit").value_or(kListedDifferences);
}

std::string VerdictText(const std::string& title,
                        const verify::Verdict& verdict, Position position) {
  Table table({title, ">SOURCE", ">TARGET"});
  table.Add(
      {"rows", Grouped(verdict.rows[kSource]), Grouped(verdict.rows[kTarget])});
  for (const auto& [field, unit, totals] : verdict.totals) {
    table.Add(
        {unit ? field + " " + *unit : field, totals[kSource], totals[kTarget]});
  }
  std::string text = table.ToString();
  for (const Difference& difference : verdict.differences) {
    text += DifferenceLine(difference);
  }
  return text +
         fmt::format("{} at position {}{}\n",
                     verdict.differing_keys == 0
                         ? "equal"
                         : "differs in " + Count(verdict.differing_keys, "key"),
                     Number(position),
                     verdict.set_aside_rows == 0
                         ? ""
                         : fmt::format(", but for {} set aside",
                                       Count(verdict.set_aside_rows, "row")));
}

Json::Members VerdictMembers(const verify::Verdict& verdict) {
  const auto total_json = [](const verify::FigureTotal& total) {
    return Json::Object({{"field", total.field},
                         {"unit", total.unit},
                         {"source", total.totals[kSource]},
                         {"target", total.totals[kTarget]}});
  };
  return {{"rows", Json::Object({{"source", verdict.rows[kSource]},
                                 {"target", verdict.rows[kTarget]}})},
          {"totals", Json::Array(verdict.totals, total_json)},
          {"set_aside_rows", verdict.set_aside_rows},
          {"differing_keys", verdict.differing_keys},
          {"differences", Json::Array(verdict.differences, DifferenceJson)}};
}

}  // namespace deltaq::cli
