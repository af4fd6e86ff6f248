#include "server/http/service_client.h"

#include <chrono>
#include <thread>
#include <utility>

#include "deltaq/errors.h"
#include "server/http/local_call.h"

namespace deltaq::server {
namespace {

constexpr std::chrono::milliseconds kPauseBetweenTries(100);
constexpr int kMaxTriesForOwner = 30;
constexpr int kMaxTriesForRoom = 100;

}  // namespace

ServiceClient::ServiceClient(Service& service, Peers& peers,
                             HttpExchange& exchange, Call::Kind kind,
                             std::string authorization)
    : service_(service),
      peers_(peers),
      kind_(kind),
      origin_{.authorization = std::move(authorization),
              .peer = exchange.request().peer,
              .has_left = [&exchange] { return exchange.HasClientLeft(); },
              .break_off = exchange.Closer()} {}

absl::StatusOr<std::unique_ptr<CallStream>> ServiceClient::Begin(
    std::string_view method, const Message& request, Message& response) {
  for (int tries = 1;; ++tries) {
    std::unique_ptr<CallStream> stream = Start(method);
    stream->Write(request);
    const absl::StatusOr<bool> answered = stream->Read(response);
    if (answered.ok()) {
      return stream;
    }
    if (ReasonOf(answered.status()) != Reason::kNotOwner ||
        tries == kMaxTriesForOwner) {
      return answered.status();
    }
    owner_ = OwnerOf(answered.status());
    if (owner_.empty() || tries > 1) {
      std::this_thread::sleep_for(kPauseBetweenTries);
    }
  }
}

std::unique_ptr<CallStream> ServiceClient::Start(std::string_view method) {
  return owner_.empty() ? StartLocalCall(service_, kind_, method, origin_)
                        : peers_.Start(owner_, method, origin_);
}

absl::StatusOr<ByteBudget::Lease> ServiceClient::Reserve(Quota quota,
                                                         size_t bytes) {
  for (int tries = 1;; ++tries) {
    auto lease = service_.ReserveForTransport(quota, bytes);
    if (lease.ok() || tries == kMaxTriesForRoom || origin_.has_left()) {
      return lease;
    }
    std::this_thread::sleep_for(kPauseBetweenTries);
  }
}

}  // namespace deltaq::server
