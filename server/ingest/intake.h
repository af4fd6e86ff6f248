#pragma once

#include <cstdint>
#include <string>

#include "deltaq/v1/records.pb.h"
#include "model/rules/luw_check.h"
#include "server/commit/environment.h"
#include "server/format/definition.h"

namespace deltaq::server {

// What records will take once they are decoded.
struct DecodedSize {
  size_t bytes = 0;
  size_t values = 0;
};

// Measures records without decoding them.
DecodedSize MeasureRecords(const v1::Records& records,
                           const Definition& definition);

// Fails if one message may not hold that much.
absl::Status CheckMessageSize(const DecodedSize& size, const Limits& limits);

// Takes in one DataSource's records of one LUW: decodes, hashes and checks
// them. It needs no lock, and runs outside the commit.
class Intake {
 public:
  // What the records are. The hashes of named LUWs depend on these numbers.
  enum class Content : uint8_t {
    kChanges = 0,
    // A snapshot or a setup.
    kWhole = 1,
    // Changes that follow the deletion of all rows.
    kChangesAfterTruncation = 2,
  };

  struct Options {
    Content content = Content::kChanges;
    // Only a named LUW needs its hash.
    bool hashed = false;
  };

  struct Checked {
    // Under the definition's latest schema.
    RecordBatch records;
    // Their encoding, if they arrived in exactly that. Otherwise empty.
    std::string package;
  };

  Intake(DefinitionPtr definition, const Limits& limits, Options options);

  const DefinitionPtr& definition() const { return definition_; }

  absl::Status Add(v1::Records records);

  // The first step of Add, which checks no value. It hashes the records as they
  // were sent, before it converts them.
  absl::StatusOr<Checked> Decode(v1::Records records);

  bool has_added() const { return added_.has_value(); }
  // Checks and hands over what was added since the last call.
  absl::StatusOr<Checked> Take();
  absl::Status Finish() const { return check_.Finish(); }

  size_t held_bytes() const { return check_.held_bytes(); }

  // The same for the same values, in whatever encoding, packages and schema
  // version they came, and however the DataSource has changed since that
  // version. A value that is sent with more places, or as text, is another one.
  uint64_t hash() const { return hash_; }

 private:
  void AddToHash(const RecordBatch& records, uint32_t version);

  DefinitionPtr definition_;
  LuwCheck check_;
  bool hashed_;
  uint64_t hash_ = 0;
  std::optional<Checked> added_;
};

}  // namespace deltaq::server
