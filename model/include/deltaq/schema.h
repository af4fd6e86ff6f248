#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "deltaq/value.h"

namespace deltaq {

// See Field in definitions.proto.
struct Field {
  bool operator==(const Field&) const = default;

  std::string name;
  FieldType type;
  bool key = false;
  bool key_figure = false;
  bool selection = false;
  bool hidden = false;
  bool inversion = false;
  std::string unit;
  std::vector<std::string> aliases;
  std::string description;
  std::string renamed_from;
  std::string native_type;
};

// An immutable list of fields.
class Schema {
 public:
  explicit Schema(std::vector<Field> fields);

  const std::vector<Field>& fields() const { return fields_; }
  size_t size() const { return fields_.size(); }
  const Field& operator[](size_t index) const { return fields_[index]; }

  // Field indexes, ascending.
  const std::vector<size_t>& keys() const { return keys_; }
  const std::vector<size_t>& key_figures() const { return key_figures_; }

  // Returns the index of the field with this name, in any letter case. It does
  // not match aliases.
  std::optional<size_t> Find(std::string_view name) const;

  // A hash of the names and types in their order: all that a package's layout
  // depends on.
  uint64_t id() const { return id_; }

 private:
  std::vector<Field> fields_;
  std::vector<size_t> keys_;
  std::vector<size_t> key_figures_;
  uint64_t id_ = 0;
};

using SchemaPtr = std::shared_ptr<const Schema>;

}  // namespace deltaq
