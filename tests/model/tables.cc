#include "tests/model/tables.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "model/rules/selection.h"

namespace deltaq {
namespace {

std::vector<std::string> Split(std::string_view text, char separator) {
  return absl::StrSplit(std::string(text), separator);
}

std::vector<std::string> Words(std::string_view text, char separator = ' ') {
  std::vector<std::string> words = Split(text, separator);
  std::erase(words, "");
  return words;
}

}  // namespace

std::vector<Field> FieldsOf(std::string_view text) {
  std::vector<Field> fields;
  for (const std::string& definition : Words(text, ';')) {
    const std::vector<std::string> words = Words(definition);
    Field field{words.at(0), FieldType::Parse(words.at(1)).value()};
    for (const std::string& word : std::span(words).subspan(2)) {
      field.key |= word == "key";
      field.key_figure |= word == "figure";
      field.selection |= word == "selection";
      field.hidden |= word == "hidden";
      field.inversion |= word == "inversion";
      if (word.starts_with("unit=")) {
        field.unit = word.substr(5);
      } else if (word.starts_with("alias=")) {
        field.aliases.push_back(word.substr(6));
      }
    }
    fields.push_back(field);
  }
  return fields;
}

SchemaPtr SchemaFrom(std::string_view text) {
  return std::make_shared<const Schema>(FieldsOf(text));
}

RecordBatch BatchOf(const SchemaPtr& schema, std::string_view text) {
  RecordBatch batch(schema);
  for (const std::string& record : Words(text)) {
    const std::vector<std::string> cells = Split(record, '|');
    std::vector<std::optional<std::string_view>> texts(cells.begin() + 1,
                                                       cells.end());
    std::ranges::replace(texts, std::optional<std::string_view>("~"),
                         std::nullopt);
    const RecordMode mode = ParseMode(cells[0] == "_" ? "" : cells[0]).value();
    EXPECT_EQ(Outcome(batch.AddText(mode, texts)), "OK");
  }
  return batch;
}

std::string TextOf(const RecordBatch& batch) {
  std::string text;
  for (size_t record = 0; record < batch.size(); ++record) {
    const std::string_view mode = ModeName(batch.mode(record));
    text.append(record == 0 ? "" : " ").append(mode.empty() ? "_" : mode);
    for (size_t field = 0; field < batch.schema().size(); ++field) {
      const Value value = batch.value(record, field);
      text.append(IsNull(value) ? "|~" : "|");
      FormatValue(batch.schema()[field].type, value, text);
    }
  }
  return text;
}

std::vector<Range> RangesOf(std::string_view text) {
  std::vector<Range> ranges;
  for (const std::string& expression : Words(text)) {
    ranges.push_back(ParseRange(expression).value());
  }
  return ranges;
}

std::string Outcome(const absl::Status& status) {
  return status.ok() ? "OK"
                     : fmt::format("{}: {}", ReasonName(ReasonOf(status)),
                                   MessageOf(status));
}

}  // namespace deltaq
