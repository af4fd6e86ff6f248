#include "client/cli/per_source.h"

#include <algorithm>

#include "client/cli/terminal.h"
#include "fmt/format.h"
#include "model/rules/selection.h"

namespace deltaq::cli {
namespace {

absl::Status NotAmong(std::string_view flag, std::string_view name,
                      const std::vector<std::string>& sources) {
  return UsageError(fmt::format("{} names {}, which is not among {}", flag,
                                name, fmt::join(sources, ", ")));
}

// To whoever knows SQL, F>=A with F<=B reads as the rows between.
void NoteOpenRanges(const std::vector<Range>& ranges) {
  using enum Range::Option;
  for (const Range& from : ranges) {
    for (const Range& to : ranges) {
      if (from.field == to.field &&
          (from.option == kGe || from.option == kGt) &&
          (to.option == kLe || to.option == kLt)) {
        Say(
            fmt::format("deltaq: a row needs to match only one --where on {0}; "
                        "for the rows between, write {0}={1}..{2}",
                        from.field, from.low, to.low));
      }
    }
  }
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ValuesBySource(
    const Invocation& call, const std::string& flag,
    const std::vector<std::string>& sources) {
  std::map<std::string, std::string> values;
  std::optional<std::string> for_all;
  for (const std::string& text : call.Texts(flag)) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) {
      if (std::exchange(for_all, text)) {
        return UsageError(flag + " is given twice");
      }
      continue;
    }
    const std::string source = text.substr(0, equals);
    if (std::ranges::find(sources, source) == sources.end()) {
      return NotAmong(flag, source, sources);
    }
    if (!values.emplace(source, text.substr(equals + 1)).second) {
      return UsageError(fmt::format("{} is given twice for {}", flag, source));
    }
  }
  for (const std::string& source : sources) {
    if (for_all) {
      values.emplace(source, *for_all);
    }
  }
  return values;
}

absl::StatusOr<std::map<std::string, std::vector<std::string>>> FieldsBySource(
    const Invocation& call, const std::string& flag,
    const std::vector<std::string>& sources) {
  std::map<std::string, std::vector<std::string>> fields;
  for (const std::string& text : call.Texts(flag)) {
    const size_t dot = text.find('.');
    if (dot == std::string::npos) {
      for (const std::string& source : sources) {
        fields[source].push_back(text);
      }
      continue;
    }
    const std::string source = text.substr(0, dot);
    if (std::ranges::find(sources, source) == sources.end()) {
      return NotAmong(flag, source, sources);
    }
    fields[source].push_back(text.substr(dot + 1));
  }
  return fields;
}

Flag WhereFlag(std::string help) {
  return {.name = "--where",
          .value = "EXPR",
          .help = std::move(help) +
                  ": F=V, F!=V, F>=V, F=LOW..HIGH, F~PATTERN. Repeatable",
          .repeated = true};
}

absl::StatusOr<std::map<std::string, std::vector<Range>>> SelectionsBySource(
    const Invocation& call, const std::vector<std::string>& sources) {
  std::map<std::string, std::vector<Range>> selections;
  for (const std::string& source : sources) {
    selections[source];
  }
  for (const std::string& expression : call.Texts("--where")) {
    absl::StatusOr<Range> range = ParseRange(expression);
    if (!range.ok()) {
      return UsageError(fmt::format("--where: {}", MessageOf(range.status())));
    }
    // Neither kind of name can hold a dot.
    const size_t dot = range->field.find('.');
    if (dot == std::string::npos) {
      for (auto& [source, ranges] : selections) {
        ranges.push_back(*range);
      }
      continue;
    }
    const std::string source = range->field.substr(0, dot);
    if (!selections.contains(source)) {
      return NotAmong("--where", source, sources);
    }
    range->field.erase(0, dot + 1);
    selections[source].push_back(*std::move(range));
  }
  for (const auto& [source, ranges] : selections) {
    NoteOpenRanges(ranges);
  }
  return selections;
}

}  // namespace deltaq::cli
