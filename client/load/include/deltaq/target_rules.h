#pragma once

// What each kind of target does with each image.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq {

enum class TargetKind : uint8_t {
  kDso,      // The current row of each key.
  kDsoSum,   // One row for each key, whose key figures add up.
  kCube,     // Rows that add up to the source.
  kPsa,      // Every record as delivered.
  kHistory,  // Every version of each row.
};

// "dso", "dso-sum", "cube", "psa" and "history".
std::string_view KindName(TargetKind kind);
std::optional<TargetKind> ParseKind(std::string_view name);

inline bool HasKey(TargetKind kind) {
  return kind == TargetKind::kDso || kind == TargetKind::kDsoSum ||
         kind == TargetKind::kHistory;
}

// Whether the target holds what the source no longer has, so that no reload
// could bring it back.
inline bool KeepsPast(TargetKind kind) {
  return kind == TargetKind::kPsa || kind == TargetKind::kHistory;
}

enum class Effect : uint8_t {
  kUpsert,
  kAdd,  // Adds the key figures and overwrites the rest.
  kDelete,
  kAppend,
  kIgnore,
  kRefuse,
};

Effect EffectOf(RecordMode image, TargetKind kind);

// Fails if the view's images would give wrong figures in this kind of target.
// The message names a combination that works.
absl::Status CheckPairing(const v1::SourceView& view, TargetKind kind);

// What a run of records does to a target with a key. Each batch has a key at
// most once, so its order is free, but `deleted` comes before `written`.
struct NetChanges {
  // The rows to delete. Only their keys matter, and the target may lack them.
  RecordBatch deleted;
  // A dso upserts these. A dso-sum adds them.
  RecordBatch written;
  // They all came as new images, so the target should lack their keys. That is
  // only a hint for speed: it may have them, as after an init without data.
  bool written_are_new = false;
};

// Nets records by key, for a dso or a dso-sum. Applying the results in order
// equals applying the records one by one. There are several only where a net
// key figure would not fit its type.
absl::StatusOr<std::vector<NetChanges>> NetByKey(const RecordBatch& records,
                                                 TargetKind kind);

}  // namespace deltaq
