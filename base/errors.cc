#include "deltaq/errors.h"

#include <algorithm>
#include <array>

#include "absl/strings/cord.h"
#include "base/utf8.h"
#include "base/wire_error.h"
#include "deltaq/v1/records.pb.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

using Code = absl::StatusCode;

struct ReasonRow {
  Reason reason;
  std::string_view name;
  Code code;
};

// clang-format off
constexpr auto kReasons = std::to_array<ReasonRow>({
    {Reason::kUnknown,                "UNKNOWN",                 Code::kUnknown},
    {Reason::kInvalidArgument,        "INVALID_ARGUMENT",        Code::kInvalidArgument},
    {Reason::kInvalidDefinition,      "INVALID_DEFINITION",      Code::kInvalidArgument},
    {Reason::kInvalidRecord,          "INVALID_RECORD",          Code::kInvalidArgument},
    {Reason::kLimitExceeded,          "LIMIT_EXCEEDED",          Code::kInvalidArgument},
    {Reason::kUnknownSystem,          "UNKNOWN_SYSTEM",          Code::kNotFound},
    {Reason::kUnknownSource,          "UNKNOWN_SOURCE",          Code::kNotFound},
    {Reason::kUnknownSubscription,    "UNKNOWN_SUBSCRIPTION",    Code::kNotFound},
    {Reason::kUnknownRequest,         "UNKNOWN_REQUEST",         Code::kNotFound},
    {Reason::kUnknownLuw,             "UNKNOWN_LUW",             Code::kNotFound},
    {Reason::kNameReused,             "NAME_REUSED",             Code::kAlreadyExists},
    {Reason::kSubscriptionExists,     "SUBSCRIPTION_EXISTS",     Code::kAlreadyExists},
    {Reason::kAlreadyReversed,        "ALREADY_REVERSED",        Code::kAlreadyExists},
    {Reason::kUnknownSchema,          "UNKNOWN_SCHEMA",          Code::kFailedPrecondition},
    {Reason::kIncompatibleChange,     "INCOMPATIBLE_CHANGE",     Code::kFailedPrecondition},
    {Reason::kImpossibleSubscription, "IMPOSSIBLE_SUBSCRIPTION", Code::kFailedPrecondition},
    {Reason::kSourceInUse,            "SOURCE_IN_USE",           Code::kFailedPrecondition},
    {Reason::kMismatch,               "MISMATCH",                Code::kFailedPrecondition},
    {Reason::kMassDeletion,           "MASS_DELETION",           Code::kFailedPrecondition},
    {Reason::kStaleSnapshot,          "STALE_SNAPSHOT",          Code::kFailedPrecondition},
    {Reason::kNeedsState,             "NEEDS_STATE",             Code::kFailedPrecondition},
    {Reason::kAwaitsSetup,            "AWAITS_SETUP",            Code::kFailedPrecondition},
    {Reason::kNotReversible,          "NOT_REVERSIBLE",          Code::kFailedPrecondition},
    {Reason::kNeedsInit,              "NEEDS_INIT",              Code::kFailedPrecondition},
    {Reason::kAlreadyInitialized,     "ALREADY_INITIALIZED",     Code::kFailedPrecondition},
    {Reason::kRequestOpen,            "REQUEST_OPEN",            Code::kFailedPrecondition},
    {Reason::kRequestClosed,          "REQUEST_CLOSED",          Code::kFailedPrecondition},
    {Reason::kNotDelivered,           "NOT_DELIVERED",           Code::kFailedPrecondition},
    {Reason::kCutOff,                 "CUT_OFF",                 Code::kFailedPrecondition},
    {Reason::kCheckpointConflict,     "CHECKPOINT_CONFLICT",     Code::kFailedPrecondition},
    {Reason::kSubscriptionChanged,    "SUBSCRIPTION_CHANGED",    Code::kFailedPrecondition},
    {Reason::kExtractorFailed,        "EXTRACTOR_FAILED",        Code::kFailedPrecondition},
    {Reason::kUnsupported,            "UNSUPPORTED",             Code::kFailedPrecondition},
    {Reason::kPurged,                 "PURGED",                  Code::kOutOfRange},
    {Reason::kStaleAttempt,           "STALE_ATTEMPT",           Code::kAborted},
    {Reason::kStaleSequence,          "STALE_SEQUENCE",          Code::kAborted},
    {Reason::kReaderActive,           "READER_ACTIVE",           Code::kAborted},
    {Reason::kPointerMoved,           "POINTER_MOVED",           Code::kAborted},
    {Reason::kUnavailable,            "UNAVAILABLE",             Code::kUnavailable},
    {Reason::kOverloaded,             "OVERLOADED",              Code::kUnavailable},
    {Reason::kDiskFull,               "DISK_FULL",               Code::kUnavailable},
    {Reason::kNotOwner,               "NOT_OWNER",               Code::kUnavailable},
    {Reason::kUnauthenticated,        "UNAUTHENTICATED",         Code::kUnauthenticated},
    {Reason::kForbidden,              "FORBIDDEN",               Code::kPermissionDenied},
    {Reason::kDamaged,                "DAMAGED",                 Code::kDataLoss},
});
// clang-format on

const ReasonRow& RowOf(Reason reason) {
  return *std::ranges::find(kReasons, reason, &ReasonRow::reason);
}

// A status carries its reason and place as the wire's message.
constexpr const char* kPayloadType = "deltaq.v1.Error";

v1::Error NewError(Reason reason, std::string_view message) {
  v1::Error error;
  error.set_code(static_cast<int>(RowOf(reason).code));
  error.set_reason(std::string(ReasonName(reason)));
  error.set_message(std::string(message));
  return error;
}

std::string PlacePrefix(const RecordPlace& place) {
  return fmt::format("{}, record {}{}{}: ", place.source, place.record,
                     place.field.empty() ? "" : ", field ", place.field);
}

}  // namespace

v1::Error ToWire(const absl::Status& error) {
  v1::Error wire;
  if (const auto payload = error.GetPayload(kPayloadType)) {
    wire.ParseFromString(std::string(*payload));
  }
  wire.set_code(static_cast<int>(error.code()));
  // Messages quote users' input, and Protobuf cannot read back invalid UTF-8.
  wire.set_message(utf8::ReplaceInvalid(MessageOf(error)));
  return wire;
}

absl::Status FromWire(const v1::Error& error) {
  absl::Status status(
      error.code() == 0 ? Code::kUnknown : static_cast<Code>(error.code()),
      error.message());
  v1::Error details = error;
  details.clear_message();
  details.set_source(utf8::ReplaceInvalid(error.source()));
  details.set_field(utf8::ReplaceInvalid(error.field()));
  status.SetPayload(kPayloadType, absl::Cord(details.SerializeAsString()));
  return status;
}

absl::Status Error(Reason reason, std::string_view message) {
  return FromWire(NewError(reason, message));
}

Reason ReasonOf(const absl::Status& status) {
  const v1::Error error = ToWire(status);
  const auto* row =
      std::ranges::find(kReasons, error.reason(), &ReasonRow::name);
  return row == kReasons.end() ? Reason::kUnknown : row->reason;
}

std::string_view ReasonName(Reason reason) { return RowOf(reason).name; }

std::string_view MessageOf(const absl::Status& status) {
  return {status.message().data(), status.message().size()};
}

absl::Status RecordError(Reason reason, const RecordPlace& place,
                         std::string_view problem) {
  v1::Error error = NewError(reason, PlacePrefix(place).append(problem));
  error.set_source(place.source);
  error.set_record(place.record);
  error.set_field(place.field);
  return FromWire(error);
}

std::optional<RecordPlace> PlaceOf(const absl::Status& status) {
  const v1::Error error = ToWire(status);
  if (error.record() == 0) {
    return std::nullopt;
  }
  return RecordPlace{error.source(), error.record(), error.field()};
}

std::string_view ProblemOf(const absl::Status& status) {
  std::string_view message = MessageOf(status);
  if (const auto place = PlaceOf(status)) {
    message.remove_prefix(std::min(message.size(), PlacePrefix(*place).size()));
  }
  return message;
}

absl::Status NotOwnerError(std::string_view system, std::string_view owner) {
  v1::Error error = NewError(
      Reason::kNotOwner,
      owner.empty()
          ? fmt::format("source system {} is changing owner; try again", system)
          : fmt::format("source system {} is served by {}; call that server",
                        system, owner));
  error.set_owner(std::string(owner));
  return FromWire(error);
}

std::string OwnerOf(const absl::Status& status) {
  return ToWire(status).owner();
}

}  // namespace deltaq
