#include "client/cli/json.h"

#include "client/cli/terminal.h"
#include "model/text/record_writer.h"

namespace deltaq::cli {

Json::Json(std::string_view text) {
  text_.clear();
  text::AppendJsonString(text, text_);
}

Json Json::Literal(std::string literal) {
  Json json;
  json.text_ = std::move(literal);
  return json;
}

Json Json::Object(const Members& members) {
  std::string text;
  for (const auto& [name, value] : members) {
    text += text.empty() ? "" : ",";
    text::AppendJsonString(name, text);
    text += ':';
    text += value.text_;
  }
  return Literal("{" + text + "}");
}

Json Json::Array(const std::vector<Json>& items) {
  std::string text;
  for (const Json& item : items) {
    text += text.empty() ? "" : ",";
    text += item.text_;
  }
  return Literal("[" + text + "]");
}

absl::Status Print(const Json::Members& object) {
  return Print(Json::Object(object).text() + "\n");
}

}  // namespace deltaq::cli
