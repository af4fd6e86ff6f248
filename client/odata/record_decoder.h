#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "client/odata/page.h"
#include "deltaq/process.h"
#include "model/text/column_map.h"

namespace deltaq::odata {

// Gets a value for each field, valid during the call.
using RecordVisitor =
    std::function<absl::Status(RecordMode, std::span<const Value>)>;

// Turns the entities of one init, delta or full extraction into the records of
// one LUW. What the process cannot express exactly is refused.
class RecordDecoder {
 public:
  struct Options {
    // What messages call the entities.
    std::string set;
    // Properties match its fields by name or alias, and others are ignored.
    SchemaPtr schema;
    // Null for a snapshot, which takes only whole rows.
    const Process* process = nullptr;
    // The server then checks each image against the stored row.
    bool keeps_state = false;
    // The entities are changes, so each must say which image it is.
    bool is_delta = false;
  };

  RecordDecoder(Options options, RecordVisitor visit);

  absl::Status Add(Entity entity);
  // Call it after the last entity. Fails with MISMATCH if a before image has
  // had no after image.
  absl::Status Finish() const;

  uint64_t entities() const { return entities_; }

 private:
  enum class Image : uint8_t { kNew, kAfter, kBefore, kDeletion, kDifference };

  absl::Status SortMembers(Entity entity);
  absl::StatusOr<Image> ReadImage() const;
  absl::Status ReadValues(bool only_key);
  // Returns whether the row's key was awaiting its after image.
  absl::StatusOr<bool> Pair(Image image);
  absl::Status AddSigned(Image image, bool follows_before_image);
  bool HasOnlyKey() const;
  absl::Status Refuse(std::string_view problem) const;
  absl::Status CannotTake(Image image, std::string_view advice) const;

  const Options options_;
  const RecordVisitor visit_;
  const text::ColumnMap columns_;
  // The members of the last entity by position, each with its index in cells_.
  std::vector<std::pair<std::string, size_t>> places_;
  // One for each field, then the change mode and the counter.
  std::vector<text::TextCell> cells_;
  std::vector<std::string> buffers_;
  std::vector<Value> values_;
  absl::flat_hash_set<std::string> unpaired_keys_;
  uint64_t entities_ = 0;
};

}  // namespace deltaq::odata
