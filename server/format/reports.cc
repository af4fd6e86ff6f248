#include "server/format/reports.h"

#include "model/wire/wire.h"
#include "server/format/totals.h"

namespace deltaq::server {

google::protobuf::Timestamp* ReportTime(int64_t micros) {
  return micros == 0 ? nullptr
                     : new google::protobuf::Timestamp(
                           ToWire(absl::FromUnixMicros(micros)));
}

v1::Totals ReportTotals(const stored::Totals& totals) {
  v1::Totals report;
  report.set_luws(totals.luws());
  report.set_records(totals.records());
  report.set_bytes(totals.bytes());
  return report;
}

v1::Totals ReportBetween(const stored::Totals& start,
                         const stored::Totals& end) {
  stored::Totals between;
  AddBetween(start, end, between);
  return ReportTotals(between);
}

std::string Shortened(const std::string& message) {
  size_t size = 2000;
  if (message.size() <= size) {
    return message;
  }
  while ((message[size] & 0xc0) == 0x80) {  // Within a character.
    --size;
  }
  return message.substr(0, size) + "...";
}

}  // namespace deltaq::server
