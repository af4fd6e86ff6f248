#include <array>

#include "model/codec/package.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

class AddColumnsTest : public testing::Test {
 protected:
  const SchemaPtr schema =
      SchemaFrom("K numc(4) key; T text; D date; Q decimal(9,2); N int");
  const std::vector<std::string> texts = {"a", "", "Größe"};
  const std::vector<int64_t> numbers = {7, 0, 9999};
  const std::vector<int32_t> days = {0, -1, 20'000};
  RecordBatch batch{schema};
};

TEST_F(AddColumnsTest, AppendsToWhatTheBatchHas) {
  batch = BatchOf(schema, "D|0001|x|1999-01-01|1|1");
  ASSERT_EQ(Outcome(batch.AddColumns(RecordMode::kNew, {{numbers},
                                                        {texts},
                                                        {Days{days}},
                                                        {Decimals{numbers, 2}},
                                                        {numbers}})),
            "OK");
  EXPECT_EQ(TextOf(batch),
            "D|0001|x|1999-01-01|1.00|1 N|0007|a|1970-01-01|0.07|7 "
            "N|0000||1969-12-31|0.00|0 N|9999|Größe|2024-10-04|99.99|9999");
}

TEST_F(AddColumnsTest, NullsOtherScalesAndMisfitsFareAsInAdd) {
  const std::vector<int64_t> keys = {1, 10'000, -1};
  const std::vector<uint8_t> nulls = {0, 1, 0};
  RecordBatch by_record(schema);
  for (const uint8_t scale : {0, 2, 3}) {
    ASSERT_EQ(Outcome(batch.AddColumns(RecordMode::kAfter,
                                       {{keys},
                                        {texts, nulls},
                                        {Days{days}},
                                        {Decimals{numbers, scale}},
                                        {texts}})),
              "OK");
    for (size_t i = 0; i < keys.size(); ++i) {
      by_record.Add(RecordMode::kAfter,
                    {keys[i], nulls[i] != 0 ? Cell() : Cell(texts[i]),
                     absl::CivilDay(1970, 1, 1) + days[i],
                     Decimal{numbers[i], scale}, texts[i]});
    }
  }
  // A package also tells null from a value that did not fit.
  EXPECT_EQ(EncodePackage(batch), EncodePackage(by_record));
}

TEST_F(AddColumnsTest, RefusesColumnsOfAnotherShape) {
  const std::vector<int64_t> two = {1, 2};
  EXPECT_THAT(Outcome(batch.AddColumns(RecordMode::kNew, {{numbers}})),
              HasSubstr("there are 1 columns for 5 fields"));
  EXPECT_THAT(
      Outcome(batch.AddColumns(
          RecordMode::kNew,
          {{numbers}, {texts}, {Days{days}}, {Decimals{two, 2}}, {numbers}})),
      HasSubstr("field Q has 2 values, but K has 3 values"));
  EXPECT_TRUE(batch.empty());
  EXPECT_EQ(batch.bytes(), 0);
}

TEST(ReplaceModesTest, GivesThePackageOfTheChangedBatch) {
  RecordBatch batch =
      BatchOf(SchemaFrom("K int key; T text"), "_|1|a _|2|~ _|3|c");
  const std::string package = EncodePackage(batch);
  batch.set_mode(0, RecordMode::kNew);
  batch.set_mode(2, RecordMode::kDelete);
  EXPECT_EQ(ReplaceModes(package, batch), EncodePackage(batch));
}

}  // namespace
}  // namespace deltaq
