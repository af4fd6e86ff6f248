#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/v1/consumer.pb.h"
#include "server/http/service_client.h"

namespace deltaq::server {

// Reads a request's packages as batches. Its memory counts against the budget
// of reads. Its methods block. Not thread-safe.
class RequestReader {
 public:
  // Chooses the encoding itself. REQUIRES: `client` outlives the reader.
  static absl::StatusOr<RequestReader> Open(ServiceClient& client,
                                            v1::ReadRequest read);

  // With its views.
  const v1::Request& request() const { return request_; }

  // Returns false at the end, and from then on the request counts as delivered.
  // So send the client all that it has read before you call this.
  absl::StatusOr<bool> Next();

  // These describe the package that Next has read.
  const RecordBatch& batch() const { return *batch_; }
  const std::string& source() const { return source_; }
  // Reading resumes after the package with this.
  const std::string& cursor() const { return cursor_; }

 private:
  explicit RequestReader(ServiceClient& client) : client_(&client) {}

  ServiceClient* client_;
  std::unique_ptr<CallStream> stream_;
  v1::Request request_;
  ByteBudget::Lease memory_;
  std::unique_ptr<RecordBatch> batch_;
  std::string source_;
  std::string cursor_;
};

absl::StatusOr<SchemaPtr> SchemaOf(
    const google::protobuf::RepeatedPtrField<v1::Field>& fields);

}  // namespace deltaq::server
