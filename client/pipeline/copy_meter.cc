#include "client/pipeline/copy_meter.h"

#include "absl/time/clock.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

constexpr uint64_t kRowsBetweenReports = 4096;
constexpr absl::Duration kNoticeInterval = absl::Seconds(3);

}  // namespace

CopyMeter::CopyMeter(Turn& turn, const Table& table, uint64_t estimated_rows,
                     size_t number, size_t count)
    : turn_(turn),
      table_(table),
      label_(count == 1 ? table.name().ToString()
                        : fmt::format("{} (table {} of {})",
                                      table.name().ToString(), number, count)),
      reason_(table.memo.copy_reason()),
      estimated_rows_(estimated_rows),
      next_notice_(absl::Now() + kNoticeInterval) {
  Report(/*also_to_user=*/false);
}

void CopyMeter::CountRow() {
  if (++rows_ % kRowsBetweenReports == 0) {
    Report(absl::Now() >= next_notice_);
  }
}

void CopyMeter::Report(bool also_to_user) {
  const std::string progress =
      rows_ < estimated_rows_
          ? fmt::format("copying {}: {} of about {} rows, {}%", label_, rows_,
                        estimated_rows_, 100 * rows_ / estimated_rows_)
          : fmt::format("copying {}: {} rows", label_, rows_);
  turn_.SetActivity(progress);
  turn_.context().vital_signs->NoteCopy(table_, rows_, estimated_rows_);
  if (also_to_user) {
    turn_.context().on_notice(progress);
    next_notice_ = absl::Now() + kNoticeInterval;
  }
}

void CopyMeter::Finish() {
  turn_.context().vital_signs->NoteCopy(table_, rows_, rows_);
  turn_.SetActivity(fmt::format("storing the copy of {}", label_));
  turn_.context().on_notice(fmt::format("{}: read {} {}, because {}", label_,
                                        rows_, rows_ == 1 ? "row" : "rows",
                                        reason_));
}

}  // namespace deltaq::pipeline
