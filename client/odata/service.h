#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/odata/http_client.h"
#include "client/odata/metadata.h"
#include "client/odata/record_decoder.h"

namespace deltaq::odata {

// Whether the error says that no delta can continue from a cursor, so that only
// a new init helps.
bool NeedsNewInit(const absl::Status& status);

// One entity set of an ODP service. Not thread-safe.
//
// A cursor is text that names the address and a delta link. The service takes a
// delta from a cursor as the confirmation of all before it. So store a cursor
// in the same commit as the records of its read, and use it only after that.
class Service {
 public:
  explicit Service(Settings settings, std::stop_token stop = {});

  absl::StatusOr<EntitySet> FetchMetadata();

  // Each of the next three gives the entities of all pages to `decoder`, and
  // finishes it. After an error, discard its records.

  // Reads all rows, and leaves the subscription alone.
  absl::Status ReadFull(RecordDecoder& decoder);
  // Subscribes, reads all rows, and returns the first cursor.
  absl::StatusOr<std::string> ReadInit(RecordDecoder& decoder);
  // Reads the changes after `cursor`, and returns the next one. If a delta from
  // that cursor was read before, the service may only repeat it. So if the
  // cursor has moved, it takes one more delta to be sure of the newest changes.
  absl::StatusOr<std::string> ReadDelta(std::string_view cursor,
                                        RecordDecoder& decoder);

  // Ends the user's subscription. Returns false if there was none.
  absl::StatusOr<bool> Terminate();

 private:
  enum class Request : uint8_t { kPlain, kInit, kDelta };

  const Address& address() const { return http_.settings().address; }

  // Returns the target of the last page's delta link, or an empty string.
  absl::StatusOr<std::string> ReadPages(std::string target, Request request,
                                        const EntityVisitor& visit);
  absl::StatusOr<std::string> ReadRecords(std::string target, Request request,
                                          RecordDecoder& decoder);
  // Returns the service's tokens, oldest first.
  absl::StatusOr<std::vector<std::string>> ListTokens();
  std::string TargetAfter(const std::string& token) const;
  // Returns the next target after a read that has ended without a delta link.
  // `before` has the tokens that were listed before that read, if any were
  // asked for. `delta_target` is where the read began, or empty for an init.
  absl::StatusOr<std::string> FindNextToken(
      const std::optional<std::vector<std::string>>& before,
      std::string_view delta_target);
  absl::StatusOr<bool> Call(const std::string& function, std::string_view flag);
  absl::Status Refusal(const Response& response, std::string_view what) const;

  HttpClient http_;
};

}  // namespace deltaq::odata
