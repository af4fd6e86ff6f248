#include "deltaq/value.h"

#include <limits>

#include "model/types/arithmetic.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

struct ValueCase {
  std::string_view type;
  std::string_view text;
  std::string_view expected;
};

absl::StatusOr<std::string> Respell(const ValueCase& each) {
  const FieldType type = FieldType::Parse(each.type).value();
  std::string buffer;
  const absl::StatusOr<Value> value = ParseValue(type, each.text, buffer);
  if (!value.ok()) {
    return value.status();
  }
  return IsNull(*value) ? "null" : FormatValue(type, *value);
}

TEST(Value, TakesItsCanonicalSpelling) {
  // clang-format off
  const std::vector<ValueCase> cases = {
      {"text",           "",                      ""},
      {"text(3)",        "äöü",                   "äöü"},
      {"text(3)",        " a ",                   " a "},
      {"numc(6)",        "4711",                  "004711"},
      {"numc(6)",        "",                      "null"},
      {"int",            "+007",                  "7"},
      {"int",            "-9223372036854775808",  "-9223372036854775808"},
      {"decimal(5,2)",   "-.5",                   "-0.50"},
      {"decimal(5,2)",   "-0",                    "0.00"},
      {"decimal(5,2)",   "0999.99000",            "999.99"},
      {"decimal(2,2)",   "0.07",                  "0.07"},
      {"decimal(38,0)",  "-99999999999999999999999999999999999999",
                         "-99999999999999999999999999999999999999"},
      {"decimal(38,38)", "0.00000000000000000000000000000000000001",
                         "0.00000000000000000000000000000000000001"},
      {"float",          "+1.50e2",               "150"},
      {"float",          "0.1",                   "0.1"},
      {"bool",           "1",                     "true"},
      {"date",           "20240229",              "2024-02-29"},
      {"date",           "0001-01-01",            "0001-01-01"},
      {"date",           "9999-12-31",            "9999-12-31"},
      {"time",           "240000",                "24:00:00"},
      {"timestamp",      "2026-03-01 12:30:00",   "2026-03-01T12:30:00Z"},
      {"timestamp",      "2026-03-01T00:30:00.50+01:00", "2026-02-28T23:30:00.5Z"},
      {"timestamp",      "1969-12-31T23:59:59.9999999Z", "1969-12-31T23:59:59.9999999Z"},
      {"timestamp",      "9999-12-31T23:59:59.999999900Z", "9999-12-31T23:59:59.9999999Z"},
      {"bytes",          "00FFa1",                "00ffa1"},
  };
  // clang-format on
  for (const ValueCase& each : cases) {
    EXPECT_EQ(Respell(each).value_or("refused"), each.expected) << each.text;
  }
}

TEST(Value, IsRefusedRatherThanRoundedOrCut) {
  // clang-format off
  const std::vector<ValueCase> cases = {
      {"text(3)",       "äöüß",                 "has 4 characters"},
      {"text",          "caf\xE9",              "byte 4 of the text, 0xE9"},
      {"text",          "\xED\xA0\x80",         "not UTF-8"},
      {"text",          "\xC0\xAF",             "not UTF-8"},
      {"text",          {"a\0b", 3},            "NUL"},
      {"numc(3)",       "1234",                 "1 to 3 digits"},
      {"numc(3)",       "-1",                   "1 to 3 digits"},
      {"int",           "1.0",                  "not a valid int"},
      {"int",           "+-1",                  "not a valid int"},
      {"int",           "9223372036854775808",  "out of range"},
      {"decimal(5,2)",  "1000",                 "too many digits"},
      {"decimal(5,2)",  "1.005",                "too many decimal places"},
      {"decimal(5,2)",  "1,5",                  "not a valid decimal(5,2)"},
      {"decimal(5,2)",  "-.",                   "not a valid"},
      {"decimal(38,0)", "340282366920938463463374607431768211457", "too many digits"},
      {"float",         "nan",                  "not a finite"},
      {"float",         "1e999",                "out of range"},
      {"bool",          "yes",                  "true or false"},
      {"date",          "2026-02-29",           "not a valid date"},
      {"date",          "2026-0301",            "not a valid date"},
      {"date",          "0000-12-31",           "years 1 to 9999"},
      {"time",          "24:00:01",             "not a valid time"},
      {"time",          "12:00:60",             "not a valid time"},
      {"timestamp",     "2026-03-01",           "not a valid timestamp"},
      {"timestamp",     "2026-03-01T12:30:00.00000001Z", "decimal places"},
      {"timestamp",     "9999-12-31T23:30:00-01:00",     "years 1 to 9999"},
      {"bytes",         "abc",                  "two hex digits"},
  };
  // clang-format on
  for (const ValueCase& each : cases) {
    EXPECT_THAT(Outcome(Respell(each)), HasSubstr(each.expected)) << each.text;
  }
}

TEST(FieldType, ReadsOnlyTypesThatExist) {
  EXPECT_EQ(FieldType::Parse("Decimal(15, 2)")->ToString(), "decimal(15,2)");
  for (const char* text :
       {"", "string", "text(0)", "text(", "text()", "text(-1)", "numc",
        "int(4)", "decimal(5)", "decimal(39,0)", "decimal(2,3)"}) {
    EXPECT_THAT(Outcome(FieldType::Parse(text)), HasSubstr("is not a type"))
        << text;
  }
}

TEST(Sum, TreatsNullAsZeroAndNeverOverflows) {
  const FieldType integer{FieldType::Kind::kInt};
  const Int128 most = std::numeric_limits<int64_t>::max();
  EXPECT_TRUE(Sum(integer, Null{}, Int128{5}) == Value(Int128{5}));
  EXPECT_TRUE(Sum(integer, Null{}, Null{}) == Value());
  EXPECT_TRUE(Sum(integer, most, Negate(most)) == Value(Int128{0}));
  EXPECT_FALSE(Sum(integer, most, Int128{1}).has_value());
  EXPECT_FALSE(Sum(integer, -most, Int128{-1}).has_value());

  const FieldType widest = FieldType::Parse("decimal(38,0)").value();
  std::string buffer;
  const Value nines = ParseValue(widest, std::string(38, '9'), buffer).value();
  EXPECT_FALSE(Sum(widest, nines, nines).has_value());
}

TEST(RecordBatch, IsBuiltFromAndReadAsTypedCells) {
  RecordBatch batch(
      SchemaFrom("A numc(6); B text; C decimal(9,2); D decimal(30,2); E date; "
                 "F time; G timestamp; H bool; I float; J int"));
  const absl::Time noon = absl::FromUnixSeconds(43200) + absl::Nanoseconds(100);
  batch.Add(RecordMode::kNew,
            {4711, "x", Decimal{-125, 1}, 7, absl::CivilDay(2026, 3, 1),
             absl::Hours(24), FloorToTimestamp(noon + absl::Nanoseconds(99)),
             true, 0.5, Null{}});
  EXPECT_EQ(TextOf(batch),
            "N|004711|x|-12.50|7.00|2026-03-01|24:00:00|"
            "1970-01-01T12:00:00.0000001Z|true|0.5|~");
  EXPECT_EQ(batch.Get<std::string_view>(0, 0), "004711");
  EXPECT_EQ(batch.Get<Decimal>(0, 2)->ToString(), "-12.50");
  EXPECT_EQ(batch.Get<absl::CivilDay>(0, 4), absl::CivilDay(2026, 3, 1));
  EXPECT_EQ(batch.Get<absl::Duration>(0, 5), absl::Hours(24));
  EXPECT_EQ(batch.Get<absl::Time>(0, 6), noon);
  EXPECT_EQ(batch.Get<int64_t>(0, 9), std::nullopt);
  EXPECT_THROW(batch.Get<double>(0, 2), std::bad_variant_access);
}

TEST(RecordBatch, IsUnchangedByARefusedRecord) {
  RecordBatch batch = BatchOf(SchemaFrom("A text; B int; C int"), "N|a|1|2");
  const std::vector<std::optional<std::string_view>> bad = {"long", {}, "x"};
  EXPECT_THAT(Outcome(batch.AddText(RecordMode::kNew, bad)),
              HasSubstr("field C: \"x\" is not a valid int"));
  batch.Add(RecordMode::kNew, {"b", 3, 4});
  EXPECT_EQ(TextOf(batch), "N|a|1|2 N|b|3|4");
  EXPECT_EQ(batch.bytes(), 2 * (1 + 3 * 8 + 1));
}

}  // namespace
}  // namespace deltaq
