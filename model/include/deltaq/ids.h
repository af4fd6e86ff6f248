#pragma once

#include <cstdint>
#include <type_traits>

namespace deltaq {

// A LUW's number in its source system: 1, 2, 3... Zero is before the first.
enum class Position : uint64_t {};

// A request's id. Later requests have higher ones, and none is reused.
enum class RequestId : uint64_t {};

// The plain number behind a position or an id.
template <typename Id>
  requires std::is_enum_v<Id>
constexpr std::underlying_type_t<Id> Number(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

}  // namespace deltaq
