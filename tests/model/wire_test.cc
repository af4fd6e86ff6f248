#include "model/wire/wire.h"

#include "tests/model/tables.h"

namespace deltaq {
namespace {

TEST(Wire, DefinitionsSurviveTheTrip) {
  const DataSource source{
      .name = "s",
      .description = "d",
      .kind = SourceKind::kTexts,
      .process = "ABR",
      .fields = FieldsOf("K int key alias=L; C text selection hidden; "
                         "Q decimal(9,2) figure inversion unit=C"),
      .keep_state = true,
      .awaits_setup = true,
      .update_mode = UpdateMode::kQueued,
      .collect_every = absl::Milliseconds(1500),
      .on_mismatch = OnMismatch::kCorrect,
      .retention = absl::ZeroDuration(),
      .max_delete_percent = 0,
      .file = {{"encoding", "latin1"}}};
  EXPECT_TRUE(FromWire(ToWire(source)).value() == source);

  const Subscription subscription{
      "dwh", {{"s", ImageForm::kAdditive, {"K"}, RangesOf("K!=1..2")}}};
  EXPECT_TRUE(FromWire(ToWire(subscription)).value() == subscription);
}

TEST(Wire, UnspecifiedIsTheDefaultAndUnknownIsRefused) {
  v1::DataSource wire;
  EXPECT_TRUE(FromWire(wire).value() == DataSource());
  wire.set_update_mode(static_cast<v1::UpdateMode>(3));
  EXPECT_THAT(Outcome(FromWire(wire)), HasSubstr("not a known update mode"));
}

TEST(Wire, RowsKeepNullApartFromEmpty) {
  const SchemaPtr schema = SchemaFrom("K numc(3); T text; B bytes; Q int");
  const RecordBatch batch = BatchOf(schema, "X|001||ff|~ _|002|~||5");
  EXPECT_EQ(TextOf(FromRows(ToRows(batch), schema, "s", 0).value()),
            TextOf(batch));
}

TEST(Wire, RowsMayNameSomeFieldsAndErrorsNameTheirPlace) {
  const SchemaPtr schema = SchemaFrom("K int; T text; Q int");
  v1::Rows rows;
  rows.add_fields("q");
  rows.add_fields("K");
  v1::Row& row = *rows.add_rows();
  row.add_values("5");
  const auto outcome = [&] { return Outcome(FromRows(rows, schema, "s", 10)); };
  EXPECT_THAT(outcome(), HasSubstr("record 11: the row has 1 values for 2"));
  row.add_values("x");
  EXPECT_THAT(outcome(), HasSubstr("s, record 11, field K: \"x\""));
  row.set_values(1, "1");
  EXPECT_EQ(TextOf(FromRows(rows, schema, "s", 0).value()), "_|1|~|5");
  row.add_nulls(0);
  EXPECT_THAT(outcome(), HasSubstr("not the index of an empty value"));
  row.set_mode("Z");
  EXPECT_THAT(outcome(), HasSubstr("not a record mode"));
  rows.add_fields("Z");
  EXPECT_THAT(outcome(), HasSubstr("no field \"Z\""));
}

}  // namespace
}  // namespace deltaq
