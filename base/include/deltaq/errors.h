#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace deltaq {

// Why something was refused. Each reason has one canonical code, named above
// its group, and travels by name: kInvalidRecord is INVALID_RECORD.
enum class Reason : uint8_t {
  // The status did not come from deltaq, or from a newer release.
  kUnknown,

  // INVALID_ARGUMENT
  kInvalidArgument,
  kInvalidDefinition,
  kInvalidRecord,
  kLimitExceeded,

  // NOT_FOUND
  kUnknownSystem,
  kUnknownSource,
  kUnknownSubscription,
  kUnknownRequest,
  kUnknownLuw,

  // ALREADY_EXISTS
  kNameReused,
  kSubscriptionExists,
  kAlreadyReversed,

  // FAILED_PRECONDITION
  kUnknownSchema,
  kIncompatibleChange,
  kImpossibleSubscription,
  kSourceInUse,
  kMismatch,
  kMassDeletion,
  kStaleSnapshot,
  kNeedsState,
  kAwaitsSetup,
  kNotReversible,
  kNeedsInit,
  kAlreadyInitialized,
  kRequestOpen,
  kRequestClosed,
  kNotDelivered,
  kCutOff,
  kCheckpointConflict,
  kExtractorFailed,
  kUnsupported,

  // OUT_OF_RANGE
  kPurged,

  // ABORTED: somebody else got there first.
  kStaleAttempt,
  kStaleSequence,
  kReaderActive,
  kPointerMoved,

  // UNAVAILABLE: the same call may succeed later.
  kUnavailable,
  kOverloaded,
  kDiskFull,
  kNotOwner,

  // UNAUTHENTICATED, PERMISSION_DENIED and DATA_LOSS
  kUnauthenticated,
  kForbidden,
  kDamaged,

  // FAILED_PRECONDITION
  kSubscriptionChanged,
};

// The message says what happened and what to do.
absl::Status Error(Reason reason, std::string_view message);

Reason ReasonOf(const absl::Status& status);
std::string_view ReasonName(Reason reason);
std::string_view MessageOf(const absl::Status& status);

inline bool IsRetryable(const absl::Status& status) {
  return absl::IsUnavailable(status);
}

// The record that made a LUW fail.
struct RecordPlace {
  std::string source;
  // From 1, among its DataSource's records in the LUW.
  uint64_t record = 0;
  // Empty if the fault is not one field's.
  std::string field;
};

// Reads "orders, record 3, field NETWR: <problem>".
absl::Status RecordError(Reason reason, const RecordPlace& place,
                         std::string_view problem);
std::optional<RecordPlace> PlaceOf(const absl::Status& status);

// A RecordError's message without its place, for callers that know a better
// one, such as a line of a file.
std::string_view ProblemOf(const absl::Status& status);

// kNotOwner. `owner` is an address, or empty while there is none.
absl::Status NotOwnerError(std::string_view system, std::string_view owner);
std::string OwnerOf(const absl::Status& status);

}  // namespace deltaq
