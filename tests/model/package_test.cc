#include "model/codec/package.h"

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>
#include <xxhash.h>

#include <random>

#include "absl/strings/escaping.h"
#include "base/hex.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/types/type_ranges.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

constexpr std::string_view kEveryType =
    "A text; B numc(9); C numc(20); D int; E decimal(18,2); F decimal(38,9); "
    "G float; H bool; I date; J time; K timestamp; L bytes; M text";

// Draws one field's values in a style that the seed picks, so that every
// encoding gets its turn: narrow or wide, rising, repetitive, with nulls.
class ValueDrawer {
 public:
  ValueDrawer(const Field& field, uint64_t seed)
      : type_(field.type), random_(seed) {
    null_percent_ = field.key ? 0 : std::array{0, 0, 30, 100}[random_() % 4];
    bits_ = random_() % (random_() % 2 == 0 ? 8 : 128);
    rising_ = random_() % 3 == 0;
  }

  Value Next() {
    if (random_() % 100 < null_percent_) {
      return Null{};
    }
    const Uint128 noise = Uint128{random_()} << 64 | random_();
    drawn_ = (rising_ ? drawn_ : 0) + (noise & ((Uint128{1} << bits_) - 1));
    const auto low = static_cast<uint64_t>(drawn_);
    switch (type_.kind) {
      case Kind::kText:
        return text_ = low % 5 == 0 ? "" : fmt::format("Größe {0} {0}", low);
      case Kind::kNumc:
        return text_ = fmt::format("{:040}", drawn_).substr(40 - type_.length);
      case Kind::kBytes:
        text_.assign(low % 3, '\0');
        return text_.append(low / 3 % 3, static_cast<char>(~(low / 9)));
      case Kind::kFloat:
        return static_cast<double>(low) / 7;
      default:
        const Bounds bounds = BoundsOf(type_, false);
        const Uint128 span = Uint128(bounds.high) - Uint128(bounds.low) + 1;
        const Uint128 start = bits_ % 2 == 0 ? 0 : span / 2;
        return static_cast<Int128>(Uint128(bounds.low) +
                                   (start + drawn_) % span);
    }
  }

 private:
  FieldType type_;
  std::mt19937_64 random_;
  uint64_t null_percent_;
  uint64_t bits_;
  bool rising_;
  Uint128 drawn_ = 0;
  std::string text_;
};

RecordBatch DrawBatch(const SchemaPtr& schema, uint64_t seed, size_t records) {
  std::mt19937_64 random(seed);
  std::vector<ValueDrawer> drawers;
  for (const Field& field : schema->fields()) {
    drawers.emplace_back(field, random());
  }
  RecordBatch batch(schema);
  std::vector<Value> values(drawers.size());
  while (batch.size() < records) {
    std::ranges::transform(drawers, values.begin(), &ValueDrawer::Next);
    batch.Add(static_cast<RecordMode>(" XNRADUVW"[random() % 9]), values);
  }
  return batch;
}

RecordBatch AnyBatch(const SchemaPtr& schema, size_t most_records) {
  const auto seed = *rc::gen::resize(100, rc::gen::arbitrary<uint64_t>());
  return DrawBatch(schema, seed, *rc::gen::inRange<size_t>(0, most_records));
}

void ExpectAlways(void (*property)()) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = 150;
  rc::detail::TestListenerAdapter quiet;
  const auto result = rc::detail::checkTestable(
      property, rc::detail::TestMetadata(), params, quiet);
  if (!result.is<rc::detail::SuccessResult>()) {
    std::ostringstream report;
    rc::detail::printResultMessage(result, report);
    ADD_FAILURE() << report.str();
  }
}

TEST(Package, DecodingAppendsExactlyWhatWasEncoded) {
  ExpectAlways([] {
    const SchemaPtr schema = SchemaFrom(kEveryType);
    RecordBatch decoded = AnyBatch(schema, 4);
    RecordBatch appended = decoded;
    const RecordBatch batch = AnyBatch(schema, 200);
    appended.Append(batch, 0, batch.size());

    const std::string package = EncodePackage(batch);
    RC_ASSERT(MeasurePackage(package)->records == batch.size());
    RC_ASSERT(MeasurePackage(package)->bytes == batch.bytes());
    RC_ASSERT(Outcome(DecodePackage(package, decoded)) == "OK");
    RC_ASSERT(TextOf(decoded) == TextOf(appended));
    RC_ASSERT(decoded.bytes() == appended.bytes());
  });
}

TEST(Package, DependsOnlyOnTheRecordsWhichSurviveAsText) {
  ExpectAlways([] {
    const SchemaPtr schema = SchemaFrom(
        "B numc(9); D int; F decimal(38,9); G float; H bool; I date; J time; "
        "K timestamp; L bytes");
    const RecordBatch batch = AnyBatch(schema, 40);
    RecordBatch tail(schema);
    tail.Append(batch, batch.size() / 2, batch.size());
    RC_ASSERT(EncodePackage(tail) ==
              EncodePackage(BatchOf(schema, TextOf(tail))));
  });
}

TEST(Key, SortsLikeItsValues) {
  ExpectAlways([] {
    const RecordBatch batch = AnyBatch(
        SchemaFrom("A bytes key; B text key; C numc(3) key; D int key; "
                   "E decimal(38,0) key"),
        20);
    std::vector<std::string> keys(batch.size());
    std::vector<std::vector<Value>> rows(batch.size());
    for (size_t a = 0; a < batch.size(); ++a) {
      AppendKey(batch, a, keys[a]);
      for (const size_t field : batch.schema().keys()) {
        rows[a].push_back(batch.value(a, field));
      }
      for (size_t b = 0; b < a; ++b) {
        RC_ASSERT((keys[a] < keys[b]) == (rows[a] < rows[b]));
        RC_ASSERT((keys[a] == keys[b]) == SameKey(batch, a, b));
      }
    }
  });
}

TEST(Key, KeepsItsBytesForGood) {
  std::string key;
  AppendKey(BatchOf(SchemaFrom("A numc(3) key; B text key; C int key; D int "
                               "key; E int key; F bytes key"),
                    "N|123|ab|0|256|-257|0001"),
            0, key);
  EXPECT_EQ(absl::BytesToHexString(key),
            "1230"
            "616200"
            "80"
            "820100"
            "7dfeff"
            "00ff010000");
}

// The example of docs/package-format.md.
TEST(Package, KeepsItsBytesForGood) {
  const SchemaPtr schema =
      SchemaFrom("VBELN numc(10); WAERK text(5); NETWR decimal(15,2)");
  const RecordBatch batch =
      BatchOf(schema, "X|4711|EUR|-50.00 _|4711|EUR|70.00 N|4712|~|0.01");
  EXPECT_EQ(absl::BytesToHexString(EncodePackage(batch)),
            "01036f"
            "020021"
            "02020a01ce4904"
            "82010004000006455552455552"
            "000e8f4e0000b89b3801");
  const std::string layout =
      "VBELN:numc(10);WAERK:text(5);NETWR:decimal(15,2);";
  EXPECT_EQ(schema->id(), XXH3_64bits(layout.data(), layout.size()));
}

TEST(Package, ReadsTheEncodingsThatTheExampleLacks) {
  const SchemaPtr schema = SchemaFrom("A text; B text; C decimal(20,0)");
  RecordBatch batch(schema);
  const std::string package = *DecodeHex(
      "01039901"                  // 3 records, 153 bytes
      "0004"                      // N
      "02030200010202616262"      // A: a dictionary of "a" and "bb",
      "010005"                    //    with the indexes 1, 0, 1
      "0201012002"                // B: LZ4, with the lengths 16, 17, 16,
      "0b1f78010018507878787879"  //  and 48 times x, then y
      "018002010000");            // C: steps of 1 from -1; no high halves
  ASSERT_EQ(Outcome(DecodePackage(package, batch)), "OK");
  EXPECT_EQ(TextOf(batch), fmt::format("N|bb|{0}x|-1 N|a|{0}xx|0 N|bb|{0}y|1",
                                       std::string(15, 'x')));
}

TEST(Package, RefusesEveryTruncationAndStaysInBoundsWhenBitsFlip) {
  const SchemaPtr schema = SchemaFrom(kEveryType);
  const std::string package = EncodePackage(DrawBatch(schema, 7, 24));
  for (size_t at = 0; at < package.size(); ++at) {
    RecordBatch batch(schema);
    EXPECT_FALSE(DecodePackage(package.substr(0, at), batch).ok()) << at;

    std::string flipped = package;
    flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
    batch.Clear();
    if (DecodePackage(flipped, batch).ok()) {
      EXPECT_EQ(batch.bytes(), MeasurePackage(flipped)->bytes) << at;
    }
  }
}

TEST(Package, RefusesOtherFormatsAndAbsurdSizes) {
  EXPECT_THAT(Outcome(MeasurePackage("\x02\x01\x01")), HasSubstr("format 2"));
  EXPECT_THAT(Outcome(MeasurePackage("\x01\x01\xff\xff\xff\xff\x0f")),
              HasSubstr("LIMIT_EXCEEDED"));
}

}  // namespace
}  // namespace deltaq
