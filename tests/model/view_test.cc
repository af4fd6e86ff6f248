#include "model/rules/view.h"

#include "model/rules/images.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

using enum ImageForm;

constexpr std::string_view kItemFields =
    "K int key; P text selection; Q decimal(2,0) figure";

struct Delivery {
  std::string_view process = "ABR";
  bool completed = false;
  std::string_view where;
  std::vector<std::string> listed;
  std::string_view fields = kItemFields;

  View MakeView(ImageForm form) const {
    return View::Make({"s", form, listed, RangesOf(where)}, SchemaFrom(fields),
                      *FindProcess(process))
        .value();
  }

  std::string Of(ImageForm form, std::string_view queued) const {
    const View view = MakeView(form);
    RecordBatch out(view.schema());
    view.Convert(BatchOf(SchemaFrom(fields), queued), completed, out);
    if (view.PassesThrough(completed, queued.find("D|") != queued.npos)) {
      EXPECT_EQ(TextOf(out), queued);
    }
    return TextOf(out);
  }
};

struct FormCase {
  std::string_view queued;
  std::string_view full;
  std::string_view after;
  std::string_view additive;
};

void ExpectForms(const Delivery& delivery, const std::vector<FormCase>& cases) {
  for (const FormCase& each : cases) {
    EXPECT_EQ(delivery.Of(kFull, each.queued), each.full);
    EXPECT_EQ(delivery.Of(kAfter, each.queued), each.after);
    EXPECT_EQ(delivery.Of(kAdditive, each.queued), each.additive);
  }
}

TEST(View, DeliversFullImagesInEveryForm) {
  // clang-format off
  const std::vector<FormCase> cases = {
      // Queued            Full                 After       Additive
      {"N|1|a|5",          "N|1|a|5",           "_|1|a|5",  "A|1|a|5"},
      {"R|1|a|-5",         "R|1|a|-5",          "D|1|~|~",  "A|1|a|-5"},
      {"X|1|a|-5 _|1|a|7", "X|1|a|-5 _|1|a|7",  "_|1|a|7",  "A|1|a|2"},
      {"X|1|a|-5 _|1|a|~", "X|1|a|-5 _|1|a|~",  "_|1|a|~",  "A|1|a|-5"},
      {"X|1|a|-5 _|1|b|7", "X|1|a|-5 _|1|b|7",  "_|1|b|7",  "A|1|a|-5 A|1|b|7"},
      {"X|1|a|90 _|1|a|90", "X|1|a|90 _|1|a|90", "_|1|a|90", "A|1|a|90 A|1|a|90"},
      {"X|1|a|-1 X|2|b|-2 _|1|a|4 _|2|b|9", "X|1|a|-1 X|2|b|-2 _|1|a|4 _|2|b|9",
                                     "_|1|a|4 _|2|b|9", "A|1|a|3 A|2|b|7"},
  };
  // clang-format on
  ExpectForms({}, cases);
  for (const Process& process : Processes()) {
    ExpectForms({.process = process.name, .completed = true}, cases);
  }
}

TEST(View, RowsMoveInAndOutOfASelection) {
  // clang-format off
  ExpectForms({.where = "P=a"}, {
      // Queued            Full                 After       Additive
      {"X|1|a|-5 _|1|b|7", "R|1|a|-5",          "D|1|~|~",  "A|1|a|-5"},
      {"X|1|b|-5 _|1|a|7", "N|1|a|7",           "_|1|a|7",  "A|1|a|7"},
      {"X|1|a|-5 _|1|a|7", "X|1|a|-5 _|1|a|7",  "_|1|a|7",  "A|1|a|2"},
      {"X|1|b|-5 _|1|~|7 N|2|b|1 R|3|b|-1", "", "",         ""},
      {"X|1|a|-5 N|2|a|1 _|1|b|7", "R|1|a|-5 N|2|a|1", "D|1|~|~ _|2|a|1", "A|1|a|-5 A|2|a|1"},
  });
  // clang-format on
}

TEST(View, AnUnpairedAfterImageIsNewOnlyWithState) {
  ExpectForms({}, {{"_|1|a|5", "_|1|a|5", "_|1|a|5", "A|1|a|5"}});
  const Delivery completed{.completed = true,
                           .fields = "K int key; Q int figure inversion"};
  EXPECT_EQ(completed.Of(kFull, "U|1|5"), "N|1|-5");
}

TEST(View, SetsTheSignOfInversionFieldsOnly) {
  const Delivery delivery{
      .fields =
          "K int key; I int figure inversion; W decimal(30,0) figure "
          "inversion; Q int figure"};
  EXPECT_EQ(delivery.Of(kNative, "U|1|10|10|1 W|1|10|10|1 U|1|7|~|1 V|1|7|~|1"),
            "_|1|-10|-10|1 X|1|10|10|1 _|1|-7|~|1 R|1|7|~|1");
  EXPECT_EQ(delivery.Of(kNative, "N|1|3|3|3 X|1|3|3|-3 _|1|4|4|4 R|1|4|4|-4"),
            "N|1|3|3|3 X|1|-3|-3|-3 _|1|4|4|4 R|1|-4|-4|-4");
  EXPECT_EQ(delivery.Of(kAdditive, "X|1|3|3|-3 U|1|4|4|4"), "A|1|-7|-7|1");

  RecordBatch twice = BatchOf(SchemaFrom(delivery.fields), "X|1|3|3|3");
  ApplyFactors(twice);
  ApplyFactors(twice);
  EXPECT_EQ(TextOf(twice), "X|1|3|3|3");
}

TEST(View, NativeImagesOfPlainQueuesPassThrough) {
  const std::vector<std::tuple<const char*, ImageForm, const char*>> cases = {
      {"ABR", kFull, "X|1|a|-5 _|1|a|7"},
      {"NEWD", kFull, "N|1|a|5"},
      {"AIM", kAfter, "_|1|a|5"},
      {"FULL", kAfter, ""},
      {"ADDD", kAdditive, "A|1|a|5"}};
  for (const auto& [process, form, queued] : cases) {
    const Delivery delivery{.process = process};
    EXPECT_EQ(delivery.MakeView(kNative).images(), form);
    EXPECT_TRUE(delivery.MakeView(kNative).PassesThrough(false, false));
    EXPECT_EQ(delivery.Of(kNative, queued), queued);
  }
}

TEST(View, ADeleteCarriesOnlyItsKey) {
  EXPECT_EQ(Delivery{.process = "AIMD"}.Of(kNative, "_|1|a|5 D|1|a|5 _|2|b|6"),
            "_|1|a|5 D|1|~|~ _|2|b|6");
}

TEST(View, NeverPassesAfterImagesOffAsAdditive) {
  EXPECT_EQ(Delivery{.process = "AIM"}.Of(kAdditive, "_|1|a|5"), "_|1|a|5");
}

TEST(View, DeliversListedFieldsWithTheirUnitsAndNeverHiddenOnes) {
  Delivery delivery{
      .fields = "K int key; C text; H text hidden; Q int figure unit=C"};
  const std::string_view queued = "X|1|EUR|a|-5 _|1|EUR|b|7";
  EXPECT_EQ(delivery.Of(kAdditive, queued), "A|1|EUR|2");
  EXPECT_TRUE(delivery.MakeView(kFull).whole_key());
  delivery.listed = {"q", "H"};
  EXPECT_EQ(delivery.Of(kFull, queued), "X|-5|EUR _|7|EUR");
  EXPECT_FALSE(delivery.MakeView(kFull).whole_key());
}

TEST(View, FurtherSelectionsCannotProbeHiddenFields) {
  EXPECT_THAT(Outcome(View::Make(
                  {"s"}, SchemaFrom("K int key; H text hidden selection"),
                  *FindProcess("ABR"), RangesOf("H~a*"))),
              HasSubstr("field H is hidden"));
}

TEST(CheckSubscribed, AllowsEachFormOnlyWhereItCanBeDerived) {
  const SchemaPtr schema = SchemaFrom(kItemFields);
  const auto forms = [&](std::string_view process, bool has_state) {
    std::vector<ImageForm> allowed;
    for (const ImageForm form : {kNative, kFull, kAfter, kAdditive}) {
      if (CheckSubscribed({"s", form}, *schema, *FindProcess(process),
                          has_state)
              .ok()) {
        allowed.push_back(form);
      }
    }
    return allowed;
  };
  const std::vector all = {kNative, kFull, kAfter, kAdditive};
  EXPECT_EQ(forms("ABR", false), all);
  EXPECT_EQ(forms("NEWD", false), all);
  EXPECT_EQ(forms("AIMD", false), (std::vector{kNative, kAfter}));
  EXPECT_EQ(forms("ADDD", false), (std::vector{kNative, kAdditive}));
  for (const Process& process : Processes()) {
    EXPECT_EQ(forms(process.name, true), all);
  }
}

TEST(CheckSubscribed, NamesTheWayOut) {
  const auto check = [](const std::vector<std::string>& listed,
                        std::string_view where, bool has_state = false) {
    return Outcome(CheckSubscribed(
        {"s", kNative, listed, RangesOf(where)},
        *SchemaFrom("K int key; P text selection; T text; H text hidden"),
        *FindProcess("AIM"), has_state));
  };
  EXPECT_EQ(check({"t"}, "K=1"), "OK");
  EXPECT_EQ(check({}, "P=a", true), "OK");
  EXPECT_THAT(check({}, "P=a"), HasSubstr("keep_state = true"));
  EXPECT_THAT(check({}, "T=a", true), HasSubstr("selection = true"));
  EXPECT_THAT(check({}, "K=x"), HasSubstr("not a valid int"));
  EXPECT_THAT(check({"H"}, ""), HasSubstr("hidden"));
  EXPECT_THAT(check({"Z"}, ""), HasSubstr("no field \"Z\""));
  EXPECT_THAT(check({"T", "t"}, ""), HasSubstr("listed twice"));
}

}  // namespace
}  // namespace deltaq
