#pragma once

// A row of the state: three varints (touched, changed, schema version) and then
// each field's value. A tombstone has version 0 and no values.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/format/definition.h"

namespace deltaq::server {

// Stands for the position of a large LUW, which has none until it commits.
inline constexpr Position kStagedPosition{UINT64_MAX};

struct StoredRow {
  // Points into `bytes`.
  static absl::StatusOr<StoredRow> Parse(std::string_view bytes);
  std::string Serialize() const;

  bool live() const { return schema_version != 0; }

  // The latest LUW that named the key, even if it changed nothing.
  Position touched{};
  Position changed{};
  uint32_t schema_version = 0;
  std::string_view values;
};

// Replaces `out`.
void EncodeValues(std::span<const Value> values, std::string& out);

// Reads rows of any version as rows of a definition's latest one.
class RowDecoder {
 public:
  explicit RowDecoder(DefinitionPtr definition);

  // `row` is live. Fields newer than it are null. The values point into it.
  absl::Status Decode(const StoredRow& row, std::vector<Value>& values);

  // Whether a row that Decode has read has had this field.
  bool Knows(const StoredRow& row, size_t field) const;

 private:
  DefinitionPtr definition_;
  // For each version met so far, where its fields are in the latest one.
  std::vector<std::vector<size_t>> places_;
};

}  // namespace deltaq::server
