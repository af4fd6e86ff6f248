#include "server/http/request_reader.h"

#include <algorithm>
#include <utility>

#include "model/codec/package.h"
#include "model/wire/wire.h"

namespace deltaq::server {

absl::StatusOr<RequestReader> RequestReader::Open(ServiceClient& client,
                                                  v1::ReadRequest read) {
  read.set_encoding(v1::ENCODING_COLUMNS);
  read.set_accepts_large_packages(true);
  read.set_describe(true);
  RequestReader reader(client);
  v1::ReadResponse first;
  DQ_ASSIGN(reader.stream_, client.Begin("Read", read, first));
  reader.request_.Swap(first.mutable_request());
  return reader;
}

absl::StatusOr<bool> RequestReader::Next() {
  v1::ReadResponse package;
  DQ_ASSIGN(const bool more, stream_->Read(package));
  if (!more) {
    return false;
  }
  const v1::Records& records = package.records();
  const auto view = std::ranges::find(request_.sources(), records.source(),
                                      &v1::SourceView::source);
  if (view == request_.sources().end()) {
    return absl::InternalError("a package has no view in its request");
  }
  DQ_ASSIGN(SchemaPtr schema, batch_ && source_ == records.source()
                                  ? batch_->schema_ptr()
                                  : SchemaOf(view->fields()));
  batch_ = std::make_unique<RecordBatch>(std::move(schema));
  memory_.reset();
  DQ_ASSIGN(const PackageSize size,
            MeasurePackage(records.columns().package()));
  // The text of one record may be as large as the package.
  DQ_ASSIGN(memory_, client_->Reserve(Quota::kReads, 2 * size.bytes));
  DQ_TRY(DecodePackage(records.columns().package(), *batch_));
  source_ = records.source();
  cursor_ = package.cursor();
  return true;
}

absl::StatusOr<SchemaPtr> SchemaOf(
    const google::protobuf::RepeatedPtrField<v1::Field>& fields) {
  DQ_ASSIGN(std::vector<Field> converted, FromWire(fields));
  return std::make_shared<const Schema>(std::move(converted));
}

}  // namespace deltaq::server
