#include "model/batch/key.h"
#include "model/rules/definition_changes.h"
#include "model/rules/definition_rules.h"
#include "tests/model/tables.h"

namespace deltaq {
namespace {

DataSource Defined(std::string_view fields,
                   const std::string& process = "ABR") {
  return {.name = "s", .process = process, .fields = FieldsOf(fields)};
}

TEST(Names, SapsOwnWorkAndPathsDoNot) {
  for (const char* name : {"2LIS_11_VAITM", "0MATERIAL_ATTR", "/BIC/X"}) {
    EXPECT_EQ(Outcome(CheckSourceName(name)), "OK");
    EXPECT_EQ(Outcome(CheckFieldName(name)), "OK");
  }
  EXPECT_EQ(FileNameOf("/BIC/X"), "#BIC#X");
  EXPECT_EQ(Outcome(CheckFieldName("Größe in m")), "OK");
  for (const std::string& name : std::vector<std::string>{
           "", "..", "/../x", "-x", "a.b", "a,b", "a=b", "a\"", " a", "a\n",
           "caf\xE9", std::string(64, 'a')}) {
    EXPECT_FALSE(CheckSourceName(name).ok()) << name;
    EXPECT_FALSE(CheckFieldName(name).ok()) << name;
  }
  EXPECT_FALSE(CheckSourceName("/a/b/c").ok());
  EXPECT_FALSE(CheckName("subscription", "/BIC/X").ok());
}

TEST(CheckDefinition, RefusesFieldsThatContradictThemselves) {
  // clang-format off
  const std::vector<std::pair<std::string_view, std::string_view>> cases = {
      {"",                                       "at least one field"},
      {"A int",                                  "process ABR needs a key"},
      {"K float key",                            "float cannot be a key"},
      {"K int key figure",                       "cannot be a key figure"},
      {"K int key hidden; A int",                "cannot be hidden"},
      {"K int key; k int",                       "names both"},
      {"K int key; A int alias=k",               "names both"},
      {"K int key; A int alias=0storno",         "the record mode"},
      {"K int key; RoCancel text",               "record mode's column"},
      {"K int key; Q float figure",              "int or decimal"},
      {"K int key; Q int inversion",             "key_figure = true"},
      {"K int key; Q int figure selection",      "not to key figures"},
      {"K int key; Q int figure unit=C",         "is not a field"},
      {"K int key; Q int figure unit=Q",         "cannot be a key figure"},
      {"K int key; Q int figure unit=C; C text hidden",        "cannot be hidden"},
      {"K int key; Q int figure unit=C hidden; C text hidden", "OK"},
  };
  // clang-format on
  for (const auto& [fields, expected] : cases) {
    EXPECT_THAT(Outcome(CheckDefinition(Defined(fields))), HasSubstr(expected));
  }
}

TEST(CheckDefinition, HoldsSettingsToTheProcess) {
  EXPECT_TRUE(CheckDefinition(Defined("K int key", "full"))->keep_state);
  EXPECT_THAT(Outcome(CheckDefinition(Defined("K int key", "ZZZ"))),
              HasSubstr("use one of ABR, "));

  DataSource source = Defined("Q int figure", "ADDD");
  EXPECT_EQ(Outcome(CheckDefinition(source)), "OK");
  source.keep_state = true;
  EXPECT_THAT(Outcome(CheckDefinition(source)), HasSubstr("state needs a key"));
  source.fields = FieldsOf("K int key");
  source.awaits_setup = true;
  EXPECT_THAT(Outcome(CheckDefinition(source)), HasSubstr("cannot await"));
}

TEST(CheckChange, AllowsOnlyWhatOldRecordsSurvive) {
  // clang-format off
  const std::vector<std::tuple<std::string, std::string, std::string_view>> cases = {
      {"A text(4)",      "N int; A text(5) selection",  "OK"},
      {"A text(4)",      "A text hidden alias=B",       "OK"},
      {"A decimal(5,2)", "A decimal(30,2)",             "OK"},
      {"A text",         "A text(9)",                   "cannot change from text to text(9)"},
      {"A decimal(5,2)", "A decimal(6,3)",              "OK"},
      {"A decimal(5,2)", "A decimal(5,3)",              "as decimal(6,3) would"},
      {"A decimal(5,2)", "A decimal(4,2)",              "cannot change from"},
      {"A numc(4)",      "A numc(5)",                   "OK"},
      {"A numc(4) key",  "A numc(5) key",               "it is a key"},
      {"A int",          "A text(20)",                  "OK"},
      {"A int",          "A text(19)",                  "cannot change from"},
      {"A text(3)",      "A int",                       "allow a refill"},
      {"A int",          "A float",                     "cannot change from"},
      {"A int",          "",                            "hidden = true"},
      {"A int",          "a int",                       "renamed"},
      {"A int",          "A int figure",                "key_figure"},
      {"A int figure",   "A int figure inversion",      "inversion"},
      {"A int",          "A int key",                   "the key cannot change"},
      {"A int",          "A int; N int key",            "the key cannot change"},
  };
  // clang-format on
  for (const auto& [from, to, expected] : cases) {
    EXPECT_THAT(Outcome(CheckChange(Defined("K int key;" + from),
                                    Defined("K int key;" + to))),
                HasSubstr(expected));
  }
  EXPECT_FALSE(CheckChange(Defined("A int key; B int key"),
                           Defined("B int key; A int key"))
                   .ok());
}

TEST(CheckChange, StateCanBeGainedButNotLost) {
  for (const std::string process : {"AIM", "ADDD"}) {
    const DataSource plain = Defined("K int key", process);
    DataSource with_state = plain;
    with_state.keep_state = true;
    with_state.retention = absl::Hours(1);
    EXPECT_EQ(CheckChange(plain, with_state).ok(), process == "AIM");
    EXPECT_FALSE(CheckChange(with_state, plain).ok());
    EXPECT_FALSE(CheckChange(plain, Defined("K int key", "ABR")).ok());
  }
}

RecordBatch ConformByName(const RecordBatch& batch, const SchemaPtr& schema) {
  std::vector<FieldOrigin> origins;
  for (const Field& field : schema->fields()) {
    FieldOrigin& origin = origins.emplace_back();
    if (const auto index = batch.schema().Find(field.name)) {
      origin = {index, {batch.schema()[*index].type, field.type}};
    }
  }
  return Conform(batch, schema, origins);
}

TEST(Conform, ConvertsEachValueToItsNewType) {
  const RecordBatch old = BatchOf(
      SchemaFrom("A decimal(5,2); B int; C numc(3); D numc(3); E date; F bool; "
                 "G decimal(4,1); H decimal(18,0)"),
      "N|-1.50|-7|012|012|2026-03-01|true|0.5|42 N|~|~|~|~|~|~|~|~");
  const SchemaPtr schema = SchemaFrom(
      "A decimal(30,4); B decimal(21,2); C numc(5); D int; E timestamp; F int; "
      "G text; H int");
  EXPECT_EQ(TextOf(ConformByName(old, schema)),
            "N|-1.5000|-7.00|00012|12|2026-03-01T00:00:00Z|1|0.5|42 "
            "N|~|~|~|~|~|~|~|~");
}

TEST(Conform, KeepsValuesAndKeysUnderAWiderSchema) {
  const RecordBatch old =
      BatchOf(SchemaFrom("K decimal(5,2) key; T text(2) key; Q decimal(5,0)"),
              "N|-1.50|ab|7 R|2.00|c|~");
  const RecordBatch wider = ConformByName(
      old,
      SchemaFrom("N text; K decimal(30,2) key; Q decimal(19,0); T text key"));
  EXPECT_EQ(TextOf(wider), "N|~|-1.50|7|ab R|~|2.00|~|c");
  EXPECT_EQ(TextOf(ConformByName(wider, old.schema_ptr())), TextOf(old));

  std::string old_key;
  std::string wider_key;
  AppendKey(old, 0, old_key);
  AppendKey(wider, 0, wider_key);
  EXPECT_EQ(old_key, wider_key);
  EXPECT_EQ(DescribeKey(wider, 0), "K=-1.50, T=ab");
}

}  // namespace
}  // namespace deltaq
