#include "client/cli/json.h"

#include "client/cli/terminal.h"
#include "nlohmann/json.hpp"

namespace deltaq::cli {

template <typename T>
Json Json::Holding(T&& value) {
  Json json;
  json.value_ =
      std::make_shared<const nlohmann::ordered_json>(std::forward<T>(value));
  return json;
}

Json::Json(std::string_view text) : Json(Holding(text)) {}
Json::Json(bool truth) : Json(Holding(truth)) {}
Json Json::Of(int64_t number) { return Holding(number); }
Json Json::Of(uint64_t number) { return Holding(number); }

Json Json::Literal(std::string_view literal) {
  return Holding(nlohmann::ordered_json::parse(literal));
}

Json Json::Object(const Members& members) {
  auto object = nlohmann::ordered_json::object();
  for (const auto& [name, value] : members) {
    object[name] = value.Copy();
  }
  return Holding(std::move(object));
}

Json Json::Array(const std::vector<Json>& items) {
  auto array = nlohmann::ordered_json::array();
  for (const Json& item : items) {
    array.push_back(item.Copy());
  }
  return Holding(std::move(array));
}

nlohmann::ordered_json Json::Copy() const {
  return value_ ? *value_ : nlohmann::ordered_json();
}

std::string Json::ToString() const {
  return value_ ? value_->dump(-1, ' ', /*ensure_ascii=*/false,
                               nlohmann::ordered_json::error_handler_t::replace)
                : "null";
}

absl::Status Print(const Json::Members& object) {
  return Print(Json::Object(object).ToString() + "\n");
}

}  // namespace deltaq::cli
