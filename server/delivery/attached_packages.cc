#include "server/delivery/attached_packages.h"

#include "base/check.h"
#include "server/delivery/read.h"

namespace deltaq::server {
namespace {

// Reading more would hold up the other answers of the commit.
constexpr uint64_t kMaxQueuedBytesInAnswer = 64 << 10;
// The defaults of added fields can make a request larger than it was queued.
constexpr size_t kMaxAttachedBytes = 1 << 20;

}  // namespace

bool FitsInAnswer(const stored::Request& request, const v1::OpenRequest& call) {
  const bool is_change = request.start_init() != 0;
  return call.has_records_in_answer() &&
         request.mode() == stored::Request::DELTA && !is_change &&
         !request.net() && request.totals().bytes() <= kMaxQueuedBytesInAnswer;
}

void AttachPackages(System& system, v1::Encoding encoding,
                    v1::Request& request) {
  DQ_CHECK(request.delivered(), "attaching packages commits nothing");
  v1::ReadRequest read;
  read.set_subscription(request.subscription());
  read.set_request(request.id());
  read.set_attempt(request.attempt());
  read.set_encoding(encoding);
  const auto delivery = Read(system, read);
  v1::Request::Packages packages;
  for (size_t bytes = 0; delivery.ok() && bytes <= kMaxAttachedBytes;) {
    auto next = (*delivery)->Next();
    if (!next.ok()) {
      return;
    }
    if (!next->has_value()) {
      *request.mutable_packages() = std::move(packages);
      return;
    }
    if ((*next)->has_records()) {
      bytes += (*next)->ByteSizeLong();
      packages.add_records()->Swap((*next)->mutable_records());
    }
  }
}

}  // namespace deltaq::server
