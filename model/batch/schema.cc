#include "deltaq/schema.h"

#include <xxhash.h>

#include <utility>

#include "absl/strings/match.h"

namespace deltaq {

Schema::Schema(std::vector<Field> fields) : fields_(std::move(fields)) {
  std::string layout;
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = fields_[i];
    if (field.key) {
      keys_.push_back(i);
    }
    if (field.key_figure) {
      key_figures_.push_back(i);
    }
    layout.append(field.name).append(":");
    layout.append(field.type.ToString()).append(";");
  }
  id_ = XXH3_64bits(layout.data(), layout.size());
}

std::optional<size_t> Schema::Find(std::string_view name) const {
  for (size_t i = 0; i < fields_.size(); ++i) {
    if (fields_[i].name.size() == name.size() &&
        absl::EqualsIgnoreCase(fields_[i].name, {name.data(), name.size()})) {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace deltaq
