#include "server/requests/history.h"

#include "fmt/format.h"
#include "server/format/keys.h"
#include "server/format/parse.h"

namespace deltaq::server {

absl::StatusOr<stored::Request> FindInHistory(storage::ClaimedStore& store,
                                              const stored::Pointer& pointer,
                                              RequestId id) {
  storage::RangeCursor history(
      store, keys::Histories(SubscriptionId{pointer.id()}), 1 << 16);
  for (;; history.Pop()) {
    DQ_ASSIGN(const auto* item, history.Peek());
    if (item == nullptr) {
      return Error(
          Reason::kUnknownRequest,
          fmt::format("request {} is not among the subscription's latest "
                      "requests on this server",
                      Number(id)));
    }
    DQ_ASSIGN(stored::Request request, Parse<stored::Request>(item->second));
    if (request.id() == Number(id)) {
      return request;
    }
  }
}

}  // namespace deltaq::server
