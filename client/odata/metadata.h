#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/value.h"

namespace deltaq::odata {

// The two properties that say which image an entity is.
inline constexpr std::string_view kChangeMode = "ODQ_CHANGEMODE";
inline constexpr std::string_view kEntityCounter = "ODQ_ENTITYCNTR";

struct Property {
  std::string name;
  FieldType type;
  bool key = false;
  // Whether its values add up. Absent if no property of the set has a role.
  std::optional<bool> key_figure;
  std::string label;
  // The property that has its currency or unit, or empty.
  std::string unit;
};

struct EntitySet {
  // Whether the key leaves out some property. If it does not, a changed row
  // looks like a new one, so the user must name the key.
  bool HasUsableKey() const;

  std::string label;
  bool tracks_changes = false;
  // Without the two above.
  std::vector<Property> properties;
  // The names of further properties, whose types no field holds.
  std::vector<std::string> unreadable;
};

// Finds the set in a $metadata document. Safe on any bytes.
absl::StatusOr<EntitySet> ParseMetadata(std::string_view edmx,
                                        std::string_view set);

}  // namespace deltaq::odata
