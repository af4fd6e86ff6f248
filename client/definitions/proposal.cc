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

// Whole amounts get room for cents, unless that would make text of them in
// SQLite.
FieldType TypeOfWholeAmounts(const ColumnGuess& guess) {
  const std::optional<FieldType> decimal = guess.DecimalType(2);
  const bool portable =
      decimal && decimal->scale == 2 && decimal->length <= kPortableDigits;
  return guess.type().kind == FieldKind::kInt && !portable
             ? guess.type()
             : decimal.value_or(FieldType{});
}

FieldType TypeOf(const SeenColumn& column, bool key) {
  const ColumnGuess& guess = column.guess;
  const FieldType guessed = guess.type();
  const bool money = !key && NamesMoney(column.title);
  if (column.declared) {
    return *column.declared;
  }
  if (guessed.kind == FieldKind::kFloat && (key || money)) {
    return {};
  }
  const bool whole = guessed.kind == FieldKind::kInt ||
                     (guessed.kind == FieldKind::kText && guess.all_numbers());
  return money && whole ? TypeOfWholeAmounts(guess) : guessed;
}

void WarnOfNumbersAsText(const Proposal& proposal, const SeenColumn& column,
                         const Field& field) {
  if (field.type.kind == FieldKind::kDecimal &&
      field.type.length > kPortableDigits && !field.key) {
    proposal.warn(fmt::format(
        "{} has over {} digits, so a SQLite target stores it as text, which "
        "does not compare as a number",
        field.name, kPortableDigits));
  }
  if (field.type.kind != FieldKind::kText || field.key || column.declared ||
      !column.native_type.empty()) {
    return;
  }
  const std::string& other = column.guess.first_non_number();
  if (column.guess.all_numbers()) {
    proposal.warn(fmt::format(
        "{} is proposed as text, which keeps every digit of its long numbers "
        "but does not compare as a number",
        field.name));
  } else if (!other.empty() && (column.guess.mostly_numbers() ||
                                (NamesMoney(column.title) &&
                                 std::ranges::any_of(other, text::IsDigit)))) {
    proposal.warn(fmt::format(
        "{} is proposed as text, because {} is not a number. If the column "
        "holds figures, correct or empty such cells",
        field.name, other));
  }
}

// Returns the title, or as much of it as a name may hold. A shortened name is
// numbered if it is among `taken`, and is added to them.
std::string FieldNameFor(const std::string& title, size_t number,
                         std::set<std::string>& taken) {
  if (const std::string_view trimmed = text::Trim(title);
      CheckFieldName(trimmed).ok()) {
    return std::string(trimmed);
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
  if (!CheckFieldName(name).ok()) {
    name = fmt::format("COLUMN_{}", number);
  }
  std::string distinct = name;
  for (size_t use = 2; !taken.insert(text::Fold(distinct)).second; ++use) {
    distinct = fmt::format("{}_{}", name, use);
  }
  return distinct;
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

bool NamesMoney(const std::string& title) {
  return TitleHas(title,
                  {"amount", "price", "cost", "revenue", "balance", "betrag",
                   "preis", "umsatz", "netwr", "dmbtr", "wrbtr"});
}

bool IsKeyFigure(const SeenColumn& column, const FieldType& type) {
  if (column.declared_key_figure) {
    return *column.declared_key_figure &&
           (type.kind == FieldKind::kInt || type.kind == FieldKind::kDecimal);
  }
  if (type.kind == FieldKind::kDecimal &&
      (type.scale > 0 || (column.declared && !column.declared_integer))) {
    return true;
  }
  return (type.kind == FieldKind::kInt || type.kind == FieldKind::kDecimal) &&
         (NamesMoney(column.title) ||
          TitleHas(column.title, {"quantity", "qty", "meng"}));
}

void Classify(SeenColumn& column, std::string_view text, bool is_number) {
  if (!text::IsModeTitle(column.title)) {
    column.guess.Classify(text, is_number);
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
  if (source.keep_state) {
    source.on_repeated_key = OnRepeatedKey::kRefuse;
  }
  std::set<std::string> taken;
  for (const SeenColumn& column : columns) {
    taken.insert(text::Fold(column.title));
  }
  std::string modes;
  std::vector<std::string> titles;
  for (const SeenColumn& column : columns) {
    modes += column.modes;
    if (column.title.empty() || text::IsModeTitle(column.title)) {
      continue;
    }
    titles.push_back(column.title);
    Field& field = source.fields.emplace_back();
    field.name = FieldNameFor(column.title, source.fields.size(), taken);
    if (field.name != text::Trim(column.title)) {
      field.aliases = {column.title};
    }
    field.key = keys.erase(text::Fold(column.title)) > 0;
    field.type = TypeOf(column, field.key);
    field.native_type = column.native_type;
    field.key_figure = !field.key && IsKeyFigure(column, field.type);
    WarnOfNumbersAsText(proposal, column, field);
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
