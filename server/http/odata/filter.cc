#include "server/http/odata/filter.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/spelling.h"
#include "model/text/strings.h"
#include "model/types/type_ranges.h"
#include "server/http/odata/conditions.h"
#include "server/http/odata/edm.h"

namespace deltaq::server::odata {
namespace {

// Clients that build a filter term by term nest it once for each.
constexpr int kMaxFilterDepth = 200;

constexpr std::array<std::pair<std::string_view, Range::Option>, 6>
    kComparisons = {{
        {"eq", Range::Option::kEq},
        {"ne", Range::Option::kNe},
        {"lt", Range::Option::kLt},
        {"le", Range::Option::kLe},
        {"gt", Range::Option::kGt},
        {"ge", Range::Option::kGe},
    }};

// Either part may be missing, as in 12.5M, 'text' and
// datetime'2026-03-01T00:00'.
struct Literal {
  std::string_view word;
  std::optional<std::string> quoted;
};

// Turns PT11H12M13.5S into 11:12:13.5, and leaves anything else as it is.
std::string ClockOfDuration(std::string_view duration) {
  std::string_view rest = duration;
  if (!text::Consume(rest, "PT")) {
    return std::string(duration);
  }
  std::vector<std::string> parts;
  for (const char unit : {'H', 'M', 'S'}) {
    const size_t end = rest.find(unit);
    const std::string_view number =
        end == std::string_view::npos ? "0" : rest.substr(0, end);
    rest.remove_prefix(end == std::string_view::npos ? 0 : end + 1);
    parts.push_back(
        (std::min(number.find('.'), number.size()) == 1 ? "0" : "") +
        std::string(number));
  }
  return rest.empty() ? fmt::format("{}", fmt::join(parts, ":"))
                      : std::string(duration);
}

// Returns the literal without what OData adds to mark its type.
std::string PlainTextOf(const Literal& literal, const FieldType& type) {
  if (!literal.quoted) {
    const bool has_suffix =
        literal.word.size() > 1 && type.kind != Kind::kBool &&
        std::string_view("MmLlDdFf").find(literal.word.back()) !=
            std::string_view::npos;
    return std::string(
        literal.word.substr(0, literal.word.size() - (has_suffix ? 1 : 0)));
  }
  const std::string& quoted = *literal.quoted;
  const size_t time = quoted.find('T');
  if (type.kind == Kind::kDate && time != std::string::npos &&
      quoted.find_first_not_of("0:.Z", time + 1) == std::string::npos) {
    return quoted.substr(0, time);
  }
  return type.kind == Kind::kTime ? ClockOfDuration(quoted) : quoted;
}

// Returns the canonical spelling, which is empty for null.
absl::StatusOr<std::string> BoundOf(const Literal& literal,
                                    const Field& field) {
  const bool is_null = !literal.quoted && literal.word == "null";
  if (field.type.kind == Kind::kText) {
    if (!literal.quoted) {
      return BadFilter(
          fmt::format("{} is text, so compare it with text in quotes; '' also "
                      "stands for null",
                      field.name));
    }
    return *literal.quoted;
  }
  std::string buffer;
  const std::string plain = is_null ? "" : PlainTextOf(literal, field.type);
  const absl::StatusOr<Value> value =
      text::Spelling::WithPoints().Read(field.type, plain, buffer);
  if (!value.ok()) {
    return BadFilter(
        fmt::format("{}: {}", field.name, MessageOf(value.status())));
  }
  return FormatValue(field.type, *value);
}

std::string PatternFor(std::string_view exact) {
  std::string pattern;
  for (const char c : exact) {
    pattern.append(c == '*' || c == '+' || c == '#' ? "#" : "").push_back(c);
  }
  return pattern;
}

// A recursive descent, in which each method reads one level of precedence.
class FilterParser {
 public:
  FilterParser(std::string_view filter, const Schema& schema)
      : rest_(filter), schema_(schema) {}

  absl::StatusOr<Conditions> ReadAll() {
    DQ_ASSIGN(Conditions conditions, ReadOr(0));
    return text::Trim(rest_).empty()
               ? absl::StatusOr<Conditions>(std::move(conditions))
               : Expected("and, or, or the end");
  }

 private:
  absl::StatusOr<Conditions> ReadOr(int depth) {
    DQ_ASSIGN(Conditions conditions, ReadAnd(depth));
    while (TakeWord("or")) {
      DQ_ASSIGN(const Conditions other, ReadAnd(depth));
      DQ_TRY(conditions.Or(other));
    }
    return conditions;
  }

  absl::StatusOr<Conditions> ReadAnd(int depth) {
    DQ_ASSIGN(Conditions conditions, ReadTerm(depth));
    while (TakeWord("and")) {
      DQ_ASSIGN(const Conditions other, ReadTerm(depth));
      DQ_TRY(conditions.And(other));
    }
    return conditions;
  }

  absl::StatusOr<Conditions> ReadTerm(int depth) {
    if (depth > kMaxFilterDepth) {
      return BadFilter(
          fmt::format("it nests deeper than {} levels", kMaxFilterDepth));
    }
    if (TakeWord("not")) {
      DQ_ASSIGN(Conditions conditions, ReadTerm(depth + 1));
      DQ_TRY(conditions.Negate());
      return conditions;
    }
    if (Take('(')) {
      DQ_ASSIGN(Conditions conditions, ReadOr(depth + 1));
      DQ_TRY(Expect(')'));
      return conditions;
    }
    const std::string_view word = ReadWord();
    if (word.empty()) {
      return Expected("a property");
    }
    return Take('(') ? ReadFunction(word) : ReadComparison(word);
  }

  absl::StatusOr<Conditions> ReadComparison(std::string_view property) {
    DQ_ASSIGN(const size_t field, FindProperty(property, schema_));
    for (const auto& [word, option] : kComparisons) {
      if (!TakeWord(word)) {
        continue;
      }
      DQ_ASSIGN(const Literal literal, ReadLiteral());
      DQ_ASSIGN(std::string bound, BoundOf(literal, schema_[field]));
      if (bound.empty() && word != "eq" && word != "ne") {
        return BadFilter("null and '' can only be compared with eq and ne");
      }
      return Conditions({.field = schema_[field].name,
                         .option = option,
                         .low = std::move(bound)});
    }
    return Expected("eq, ne, lt, le, gt or ge");
  }

  absl::StatusOr<Conditions> ReadFunction(std::string_view name) {
    if (name != "startswith" && name != "endswith" && name != "substringof") {
      return BadFilter(fmt::format(
          "{} is none of the functions startswith, endswith and substringof",
          text::Excerpt(name)));
    }
    DQ_ASSIGN(Literal property, ReadLiteral());
    DQ_TRY(Expect(','));
    DQ_ASSIGN(Literal part, ReadLiteral());
    DQ_TRY(Expect(')'));
    if (name == "substringof") {
      std::swap(property, part);
    }
    if (property.quoted || !part.quoted) {
      return BadFilter(
          fmt::format("{} takes a property and text in quotes", name));
    }
    DQ_ASSIGN(const size_t field, FindProperty(property.word, schema_));
    Conditions conditions({.field = schema_[field].name,
                           .option = Range::Option::kCp,
                           .low = (name == "startswith" ? "" : "*") +
                                  PatternFor(*part.quoted) +
                                  (name == "endswith" ? "" : "*")});
    if (TakeWord("eq") && !TakeWord("true")) {
      DQ_TRY(TakeWord("false") ? conditions.Negate()
                               : Expected("true or false"));
    }
    return conditions;
  }

  absl::StatusOr<Literal> ReadLiteral() {
    Literal literal = {ReadWord()};
    // A doubled quote stands for one.
    while (text::Consume(rest_, "'")) {
      const size_t end = rest_.find('\'');
      if (end == std::string_view::npos) {
        return BadFilter("a quote is not closed");
      }
      literal.quoted = (literal.quoted ? *literal.quoted + "'" : "") +
                       std::string(rest_.substr(0, end));
      rest_.remove_prefix(end + 1);
    }
    return literal.quoted || !literal.word.empty()
               ? absl::StatusOr<Literal>(literal)
               : Expected("a value");
  }

  std::string_view ReadWord() {
    rest_ = text::Trim(rest_);
    const std::string_view word =
        rest_.substr(0, rest_.find_first_of(" \t(),'"));
    rest_.remove_prefix(word.size());
    return word;
  }

  bool TakeWord(std::string_view word) {
    const std::string_view before = rest_;
    if (ReadWord() == word) {
      return true;
    }
    rest_ = before;
    return false;
  }

  bool Take(char c) {
    rest_ = text::Trim(rest_);
    return text::Consume(rest_, {&c, 1});
  }

  absl::Status Expect(char c) {
    return Take(c) ? absl::OkStatus() : Expected({&c, 1});
  }

  absl::Status Expected(std::string_view what) const {
    return BadFilter(
        fmt::format("{} is missing before {}", what,
                    rest_.empty() ? "its end" : text::Excerpt(rest_)));
  }

  std::string_view rest_;
  const Schema& schema_;
};

}  // namespace

absl::StatusOr<std::vector<Range>> ParseFilter(std::string_view filter,
                                               const Schema& schema) {
  if (text::Trim(filter).empty()) {
    return std::vector<Range>();
  }
  DQ_ASSIGN(const Conditions conditions,
            FilterParser(filter, schema).ReadAll());
  return conditions.ToRanges();
}

absl::StatusOr<size_t> FindProperty(std::string_view property,
                                    const Schema& schema) {
  const std::optional<size_t> field = schema.Find(Unescaped(property));
  if (!field || schema[*field].hidden) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("{} is no property that can be selected or filtered; "
                    "$metadata lists them",
                    text::Excerpt(property)));
  }
  return *field;
}

}  // namespace deltaq::server::odata
