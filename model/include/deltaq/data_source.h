#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "deltaq/schema.h"

namespace deltaq {

// These numbers are the wire's and the store's.
enum class SourceKind : uint8_t {
  kTransaction = 1,
  kAttributes = 2,
  kTexts = 3
};
enum class UpdateMode : uint8_t { kDirect = 1, kQueued = 2 };
enum class OnMismatch : uint8_t { kRefuse = 1, kCorrect = 2 };
enum class OnRepeatedKey : uint8_t { kLast = 1, kRefuse = 2 };

// See DataSource in definitions.proto.
struct DataSource {
  bool operator==(const DataSource&) const = default;

  std::string name;
  std::string description;
  SourceKind kind = SourceKind::kTransaction;
  std::string process;
  std::vector<Field> fields;
  bool keep_state = false;
  bool awaits_setup = false;
  UpdateMode update_mode = UpdateMode::kDirect;
  // If zero, queued LUWs are collected only on demand.
  absl::Duration collect_every;
  OnMismatch on_mismatch = OnMismatch::kRefuse;
  absl::Duration retention = absl::Hours(7 * 24);
  uint32_t max_delete_percent = 20;
  std::map<std::string, std::string> file;
  OnRepeatedKey on_repeated_key = OnRepeatedKey::kLast;
};

}  // namespace deltaq
