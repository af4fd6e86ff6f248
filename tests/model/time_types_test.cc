// Types with a precision, without a zone, or with an extended range.

#include <cmath>
#include <limits>

#include "deltaq/cell.h"
#include "deltaq/errors.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "model/rules/selection.h"
#include "model/rules/type_changes.h"
#include "model/types/from_cell.h"

namespace deltaq {
namespace {

FieldType TypeNamed(std::string_view name) {
  return FieldType::Parse(name).value();
}

// Returns the canonical spelling, or why the text is refused.
std::string ReadAndWrite(std::string_view type, std::string_view text) {
  std::string buffer;
  const auto value = ParseValue(TypeNamed(type), text, buffer);
  return value.ok() ? FormatValue(TypeNamed(type), *value)
                    : std::string(MessageOf(value.status()));
}

TEST(TimeTypes, KeepTheirNames) {
  for (const char* name : {"time(0)", "time(6)", "timestamp(0)", "timestamp(7)",
                           "datetime(3)", "date extended", "float extended",
                           "timestamp extended", "datetime(6) extended"}) {
    EXPECT_EQ(TypeNamed(name).ToString(), name);
  }
  for (const char* name :
       {"time(7)", "timestamp(8)", "timestamp(256)", "timestamp(1,1)",
        "datetime", "date(3)", "int extended", "time extended"}) {
    EXPECT_FALSE(FieldType::Parse(name).ok()) << name;
  }
}

TEST(TimeTypes, CarryEachValueThroughTextAndCells) {
  // clang-format off
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"time(1)",               "06:00:00.5"},
      {"time(6)",               "24:00:00"},
      {"datetime(6)",           "1969-12-31T23:59:59.999999"},
      {"date extended",         "infinity"},
      {"date extended",         "-infinity"},
      {"date extended",         "0001-02-29 BC"},
      {"date extended",         "5874897-12-31"},
      {"timestamp(0) extended", "-infinity"},
      {"timestamp(6) extended", "0044-03-15T12:00:00.25Z BC"},
      {"datetime(3) extended",  "12345-01-01T00:00:00.001"},
      {"float extended",        "NaN"},
      {"float extended",        "-Infinity"},
  };
  // clang-format on
  for (const auto& [name, text] : cases) {
    ASSERT_EQ(ReadAndWrite(name, text), text);
    const FieldType type = TypeNamed(name);
    std::string buffer;
    const Value value = ParseValue(type, text, buffer).value();
    EXPECT_TRUE(SameValue(
        FromCell(type, ToCell(type, value), buffer).value_or(Value()), value))
        << text;
  }
}

TEST(TimeTypes, RefuseWhatTheyCannotHold) {
  // clang-format off
  const std::vector<std::array<std::string, 3>> cases = {
      {"time(1)",            "06:00:00.55",                   "too many decimal places"},
      {"time(1)",            "24:00:00.5",                    "outside"},
      {"time",               "06:00:00.5",                    "not a valid"},
      {"timestamp(3)",       "2026-03-01T12:30:00.0001Z",     "too many decimal places"},
      {"timestamp(6)",       "infinity",                      "not a valid"},
      {"datetime(6)",        "2026-03-01T12:30:00Z",          "not a valid"},
      {"date extended",      "0002-02-29 BC",                 "not a valid"},
      {"date extended",      "9999999-01-01",                 "beyond"},
      {"timestamp extended", "294276-01-01T00:00:00Z",        "beyond"},
      // These have the numbers that stand for infinity.
      {"date extended",      "5881580-07-11",                 "beyond"},
      {"timestamp extended", "31197-09-14T02:48:05.4775807Z", "beyond"},
  };
  // clang-format on
  for (const auto& [type, text, why] : cases) {
    EXPECT_THAT(ReadAndWrite(type, text), testing::HasSubstr(why)) << text;
  }
}

TEST(TimeTypes, ChangeWithoutLossOrNotAtAll) {
  using enum TypeChange;
  struct Case {
    const char* from;
    const char* to;
    TypeChange change;
    // A value, which must keep its spelling.
    const char* text = "";
  };
  // clang-format off
  const std::vector<Case> cases = {
      {"time",                  "time(3)",               kCast,      "06:00:01"},
      {"time(0)",               "time",                  kCast,      "06:00:01"},
      {"time(3)",               "time(6)",               kCast,      "06:00:01.5"},
      {"date",                  "date extended",         kWider,     "2026-03-01"},
      {"float",                 "float extended",        kWider,     "1.5"},
      {"timestamp(0)",          "timestamp(6) extended", kCast,      "2026-03-01T12:30:00Z"},
      {"timestamp",             "timestamp(7)",          kWider,     "2026-03-01T12:30:00Z"},
      {"timestamp(6)",          "timestamp(7)",          kRespelled, "2026-03-01T12:30:00Z"},
      {"date extended",         "text",                  kRespelled, "infinity"},
      {"time(3)",               "text(12)",              kRespelled, "06:00:01.125"},
      {"time(3)",               "text(11)",              kLossy},
      {"date extended",         "text(10)",              kLossy},
      {"time(3)",               "time",                  kLossy},
      {"timestamp",             "timestamp(6)",          kLossy},
      {"timestamp(6)",          "datetime(6)",           kLossy},
      {"date extended",         "date",                  kLossy},
      {"date extended",         "timestamp extended",    kLossy},
      {"int",                   "float",                 kLossy},
  };
  // clang-format on
  for (const Case& each : cases) {
    const FieldOrigin origin{0, {TypeNamed(each.from), TypeNamed(each.to)}};
    ASSERT_EQ(origin.change(), each.change) << each.from << " to " << each.to;
    std::string buffer;
    const Value value = ParseValue(origin.types[0], each.text, buffer).value();
    EXPECT_EQ(FormatValue(origin.types[1], origin.Convert(value, buffer)),
              each.text);
  }
}

TEST(TimeTypes, NanEqualsNoSelectedValue) {
  const Schema schema({{.name = "F", .type = TypeNamed("float extended")}});
  const auto select = [&](std::string_view expression) {
    return Selection::Compile(schema,
                              std::vector{ParseRange(expression).value()});
  };
  const std::vector<Value> row = {std::numeric_limits<double>::quiet_NaN()};
  for (const char* expression : {"F=1", "F<=1", "F>=1", "F=0..Infinity"}) {
    EXPECT_FALSE(select(expression)->Matches(row)) << expression;
  }
  EXPECT_TRUE(select("F!=1")->Matches(row));
  EXPECT_TRUE(select("F~NaN")->Matches(row));
  EXPECT_FALSE(select("F=NaN").ok());
}

}  // namespace
}  // namespace deltaq
