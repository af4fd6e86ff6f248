#include "model/rules/luw_check.h"

#include <limits>
#include <map>

#include "deltaq/process.h"
#include "model/codec/package.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

constexpr std::string_view kSignedFields = "K int key; Q int figure inversion";

LuwCheck::Options CheckOptions(std::string_view process) {
  return {.source = "orders", .process = FindProcess(process)};
}

// The batches as the check leaves them, or its error.
std::string Checked(const LuwCheck::Options& options,
                    const std::vector<std::string>& batches,
                    std::string_view fields = kSignedFields) {
  const SchemaPtr schema = SchemaFrom(fields);
  LuwCheck check(options);
  std::string result;
  for (const std::string& text : batches) {
    RecordBatch batch = BatchOf(schema, text);
    const absl::StatusOr<bool> changed = check.Add(batch);
    if (!changed.ok()) {
      return Outcome(changed);
    }
    EXPECT_EQ(*changed, TextOf(batch) != text);
    result += "[" + TextOf(batch) + "]";
  }
  return check.Finish().ok() ? result : Outcome(check.Finish());
}

// What the server says to a batch that has travelled as a package.
std::string OutcomeOfPush(const RecordBatch& sent) {
  RecordBatch received(sent.schema_ptr());
  EXPECT_EQ(Outcome(DecodePackage(EncodePackage(sent), received)), "OK");
  return Outcome(LuwCheck(CheckOptions("NEWD")).Add(received));
}

TEST(LuwCheck, EachProcessAcceptsExactlyItsModes) {
  const std::map<std::string_view, std::string> accepted = {
      {"ABR", "_NXRUVW"}, {"ABR1", "_NXRUVW"}, {"ODS", "_NXR"}, {"AIM", "_"},
      {"AIE", "_"},       {"AIMD", "_D"},      {"AIED", "_D"},  {"ADDD", "_A"},
      {"ADD", "_A"},      {"CUBE", "_A"},      {"NEWD", "_N"},  {"NEWE", "_N"},
      {"FIL0", "_"},      {"FIL1", "_A"},      {"A", "_D"},     {"FULL", ""}};
  ASSERT_EQ(accepted.size(), Processes().size());
  for (const auto& [process, expected] : accepted) {
    std::string modes;
    for (const char mode : std::string_view("_NXRADUVW")) {
      const std::string after = mode == 'X' || mode == 'W' ? " _|1|2" : "";
      if (Checked(CheckOptions(process), {mode + ("|1|1" + after)})[0] == '[') {
        modes += mode;
      }
    }
    EXPECT_EQ(modes, expected) << process;
  }
}

TEST(LuwCheck, BlankMeansTheOnlyImageOfAProcess) {
  EXPECT_EQ(Checked(CheckOptions("ADDD"), {"_|1|1 A|1|2"}), "[A|1|1 A|1|2]");
  EXPECT_EQ(Checked(CheckOptions("NEWD"), {"_|1|1"}), "[N|1|1]");
}

TEST(LuwCheck, NegativeImagesNeedAnInversionField) {
  EXPECT_THAT(
      Checked(CheckOptions("ABR"), {"U|1|1"}, "K int key; Q int figure"),
      HasSubstr("inversion = true"));
}

TEST(LuwCheck, WholeContentIsAfterImagesInEveryProcess) {
  for (const Process& process : Processes()) {
    LuwCheck::Options options = CheckOptions(process.name);
    options.whole_content = true;
    EXPECT_EQ(Checked(options, {"_|1|1 N|2|2"}), "[_|1|1 N|2|2]");
    EXPECT_THAT(Checked(options, {"_|1|1 A|2|2"}),
                HasSubstr("record 2: a snapshot or setup"));
  }
}

TEST(LuwCheck, NoBatchSplitsAPair) {
  const LuwCheck::Options abr = CheckOptions("ABR");
  EXPECT_EQ(Checked(abr, {"X|1|1 X|2|2 U|2|3 _|1|4"}),
            "[X|1|1 X|2|2 U|2|3 _|1|4]");
  EXPECT_EQ(Checked(abr, {"X|1|1 N|2|2 W|3|3", "N|4|4 _|3|5", "_|1|6 X|1|6",
                          "_|1|7"}),
            "[N|2|2][W|3|3 N|4|4 _|3|5][X|1|1 _|1|6][X|1|6 _|1|7]");
}

TEST(LuwCheck, ABeforeImageNeedsItsAfterImageNext) {
  const LuwCheck::Options abr = CheckOptions("ABR");
  for (const std::string next : {"N|1|1", "R|1|1", "X|1|1 _|1|1", "V|1|1"}) {
    const auto refusal =
        HasSubstr("record 3: record 1 is a before image (X or W) of K=1");
    EXPECT_THAT(Checked(abr, {"X|1|1 N|2|2 " + next}), refusal);
    EXPECT_THAT(Checked(abr, {"X|1|1 N|2|2", next}), refusal);
  }
  EXPECT_THAT(Checked(abr, {"N|1|1", "X|2|2 X|3|3 _|4|4"}),
              HasSubstr("orders, record 2: a before image"));
}

TEST(LuwCheck, LimitsRecordsAndHeldImages) {
  LuwCheck::Options options = CheckOptions("ABR");
  options.max_record_bytes = 1 + 2 * 8 + 3;
  EXPECT_THAT(Checked(options, {"N|1|abc N|2|abcd"}, "K int key; T text"),
              HasSubstr("LIMIT_EXCEEDED: orders, record 2"));
  options.max_held_bytes = 200;
  EXPECT_THAT(Checked(options, {"X|1|1 X|2|2", "_|1|1 _|2|2"}),
              HasSubstr("LIMIT_EXCEEDED"));
  EXPECT_EQ(Checked(options, {"X|1|1", "_|1|1 X|2|2", "_|2|2"}),
            "[][X|1|1 _|1|1][X|2|2 _|2|2]");
}

TEST(LuwCheck, RefusesEveryValueThatItsFieldDoesNotHold) {
  struct Case {
    std::string field;
    Value good;
    Value bad;
    std::string_view problem;
  };
  using Text = std::string_view;
  const Int128 least = std::numeric_limits<int64_t>::min();
  const double infinity = std::numeric_limits<double>::infinity();
  // clang-format off
  const std::vector<Case> cases = {
      {"int key",       Int128{0},     Null{},           "cannot be null"},
      {"int figure",    least + 1,     least,            "out of range"},
      {"int",           least,         least - 1,        "cannot hold exactly"},
      {"int",           Null{},        Text("1"),        "cannot hold exactly"},
      {"int",           Null{},        1.0,              "cannot hold exactly"},
      {"text",          Text(""),      Int128{1},        "cannot hold exactly"},
      {"text(2)",       Text("ab"),    Text("abc"),      "3 characters"},
      {"text(2)",       Text("äö"),    Text("äöü"),      "3 characters"},
      {"text",          Text("ä"),     Text("\xC3"),     "not UTF-8"},
      {"text",          Null{},        Text("12345678\0", 9), "NUL"},
      {"numc(9)",       Text("1"),     Text("12345678:"), "digits"},
      {"numc(2)",       Null{},        Text("123"),      "digits"},
      {"numc(2)",       Null{},        Text(""),         "digits"},
      {"decimal(3,1)",  Int128{-999},  Int128{-1000},    "-100.0 has too many"},
      {"decimal(3,1)",  Int128{999},   Int128{1} << 64,  "cannot hold exactly"},
      {"decimal(20,0)", -least,        Int128{1} << 70,  "too many digits"},
      {"float",         -0.0,          infinity,         "not a finite"},
      {"bool",          Int128{1},     Int128{2},        "out of range"},
      {"date",          Int128{2932896}, Int128{2932897}, "years"},
      {"time",          Int128{86400}, Int128{-1},       "24:00:00"},
      {"timestamp",     Int128{0},     least,            "years"},
  };
  // clang-format on
  for (const Case& each : cases) {
    RecordBatch batch(SchemaFrom("F " + each.field));
    batch.Add(RecordMode::kNew, std::span(&each.good, 1));
    EXPECT_EQ(OutcomeOfPush(batch), "OK") << each.field;
    batch.Add(RecordMode::kNew, std::span(&each.bad, 1));
    EXPECT_THAT(OutcomeOfPush(batch),
                testing::AllOf(HasSubstr("orders, record 2, field F: "),
                               HasSubstr(each.problem)))
        << each.field;
  }
}

TEST(LuwCheck, RefusesCellsThatWouldBeRoundedOrMisplaced) {
  const SchemaPtr schema = SchemaFrom("A decimal(9,2); B timestamp");
  const auto push = [&](std::initializer_list<Cell> cells) {
    RecordBatch batch(schema);
    batch.Add(RecordMode::kNew, cells);
    return OutcomeOfPush(batch);
  };
  EXPECT_EQ(push({Decimal{1250, 3}, absl::UnixEpoch()}), "OK");
  EXPECT_THAT(push({Decimal{1255, 3}, Null{}}), HasSubstr("field A"));
  EXPECT_THAT(push({1.5, Null{}}), HasSubstr("field A"));
  EXPECT_THAT(push({1, absl::FromUnixNanos(1)}), HasSubstr("field B"));
  EXPECT_THAT(push({1, absl::InfiniteFuture()}), HasSubstr("field B"));
  EXPECT_THAT(push({1, absl::CivilDay(2026, 3, 1)}), HasSubstr("field B"));
  EXPECT_THAT(push({1}), HasSubstr("wrong number of values"));
}

TEST(LuwCheck, NamesTheFirstFaultyRecordOfAnyField) {
  EXPECT_THAT(Checked(CheckOptions("AIM"), {"_|1|1", "_|2|~ _|~|3"},
                      "A int key; B int key"),
              HasSubstr("record 2, field B"));
}

}  // namespace
}  // namespace deltaq
