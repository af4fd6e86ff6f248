#include "client/sdk/packing.h"

#include "client/sdk/call.h"
#include "model/codec/package.h"

namespace deltaq {
namespace {

v1::Records PackWhole(std::string_view source, const RecordBatch& batch) {
  v1::Records records;
  records.set_source(source.data(), source.size());
  records.mutable_columns()->set_schema_id(batch.schema().id());
  records.mutable_columns()->set_package(EncodePackage(batch));
  return records;
}

}  // namespace

absl::Status Pack(std::string_view source, const RecordBatch& records,
                  const std::function<absl::Status(v1::Records)>& take) {
  DQ_TRY(CheckUtf8("the DataSource", source));
  if (records.bytes() <= kMessageBytes) {
    return take(PackWhole(source, records));
  }
  RecordBatch piece(records.schema_ptr());
  for (size_t begin = 0, end = 0; begin < records.size(); begin = end) {
    for (size_t bytes = 0; end < records.size() && bytes < kPackageBytes;) {
      bytes += records.RecordBytes(end++);
    }
    piece.Clear();
    piece.Append(records, begin, end);
    DQ_TRY(take(PackWhole(source, piece)));
  }
  return absl::OkStatus();
}

Receipt ReceiptFrom(const v1::PushResponse& response) {
  return {.position = Position{response.position()},
          .duplicate = response.duplicate(),
          .queued_records = response.queued_records(),
          .corrected_mismatches = response.corrected_mismatches(),
          .overridden_rows = response.overridden_rows()};
}

}  // namespace deltaq
