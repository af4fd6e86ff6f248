#include "client/pipeline/vital_signs.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/utf8.h"
#include "model/wire/wire.h"

namespace deltaq::pipeline {
namespace {

constexpr size_t kSourcePart = 0;
constexpr size_t kTargetPart = 1;

v1::JobReport::Table EntryOf(const Table& table) {
  v1::JobReport::Table entry;
  entry.set_source(table.memo.source());
  entry.set_name(table.name().ToString());
  return entry;
}

}  // namespace

JobReporter& VitalSigns::StartReporting(const Client& client,
                                        JobOptions options) {
  options.parts = 2;
  options.describe = [this](v1::JobReport& report) { Describe(report); };
  return reporter_.emplace(client, std::move(options));
}

void VitalSigns::NoteSourceError(const absl::Status& error) {
  if (reporter_) {
    reporter_->NoteOutcome(error, kSourcePart);
  }
  const MutexLock lock(mutex_);
  copy_.reset();
}

void VitalSigns::NoteCaughtUp(absl::Time time) {
  {
    const MutexLock lock(mutex_);
    caught_up_ = time;
    copy_.reset();
  }
  if (reporter_) {
    reporter_->NoteOutcome(absl::OkStatus(), kSourcePart);
  }
}

void VitalSigns::NoteTargetOutcome(const absl::Status& outcome) {
  if (reporter_) {
    reporter_->NoteOutcome(outcome, kTargetPart);
  }
}

void VitalSigns::NoteCopy(const Table& table, uint64_t rows,
                          uint64_t estimated_rows) {
  const MutexLock lock(mutex_);
  // A table of some size shows without a heartbeat's delay.
  if (reporter_ && copy_ && copy_->copied_rows() == 0 && rows > 0 &&
      rows != estimated_rows) {
    reporter_->ReportSoon();
  }
  v1::JobReport::Table& copy = copy_.emplace(EntryOf(table));
  copy.set_copying(true);
  copy.set_copied_rows(rows);
  copy.set_estimated_rows(estimated_rows);
}

void VitalSigns::SetFrozen(const std::map<const Table*, std::string>& causes) {
  const MutexLock lock(mutex_);
  frozen_.clear();
  for (const auto& [table, cause] : causes) {
    frozen_.emplace_back(EntryOf(*table))
        .set_frozen(utf8::ReplaceInvalid(cause));
  }
  std::ranges::sort(frozen_, {}, &v1::JobReport::Table::name);
}

void VitalSigns::NoteStandingBy() {
  if (reporter_) {
    reporter_->ForgetOutcomes();
  }
  const MutexLock lock(mutex_);
  caught_up_.reset();
  copy_.reset();
  frozen_.clear();
}

void VitalSigns::Describe(v1::JobReport& report) {
  const MutexLock lock(mutex_);
  if (caught_up_) {
    *report.mutable_source_lag() =
        ToWire(std::max(absl::Now() - *caught_up_, absl::ZeroDuration()));
  }
  if (copy_) {
    *report.add_tables() = *copy_;
  }
  report.mutable_tables()->Add(frozen_.begin(), frozen_.end());
}

}  // namespace deltaq::pipeline
