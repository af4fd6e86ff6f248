#include "client/definitions/proposal.h"

#include <algorithm>
#include <set>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/text/column_map.h"
#include "model/text/strings.h"

namespace deltaq::definitions {
namespace {

using FieldKind = FieldType::Kind;

bool TitleHas(const std::string& title,
              std::initializer_list<std::string_view> words) {
  const std::string folded = text::Fold(title);
  return std::ranges::any_of(words, [&](std::string_view word) {
    return folded.find(word) != std::string::npos;
  });
}

bool NamesMoney(const std::string& title) {
  return TitleHas(title,
                  {"amount", "price", "cost", "revenue", "balance", "betrag",
                   "preis", "umsatz", "netwr", "dmbtr", "wrbtr"});
}

FieldType TypeOf(const SeenColumn& column, bool key) {
  constexpr FieldType kMoney{FieldKind::kDecimal, 15, 2};
  const FieldType guessed = column.guess.type();
  const bool money = !key && NamesMoney(column.title);
  if (column.declared && column.declared->kind != FieldKind::kFloat) {
    return *column.declared;
  }
  if (guessed.kind == FieldKind::kFloat && (key || money)) {
    return {};
  }
  if (!column.declared) {
    return money && guessed.kind == FieldKind::kInt
               ? FieldType{FieldKind::kDecimal, 20, 2}
               : guessed;
  }
  // Money is often kept in floats. Only many places show a measurement.
  if (guessed.kind == FieldKind::kDecimal) {
    return guessed.scale > 9 && !money && !key ? *column.declared : guessed;
  }
  return guessed.kind == FieldKind::kFloat ? guessed
         : guessed.kind == FieldKind::kInt
             ? FieldType{FieldKind::kDecimal, 20, 2}
             : kMoney;
}

// The title, or as much of it as a name may hold.
std::string FieldNameFor(const std::string& title, size_t number) {
  if (CheckFieldName(title).ok()) {
    return title;
  }
  std::string name;
  for (const char c : title.substr(0, 56)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) {
      name += c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  name.erase(name.find_last_not_of('_') + 1);
  return CheckFieldName(name).ok() ? name : fmt::format("COLUMN_{}", number);
}

std::string ProcessFor(std::string_view modes, bool keyed) {
  if (modes.find_first_of("XRUVW") != std::string_view::npos ||
      (modes.find('N') != std::string_view::npos && modes.size() > 1)) {
    return "ABR";
  }
  if (modes.find('A') != std::string_view::npos) {
    return "ADDD";
  }
  return keyed && modes != "N" ? "AIMD" : "NEWD";
}

}  // namespace

void Classify(SeenColumn& column, std::string_view text) {
  if (!text::IsModeTitle(column.title)) {
    column.guess.Classify(text);
  } else if (const auto mode = text::ReadMode(text);
             mode.ok() &&
             column.modes.find(static_cast<char>(*mode)) == std::string::npos) {
    column.modes += static_cast<char>(*mode);
  }
}

absl::StatusOr<DataSource> Propose(const Proposal& proposal,
                                   const std::vector<SeenColumn>& columns,
                                   const files::FileSettings& settings) {
  DataSource source{.name = proposal.name, .file = settings};
  std::set<std::string> keys;
  std::ranges::transform(proposal.key, std::inserter(keys, keys.end()),
                         text::Fold);
  source.keep_state = !keys.empty();
  std::string modes;
  std::vector<std::string> titles;
  for (const SeenColumn& column : columns) {
    modes += column.modes;
    if (column.title.empty() || text::IsModeTitle(column.title)) {
      continue;
    }
    titles.push_back(column.title);
    Field& field = source.fields.emplace_back();
    field.name = FieldNameFor(column.title, source.fields.size());
    if (field.name != column.title) {
      field.aliases = {column.title};
    }
    field.key = keys.erase(text::Fold(column.title)) > 0;
    field.type = TypeOf(column, field.key);
    field.key_figure =
        !field.key && (field.type.kind == FieldKind::kDecimal ||
                       (field.type.kind == FieldKind::kInt &&
                        (NamesMoney(column.title) ||
                         TitleHas(column.title, {"quantity", "qty", "meng"}))));
  }
  if (!keys.empty()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("--key names {}, but the columns are {}",
                    *std::ranges::find(proposal.key, *keys.begin(), text::Fold),
                    fmt::join(titles, ", ")));
  }
  source.process = proposal.process.empty()
                       ? ProcessFor(modes, source.keep_state)
                       : proposal.process;
  return CheckDefinition(std::move(source));
}

}  // namespace deltaq::definitions
