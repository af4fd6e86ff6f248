#pragma once

// A row of the state: three varints (as of, changed, schema version) and then
// each field's value. A tombstone has version 0 and no values.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "server/format/definition.h"

namespace deltaq::server {

// Stands for the position of a large LUW, which has none until it commits.
inline constexpr Position kStagedPosition{UINT64_MAX};

struct StoredRow {
  // The result points into `bytes`.
  static absl::StatusOr<StoredRow> Parse(std::string_view bytes);
  std::string Serialize() const;
  // Returns where the row ends. `out` has room for MaxSerializedBytes.
  char* SerializeTo(char* out) const;
  size_t MaxSerializedBytes() const;

  bool live() const { return schema_version != 0; }

  // How new our knowledge of the key is: the position of the latest push that
  // named it, even if that changed nothing, or the base of the snapshot that
  // wrote the row.
  Position as_of{};
  // The LUW that last changed the row, or the base of the state's first fill.
  Position changed{};
  uint32_t schema_version = 0;
  std::string_view values;
};

// Replaces the content of `out` with the values of a row.
void EncodeValues(std::span<const Value> values, std::string& out);

// The same for all records of a batch, without reading their values first.
class EncodedRecords {
 public:
  EncodedRecords() = default;
  explicit EncodedRecords(const RecordBatch& records);

  std::string_view operator[](size_t record) const {
    return {bytes_.get() + bounds_[record], bytes_.get() + bounds_[record + 1]};
  }

 private:
  std::unique_ptr<char[]> bytes_;
  std::vector<size_t> bounds_;
};

// Reads rows of any version as rows of a definition's latest one.
class RowDecoder {
 public:
  explicit RowDecoder(DefinitionPtr definition);

  // The values point into the row or, until the next call, into this decoder.
  // Fields that are newer than the row are null.
  // REQUIRES: the row is live.
  absl::Status Decode(const StoredRow& row, std::vector<Value>& values);

  // Whether the field existed when the row was stored.
  // REQUIRES: Decode has read the row.
  bool Knows(const StoredRow& row, size_t field) const;

 private:
  // What becomes of one value of a stored row.
  struct StoredField {
    FieldType::Kind kind;
    // Its place in the latest schema. Absent if the field has been dropped.
    std::optional<size_t> place;
    FieldOrigin origin;
    // Holds the value if it has to be converted.
    std::string buffer;
  };

  absl::Status LearnVersion(uint32_t version);

  DefinitionPtr definition_;
  // For each version met so far, its fields.
  std::vector<std::vector<StoredField>> versions_;
};

}  // namespace deltaq::server
