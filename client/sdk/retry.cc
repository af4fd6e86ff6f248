#include "client/sdk/retry.h"

#include <algorithm>
#include <condition_variable>
#include <random>

#include "absl/strings/cord.h"
#include "base/wire_error.h"
#include "client/sdk/server_pool.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

constexpr const char* kOutcomeUnknown = "deltaq.OutcomeUnknown";

// The server works but has stored nothing, so the retry goes to the same one.
bool IsBackPressure(const absl::Status& error) {
  const Reason reason = ReasonOf(error);
  return reason == Reason::kOverloaded || reason == Reason::kDiskFull;
}

// The first retry is immediate, since a change of owner needs no pause. Then
// the pause doubles up to half a second, with jitter so that clients do not
// return all at once.
absl::Duration BackOff(size_t failures) {
  if (failures == 1) {
    return absl::ZeroDuration();
  }
  std::random_device random;
  return absl::Milliseconds(1 << std::min<size_t>(failures + 2, 9)) *
         std::uniform_real_distribution(0.5, 1.0)(random);
}

absl::Status UnreachableError(const Endpoint& endpoint,
                              const absl::Status& error, bool ever_reached) {
  // gRPC wraps the cause in the names of its layers.
  std::string_view cause = MessageOf(error);
  if (const size_t colon = cause.rfind(": "); colon != std::string_view::npos) {
    cause.remove_prefix(colon + 2);
  }
  // This is all that a client sees when either side rejects the other's TLS.
  const bool hung_up = cause.find("andshake") != std::string_view::npos ||
                       cause.find("SSL routines") != std::string_view::npos ||
                       cause == "Socket closed" || cause == "Broken pipe" ||
                       cause == "Connection reset by peer";
  return absl::UnavailableError(fmt::format(
      "cannot reach {}: {}{}", endpoint.address(), cause,
      hung_up && !ever_reached
          ? "; check that both sides use TLS or neither, and the certificates"
          : ""));
}

}  // namespace

bool IsUnreachable(const absl::Status& status) {
  return absl::IsUnavailable(status) && ReasonOf(status) == Reason::kUnknown;
}

bool IsOutcomeUnknown(const absl::Status& status) {
  return status.GetPayload(kOutcomeUnknown).has_value();
}

Retry::Retry(ServerPool& pool, std::stop_token stop)
    : pool_(pool), stop_(std::move(stop)) {}

absl::Status Retry::After(const Endpoint& endpoint, const absl::Status& error) {
  if (stop_.stop_requested()) {
    return absl::CancelledError("the call was stopped");
  }
  if (!IsRetryable(error)) {
    return error;
  }
  if (!IsBackPressure(error)) {
    pool_.MoveOnFrom(endpoint, error);
  }
  if (++failures_ == 1) {
    first_failure_ = absl::Now();
  }

  const ClientOptions& options = pool_.options();
  const std::vector<std::string> addresses = pool_.Addresses();
  const absl::Duration retry_for =
      pool_.reached() ? options.retry_for
                      : std::min(options.connect_for, options.retry_for);
  const absl::Duration left = first_failure_ + retry_for - absl::Now();
  absl::Status described =
      IsUnreachable(error) ? UnreachableError(endpoint, error, pool_.reached())
                           : error;
  // However short the time, every address is tried once.
  if (left <= absl::ZeroDuration() && failures_ >= addresses.size()) {
    return described;
  }
  if (options.on_retry) {
    options.on_retry(described);
  }
  return Pause(std::min(BackOff(failures_), left), stop_)
             ? absl::OkStatus()
             : absl::CancelledError("the call was stopped");
}

void OutcomeTracker::Note(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kUnavailable:
      maybe_stored_ = maybe_stored_ || !IsBackPressure(error);
      break;
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kDataLoss:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnknown:
      maybe_stored_ = true;
      break;
    default:
      break;
  }
}

absl::Status OutcomeTracker::Annotate(const absl::Status& error) const {
  if (!maybe_stored_) {
    return error;
  }
  v1::Error wire = ToWire(error);
  wire.mutable_message()->append(
      "; the outcome is unknown: the LUW is stored whole or not at all, and "
      "only a named one is safe to push again");
  absl::Status qualified = FromWire(wire);
  qualified.SetPayload(kOutcomeUnknown, absl::Cord());
  return qualified;
}

bool Pause(absl::Duration duration, const std::stop_token& stop) {
  // The mutex guards nothing. Only a condition variable can wait for a stop.
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(
      lock, stop, absl::ToChronoNanoseconds(duration), [] { return false; });
  return !stop.stop_requested();
}

absl::Status TimeoutError(absl::Duration timeout) {
  return absl::DeadlineExceededError("the server did not answer within " +
                                     absl::FormatDuration(timeout));
}

std::string RandomId() {
  // Making one asks the processor what it can do, which is slow in a virtual
  // machine.
  thread_local std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(),
                     random());
}

}  // namespace deltaq
