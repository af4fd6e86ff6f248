#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "nlohmann/json_fwd.hpp"

namespace deltaq::cli {

// An immutable JSON value for a command's output. A default one is null. It
// wraps nlohmann-json, whose braces cannot tell an object from a list of pairs,
// and whose header is slow to compile.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  Json() = default;
  // NOLINTBEGIN(google-explicit-constructor): members read as literals.
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  template <std::integral Number>
  Json(Number number)
      : Json(Of(std::conditional_t<std::is_signed_v<Number>, int64_t, uint64_t>{
            number})) {}
  Json(bool truth);
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  // NOLINTEND(google-explicit-constructor)

  // `literal` is a number, true or false, as JSON spells it.
  static Json Literal(std::string_view literal);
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

  // Returns one line without spaces. Members keep their order.
  std::string ToString() const;

 private:
  template <typename T>
  static Json Holding(T&& value);
  static Json Of(int64_t number);
  static Json Of(uint64_t number);
  nlohmann::ordered_json Copy() const;

  // Null for JSON's null.
  std::shared_ptr<const nlohmann::ordered_json> value_;
};

// Prints the object as one line on standard output.
absl::Status Print(const Json::Members& object);

}  // namespace deltaq::cli
