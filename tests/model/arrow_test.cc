// Our writer against our reader. tests/python judges both against pyarrow.

#include "model/arrow/importer.h"
#include "model/arrow/stream_writer.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

class ArrowTest : public ::testing::Test {
 protected:
  v1::Arrow Written(std::span<const std::string> as_text = {}) const {
    const arrow::StreamWriter writer("s", schema, as_text);
    v1::Arrow message;
    writer.AppendSchema(*message.mutable_stream());
    EXPECT_EQ(Outcome(writer.AppendBatch(records, *message.mutable_stream())),
              "OK");
    return message;
  }

  const SchemaPtr schema = SchemaFrom(
      "K int key; T text; N numc(3); D decimal(30,2); F float; B bool; "
      "A date; C time; P time(6); S timestamp; Y bytes");
  const RecordBatch records = BatchOf(
      schema,
      "X|1|é|007|-1234567890123456789012.50|0.5|true|1969-12-31|23:59:59|"
      "00:00:00.000001|1969-12-31T23:59:59.999999Z|00ff "
      "_|2|~|~|~|~|~|~|~|~|~|~");
};

TEST_F(ArrowTest, RecordsComeBackUnchangedAlsoAsText) {
  const std::vector<std::string> names = {"k", "N", "D", "F", "B",
                                          "A", "C", "P", "S", "Y"};
  for (const v1::Arrow& message : {Written(), Written(names)}) {
    EXPECT_EQ(TextOf(arrow::Import(message, schema, "s", 0).value()),
              TextOf(records));
  }
}

TEST_F(ArrowTest, NoChangeOfOneByteMakesMoreRecordsThanWereMeasured) {
  v1::Arrow message = Written();
  size_t refusals = 0;
  for (char& byte : *message.mutable_stream()) {
    for (const char flipped : {'\x01', '\x80', '\xFF'}) {
      byte ^= flipped;
      const auto imported = arrow::Import(message, schema, "s", 0);
      refusals += imported.ok() ? 0 : 1;
      EXPECT_TRUE(!imported.ok() ||
                  imported->size() == arrow::Measure(message, *schema).records);
      byte ^= flipped;
    }
  }
  EXPECT_GT(refusals, message.stream().size());
}

}  // namespace
}  // namespace deltaq
