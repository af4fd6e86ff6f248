#include "model/rules/selection.h"

#include <array>
#include <random>

#include "tests/model/tables.h"

namespace deltaq {
namespace {

// The values of field F that pass, or the error.
std::string Passing(const std::string& type, const std::vector<Range>& ranges,
                    const std::vector<std::string>& values) {
  const SchemaPtr schema = SchemaFrom("F " + type);
  const auto selection = Selection::Compile(*schema, ranges);
  if (!selection.ok()) {
    return Outcome(selection);
  }
  std::string passing;
  for (const std::string& value : values) {
    if (selection->Matches(BatchOf(schema, "N|" + value), 0)) {
      passing += "<" + value + ">";
    }
  }
  return passing;
}

TEST(Selection, EachOptionComparesByValueAndKnowsNull) {
  using enum Range::Option;
  struct Case {
    Range::Option option;
    std::string low;
    std::string high;
    std::string_view included;
    std::string_view excluded;
  };
  // clang-format off
  const std::vector<Case> cases = {
      {kEq, "9",  "",   "<9>",           "<~><-1><10>"},
      {kNe, "9",  "",   "<~><-1><10>",   "<9>"},
      {kEq, "",   "",   "<~>",           "<-1><9><10>"},
      {kNe, "",   "",   "<-1><9><10>",   "<~>"},
      {kLt, "9",  "",   "<-1>",          "<~><9><10>"},
      {kLe, "9",  "",   "<-1><9>",       "<~><10>"},
      {kGt, "9",  "",   "<10>",          "<~><-1><9>"},
      {kGe, "9",  "",   "<9><10>",       "<~><-1>"},
      {kBt, "9",  "10", "<9><10>",       "<~><-1>"},
      {kNb, "9",  "10", "<~><-1>",       "<9><10>"},
      {kCp, "*1*", "",  "<-1><10>",      "<~><9>"},
      {kNp, "*",  "",   "<~>",           "<-1><9><10>"},
  };
  // clang-format on
  const std::vector<std::string> values = {"~", "-1", "9", "10"};
  for (const Case& each : cases) {
    Range range{"f", Range::Sign::kInclude, each.option, each.low, each.high};
    EXPECT_EQ(Passing("int", {range}, values), each.included);
    range.sign = Range::Sign::kExclude;
    EXPECT_EQ(Passing("int", {range}, values), each.excluded);
  }
}

TEST(Selection, IsTheIncludedRowsMinusTheExcludedOnes) {
  const std::vector<std::string> values = {"1", "2", "3", "4", "5"};
  EXPECT_EQ(Passing("numc(4)", RangesOf("F=1..3 F=5 F!=2"), values),
            "<1><3><5>");
  EXPECT_EQ(Passing("numc(4)", RangesOf("F!=1 F!=3..4"), values), "<2><5>");
  EXPECT_EQ(Passing("text", RangesOf("F="), {"~", "", "a"}), "<~><>");
}

TEST(Selection, FieldsAndNarrowingsMustAllHold) {
  const SchemaPtr schema = SchemaFrom("A int; B date");
  Selection selection =
      Selection::Compile(*schema, RangesOf("A=1 A=2 B~2026-03*")).value();
  selection.Narrow(Selection::Compile(*schema, RangesOf("A>=2")).value());
  const RecordBatch batch = BatchOf(
      schema, "N|2|2026-03-01 N|1|2026-03-01 N|3|2026-03-01 N|2|2026-04-01");
  for (size_t record = 0; record < batch.size(); ++record) {
    const std::vector<Value> row = {batch.value(record, 0),
                                    batch.value(record, 1)};
    EXPECT_EQ(selection.Matches(batch, record), record == 0);
    EXPECT_EQ(selection.Matches(row), record == 0);
  }
}

TEST(Selection, PatternsWorkOnCharacters) {
  const std::vector<std::string> values = {"",   "ab",  "Ab",  "aäb",
                                           "a*", "a#+", "abab"};
  EXPECT_EQ(Passing("text", RangesOf("F~a+b"), values), "<aäb>");
  EXPECT_EQ(Passing("text", RangesOf("F~a*b"), values), "<ab><aäb><abab>");
  EXPECT_EQ(Passing("text", RangesOf("F~*+++"), values), "<aäb><a#+><abab>");
  EXPECT_EQ(Passing("text", RangesOf("F~a#* F~a###+"), values), "<a*><a#+>");
  EXPECT_EQ(Passing("text", RangesOf("F!~+*"), values), "<>");
}

TEST(Selection, APatternOfManyStarsEnds) {
  std::string pattern = "F~";
  for (int i = 0; i < 100; ++i) {
    pattern += "*a";
  }
  EXPECT_EQ(Passing("text", RangesOf(pattern + "b"), {std::string(2000, 'a')}),
            "");
}

TEST(Selection, RefusesWhatCouldNeverBeMeant) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"G=1", "no field \"G\""},
      {"F=x", "selection on F: \"x\" is not a valid int"},
      {"F=2..1", "lies above"},
      {"F=1..", "lacks a value"},
      {"F<", "lacks a value"},
      {"F~1#", "ends in the escape"},
      {"F~" + std::string(256, '*'), "LIMIT_EXCEEDED"}};
  for (const auto& [expression, problem] : cases) {
    EXPECT_THAT(Passing("int", RangesOf(expression), {}), HasSubstr(problem));
  }
}

TEST(ParseRange, SplitsAtTheFirstOperator) {
  EXPECT_TRUE(
      ParseRange("/BIC/F >= a=b").value() ==
      (Range{"/BIC/F", Range::Sign::kInclude, Range::Option::kGe, "a=b", ""}));
  EXPECT_EQ(ParseRange("F= a").value().low, " a");
  for (const char* text : {"", "F", "=1", "F!1", "F==1", "F<>1"}) {
    EXPECT_THAT(Outcome(ParseRange(text)), HasSubstr("is not a selection"));
  }
}

TEST(SelectionTest, ManyOverlappingIntervalsHoldWhatAnyOfThemHolds) {
  const Schema schema({{.name = "N", .type = {FieldType::Kind::kInt}}});
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<Range> ranges;
    std::array<bool, 120> expected{};
    for (size_t count = 1 + random() % 12; count > 0; --count) {
      const size_t low = random() % 100;
      const size_t high = low + random() % 20;
      ranges.push_back(
          ParseRange("N=" + std::to_string(low) + ".." + std::to_string(high))
              .value());
      std::fill(expected.begin() + low, expected.begin() + high + 1, true);
    }
    const Selection selection = Selection::Compile(schema, ranges).value();
    std::string buffer;
    for (size_t number = 0; number < expected.size(); ++number) {
      const Value value =
          ParseValue(schema[0].type, std::to_string(number), buffer).value();
      ASSERT_EQ(selection.Matches({&value, 1}), expected[number])
          << round << " " << number;
    }
    const Value null;
    EXPECT_FALSE(selection.Matches({&null, 1}));
  }
}

}  // namespace
}  // namespace deltaq
