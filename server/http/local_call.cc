#include "server/http/local_call.h"

#include <chrono>
#include <optional>
#include <utility>

#include "base/mutex.h"

namespace deltaq::server {
namespace {

std::unique_ptr<Call::Message> CopyOf(const Call::Message& message) {
  std::unique_ptr<Call::Message> copy(message.New());
  copy->CopyFrom(message);
  return copy;
}

// A transport that hands messages over in memory. The service's operations only
// leave a note, and the client's thread reports the events that follow.
class LocalCall final : public Call {
 public:
  LocalCall(Kind kind, const CallStream::Origin& origin)
      : Call(kind, origin.peer),
        origin_(origin),
        break_off_(origin.break_off) {}

  bool Write(const Message& message) {
    std::unique_ptr<Message> copy = CopyOf(message);
    if (!Await(&Notes::wants_request)) {
      return false;
    }
    {
      const MutexLock lock(notes_mutex_);
      notes_.wants_request = false;
      request_ = std::move(copy);
    }
    OnMessage(message.ByteSizeLong());
    return true;
  }

  absl::StatusOr<bool> Read(Message& response) {
    if (Take(&Notes::awaits_room)) {
      OnWritten(/*ok=*/true);
    }
    Await(&Notes::has_response);
    const MutexLock lock(notes_mutex_);
    if (outcome_ && !outcome_->ok()) {
      return *outcome_;
    }
    if (!std::exchange(notes_.has_response, false)) {
      return false;
    }
    notes_.awaits_room = !outcome_;
    response.GetReflection()->Swap(&response, response_.get());
    response_.reset();
    return true;
  }

  // Ends the operations that are pending, which hold the handler.
  void Close() {
    OnCancelled();
    if (Take(&Notes::wants_request)) {
      OnReadFailed();
    }
    OnWritten(/*ok=*/false);
    OnClosed();
  }

 private:
  struct Notes {
    bool wants_request = false;
    bool has_response = false;
    // The client has a response of a stream, and has not asked for the next.
    bool awaits_room = false;
  };

  // Returns true once the note is there, and false if the call ends first.
  bool Await(bool Notes::*note) {
    for (;;) {
      {
        const auto deadline = Clock::now() + std::chrono::seconds(1);
        const MutexLock lock(notes_mutex_);
        while (!outcome_ && !(notes_.*note) &&
               noted_.WaitUntil(notes_mutex_, deadline)) {
        }
        if (outcome_ || notes_.*note) {
          return !outcome_;
        }
      }
      if (origin_.has_left()) {
        OnCancelled();
      }
    }
  }

  bool Take(bool Notes::*note) {
    const MutexLock lock(notes_mutex_);
    return std::exchange(notes_.*note, false);
  }

  void StartReading() override {
    const MutexLock lock(notes_mutex_);
    notes_.wants_request = true;
    noted_.NotifyAll();
  }

  void StartWriting(const Message& message) override {
    const MutexLock lock(notes_mutex_);
    response_ = CopyOf(message);
    notes_.has_response = true;
    noted_.NotifyAll();
  }

  void StartFinishing(const absl::Status& status,
                      const Message* response) override {
    const MutexLock lock(notes_mutex_);
    outcome_ = status;
    if (response != nullptr) {
      response_ = CopyOf(*response);
      notes_.has_response = true;
    }
    noted_.NotifyAll();
  }

  void BreakOff() override { break_off_(); }

  absl::Status ParseMessage(Message& message) override {
    const MutexLock lock(notes_mutex_);
    message.GetReflection()->Swap(&message, request_.get());
    request_.reset();
    return absl::OkStatus();
  }

  using Clock = std::chrono::steady_clock;

  // Only the client's thread uses this, since the call may outlive it.
  const CallStream::Origin& origin_;
  const std::function<void()> break_off_;

  Mutex notes_mutex_;
  Condition noted_;
  Notes notes_ ABSL_GUARDED_BY(notes_mutex_);
  std::unique_ptr<Message> request_ ABSL_GUARDED_BY(notes_mutex_);
  std::unique_ptr<Message> response_ ABSL_GUARDED_BY(notes_mutex_);
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(notes_mutex_);
};

class LocalStream final : public CallStream {
 public:
  explicit LocalStream(std::shared_ptr<LocalCall> call)
      : call_(std::move(call)) {}
  ~LocalStream() override { call_->Close(); }

  bool Write(const Message& message) override { return call_->Write(message); }
  absl::StatusOr<bool> Read(Message& response) override {
    return call_->Read(response);
  }

 private:
  const std::shared_ptr<LocalCall> call_;
};

}  // namespace

std::unique_ptr<CallStream> StartLocalCall(Service& service, Call::Kind kind,
                                           std::string_view method,
                                           const CallStream::Origin& origin) {
  auto call = std::make_shared<LocalCall>(kind, origin);
  service.Start(call, method, origin.authorization);
  return std::make_unique<LocalStream>(std::move(call));
}

}  // namespace deltaq::server
