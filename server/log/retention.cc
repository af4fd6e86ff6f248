#include "server/log/retention.h"

#include <algorithm>

namespace deltaq::server {

Position AdvanceRetention(Confirmation latest, absl::Duration retention,
                          absl::Time now, stored::Confirmations& list) {
  constexpr int kListLength = 64;
  if (latest.time + retention <= now || retention == absl::ZeroDuration()) {
    list.Clear();
    return latest.position;
  }
  auto& positions = *list.mutable_positions();
  auto& times = *list.mutable_times();
  if (positions.empty() || (*positions.rbegin() < Number(latest.position) &&
                            absl::FromUnixMicros(*times.rbegin()) <=
                                latest.time - retention / kListLength)) {
    positions.Add(Number(latest.position));
    times.Add(absl::ToUnixMicros(latest.time));
  }
  Position due{};
  while (!times.empty() && absl::FromUnixMicros(times[0]) + retention <= now) {
    due = Position{positions[0]};
    positions.erase(positions.begin());
    times.erase(times.begin());
  }
  return std::min(due, latest.position);
}

void ForgetConfirmationsAfter(Position position, stored::Confirmations& list) {
  while (!list.positions().empty() &&
         *list.positions().rbegin() > Number(position)) {
    list.mutable_positions()->RemoveLast();
    list.mutable_times()->RemoveLast();
  }
}

}  // namespace deltaq::server
