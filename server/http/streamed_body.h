#pragma once

#include <string>
#include <utility>

#include "base/try.h"
#include "server/http/exchange.h"

namespace deltaq::server {

// The body of a response that is sent while it is made. Nothing is sent before
// the first flush, so until then the request can still get an error instead.
class StreamedBody {
 public:
  StreamedBody(HttpExchange& exchange, HttpResponse head)
      : exchange_(exchange), head_(std::move(head)) {}

  // What is yet to be sent. Append to it.
  std::string& text() { return text_; }
  uint64_t total_bytes() const { return sent_bytes_ + text_.size(); }

  absl::Status FlushIfFull() {
    return text_.size() < (64 << 10) ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    if (!exchange_.has_begun_response()) {
      DQ_TRY(exchange_.BeginResponse(head_));
    }
    sent_bytes_ += text_.size();
    DQ_TRY(exchange_.WriteBody(text_));
    text_.clear();
    return absl::OkStatus();
  }

  absl::Status End() {
    DQ_TRY(Flush());
    return exchange_.EndBody();
  }

 private:
  HttpExchange& exchange_;
  const HttpResponse head_;
  std::string text_;
  uint64_t sent_bytes_ = 0;
};

}  // namespace deltaq::server
