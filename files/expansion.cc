#include "files/expansion.h"

#include <algorithm>

#include "base/try.h"
#include "fmt/format.h"

namespace deltaq::files {
namespace {

// Exports shrink to between a third and a fiftieth.
constexpr uint64_t kMaxExpansionFactor = 250;
constexpr uint64_t kAlwaysAllowedBytes = 256 << 20;
constexpr size_t kPendingBytes = 128 << 10;

}  // namespace

ExpansionLimit::ExpansionLimit(const InputFile& packed)
    : name_(packed.name()),
      bytes_(
          std::max(kAlwaysAllowedBytes, kMaxExpansionFactor * packed.size())) {}

absl::Status ExpansionLimit::Check(uint64_t expanded_bytes) const {
  if (expanded_bytes <= bytes_) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kLimitExceeded,
      fmt::format("{} expands to over {} MiB and over {} times its "
                  "size; if you trust it, unpack it or save it as CSV",
                  name_, kAlwaysAllowedBytes >> 20, kMaxExpansionFactor));
}

absl::StatusOr<Expansion> Expansion::Start(std::string name,
                                           ExpansionLimit limit) {
  DQ_ASSIGN(InputFile file, InputFile::Temporary(std::move(name)));
  return Expansion(std::move(file), std::move(limit));
}

absl::Status Expansion::Append(std::string_view bytes) {
  pending_ += bytes;
  if (pending_.size() >= kPendingBytes) {
    DQ_TRY(limit_.Check(size()));
    DQ_TRY(file_.Append(pending_));
    pending_.clear();
  }
  return absl::OkStatus();
}

absl::StatusOr<InputFile> Expansion::Finish() && {
  DQ_TRY(file_.Append(pending_));
  return std::move(file_);
}

absl::Status DamageError(std::string_view name, std::string_view cause) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} is damaged or cut short: {}", name, cause));
}

}  // namespace deltaq::files
