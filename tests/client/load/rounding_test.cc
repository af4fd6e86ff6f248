#include "client/load/transform/rounding.h"

#include <string>

#include "gtest/gtest.h"

namespace deltaq::load {
namespace {

std::string TextOf(const FieldType& type, const absl::StatusOr<Value>& value) {
  return value.ok() ? FormatValue(type, *value) : "refused";
}

TEST(Rounding, GoesHalfAwayFromZeroInEveryNotation) {
  struct Case {
    const char* type;
    const char* number;
    const char* expected;
  };
  for (const auto& [name, number, expected] : std::initializer_list<Case>{
           {"decimal(5,2)", "1.005", "1.01"},
           {"decimal(5,2)", "-1.005", "-1.01"},
           {"decimal(5,2)", "1.00499999999999999999", "1.00"},
           {"decimal(5,2)", "0.005", "0.01"},
           {"decimal(5,2)", "-0.0009", "0.00"},
           {"decimal(5,2)", ".5", "0.50"},
           {"decimal(5,2)", "007", "7.00"},
           {"decimal(5,2)", "1.2345e+02", "123.45"},
           {"decimal(5,2)", "5E-3", "0.01"},
           {"decimal(5,2)", "1e-300", "0.00"},
           {"decimal(5,2)", "0e300", "0.00"},
           {"decimal(5,2)", "999.994", "999.99"},
           {"decimal(5,2)", "999.995", "refused"},
           {"decimal(38,0)", "99999999999999999999999999999999999999.4",
            "99999999999999999999999999999999999999"},
           {"decimal(38,0)", "99999999999999999999999999999999999999.5",
            "refused"},
           {"decimal(38,0)", "1e300", "refused"},
           {"int", "-2.5", "-3"},
           {"int", "9223372036854775807.5", "refused"},
           {"int", "NaN", "refused"},
           {"int", "1.2.3", "refused"},
           {"int", "", "refused"}}) {
    const FieldType type = *FieldType::Parse(name);
    EXPECT_EQ(TextOf(type, RoundToType(type, number)), expected) << number;
  }
}

TEST(Rounding, IgnoresTheNoiseOfDoublesAndRefusesWhatTheyCannotHold) {
  const FieldType type = *FieldType::Parse("decimal(20,2)");
  EXPECT_EQ(TextOf(type, RoundDoubleToType(type, 1.15 * 0.1)), "0.12");
  EXPECT_EQ(TextOf(type, RoundDoubleToType(type, 9999999999999.99)),
            "9999999999999.99");
  EXPECT_EQ(TextOf(type, RoundDoubleToType(type, 1e13)), "refused");
}

}  // namespace
}  // namespace deltaq::load
