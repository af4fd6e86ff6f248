#include <random>

#include "model/text/spelling.h"
#include "tests/model/tables.h"

namespace deltaq::text {
namespace {

// Returns a usual spelling with up to two characters changed, added or removed.
std::string DrawSpelling(std::mt19937& random) {
  const std::vector<std::string> usual = {"0",
                                          "-12",
                                          "007",
                                          "1.5",
                                          "12.345",
                                          "-999.99",
                                          "123456789012345678",
                                          "2024-02-29",
                                          "0001-01-01",
                                          "9999-12-31",
                                          "abc"};
  using std::string_view_literals::operator""sv;
  constexpr std::string_view kCharacters = "0123456789..--, +e\0\xC3"sv;
  std::string text = usual[random() % usual.size()];
  for (size_t edits = random() % 3; edits > 0; --edits) {
    const size_t place = random() % (text.size() + 1);
    const size_t removed = random() % 2;
    const size_t added = text.size() == 1 ? 1 : random() % 2;
    text.replace(place, removed, added,
                 kCharacters[random() % kCharacters.size()]);
  }
  return text;
}

TEST(UsualSpellingTest, GivesTheSameValuesAsTheFullReading) {
  const std::vector<Field> fields = FieldsOf(
      "A text; B text(3); C numc(3); D int; E decimal(5,2); F decimal(18,3); "
      "G decimal(38,20); H decimal(2,2); I date");
  std::mt19937 random(1);
  for (const std::optional<char> separator :
       std::vector<std::optional<char>>{std::nullopt, '.', ','}) {
    const Spelling spelling({.decimal_separator = separator});
    int compared = 0;
    for (int i = 0; i < 100'000; ++i) {
      const FieldType& type = fields[random() % fields.size()].type;
      const std::string text = DrawSpelling(random);
      Value quick;
      if (!spelling.ReadUsual(type, text, quick)) {
        continue;
      }
      std::string buffer;
      const absl::StatusOr<Value> full = spelling.Read(type, text, buffer);
      ASSERT_TRUE(full.ok() && *full == quick)
          << text << " as " << type.ToString() << ": " << Outcome(full);
      ++compared;
    }
    EXPECT_GT(compared, 20'000);
  }
}

}  // namespace
}  // namespace deltaq::text
