#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace deltaq::cli {

// A JSON value, for writing only. A default one is null.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  Json() = default;
  // NOLINTBEGIN(google-explicit-constructor): members read as literals.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  template <std::integral Number>
  Json(Number number) : text_(std::to_string(number)) {}
  Json(bool truth) : text_(truth ? "true" : "false") {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  // `literal` is a number, true or false, as JSON spells it.
  static Json Literal(std::string literal);
  static Json Object(const Members& members);
  static Json Array(const std::vector<Json>& items);

  // An array of what `convert` makes of each item.
  template <typename Items, typename Convert>
  static Json Array(const Items& items, const Convert& convert) {
    std::vector<Json> converted;
    converted.reserve(items.size());
    for (const auto& item : items) {
      converted.emplace_back(convert(item));
    }
    return Array(converted);
  }

  // An array of strings or numbers.
  template <typename Items>
  static Json ArrayOf(const Items& items) {
    return Array(std::vector<Json>(items.begin(), items.end()));
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_ = "null";
};

// As one line on standard output.
absl::Status Print(const Json::Members& object);

}  // namespace deltaq::cli
