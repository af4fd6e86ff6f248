#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "base/try.h"
#include "server/rpc/extractor_hub.h"
#include "server/rpc/handlers.h"

namespace deltaq::server {
namespace {

// An automatic repeat gives another reader three seconds to finish.
constexpr absl::Duration kReaderPause = absl::Milliseconds(100);
constexpr int kReaderPauses = 30;

// Runs the attached extractors, then tries to open until there is a request or
// no more reason to wait. One try runs at a time. Between tries it holds no
// thread, and only the call keeps it alive.
class OpenCall : public std::enable_shared_from_this<OpenCall> {
 public:
  OpenCall(const Backend& backend, CallPtr call, v1::OpenRequest request)
      : backend_(backend),
        call_(std::move(call)),
        request_(std::move(request)),
        wait_(absl::Seconds(request_.wait().seconds()) +
              absl::Nanoseconds(request_.wait().nanos())),
        wait_over_(wait_ <= absl::ZeroDuration()) {}

  void Try() { call_->Require(ExtractOrOpen()); }

 private:
  absl::Status ExtractOrOpen() {
    DQ_ASSIGN(const auto engine, backend_.FindEngine(request_.system()));
    if (runs_.empty()) {
      DQ_ASSIGN(const auto extractors, DueExtractors(*engine));
      if (!extractors.empty()) {
        Extract(extractors);
        return absl::OkStatus();
      }
    }
    if (!wait_over_) {
      watch_ = engine->Watch(request_.subscription(), Later(&OpenCall::Wake));
    }
    engine->Open(request_, [self = shared_from_this()](
                               absl::StatusOr<v1::OpenResponse> result) {
      self->Opened(result);
    });
    return absl::OkStatus();
  }

  // None if the request will carry no new records.
  absl::StatusOr<ExtractorHub::Extractors> DueExtractors(Engine& engine) {
    auto extractors = backend_.extractors->Find(request_.system());
    const v1::RequestMode mode = request_.mode();
    if (extractors.empty() || mode == v1::REQUEST_MODE_REPEAT ||
        mode == v1::REQUEST_MODE_INIT_NO_DATA) {
      return ExtractorHub::Extractors();
    }
    v1::DescribeSubscriptionRequest describe;
    describe.set_subscription(request_.subscription());
    DQ_ASSIGN(const auto described, engine.DescribeSubscription(describe));
    const v1::SubscriptionStatus& status = described.status();
    if (status.has_open_request() && mode != v1::REQUEST_MODE_FULL) {
      return ExtractorHub::Extractors();
    }
    std::erase_if(extractors, [&](const auto& extractor) {
      return std::ranges::none_of(
          status.subscription().sources(), [&](const auto& subscribed) {
            return subscribed.source() == extractor->job().source();
          });
    });
    return extractors;
  }

  void Extract(const ExtractorHub::Extractors& extractors) {
    // One more, so that no try starts while `runs_` grows.
    unfinished_runs_ = extractors.size() + 1;
    for (const auto& extractor : extractors) {
      runs_.push_back(
          extractor->Run([weak = weak_from_this()](const absl::Status& status) {
            if (const auto self = weak.lock()) {
              self->Extracted(status);
            }
          }));
    }
    Extracted(absl::OkStatus());
  }

  void Extracted(const absl::Status& status) {
    if (!status.ok() && !backend_.systems->FindLoaded(request_.system())) {
      // The extractor is not at fault: this server has sent it away.
      call_->Finish(Error(Reason::kUnavailable,
                          "the source system left this server while its "
                          "extractors ran; try again"));
    } else if (call_->Require(status) && --unfinished_runs_ == 0) {
      Later (&OpenCall::Try)();
    }
  }

  void Opened(const absl::StatusOr<v1::OpenResponse>& result) {
    if (result.ok() && !result->has_request() && !wait_over_) {
      AwaitRecords();
    } else if (!result.ok() &&
               ReasonOf(result.status()) == Reason::kReaderActive &&
               request_.mode() == v1::REQUEST_MODE_UNSPECIFIED &&
               reader_pauses_++ < kReaderPauses) {
      const std::lock_guard lock(mutex_);
      pause_ = backend_.threads->After(kReaderPause, Later(&OpenCall::Try));
    } else {
      call_->Answer(result);
    }
  }

  void AwaitRecords() {
    const std::lock_guard lock(mutex_);
    if (!wait_timer_) {
      wait_timer_ = backend_.threads->After(wait_, Later(&OpenCall::EndWait));
    }
    if (std::exchange(woken_, false)) {
      Later (&OpenCall::Try)();
    } else {
      asleep_ = true;
    }
  }

  void EndWait() {
    wait_over_ = true;
    Wake();
  }

  void Wake() {
    {
      const std::lock_guard lock(mutex_);
      if (!std::exchange(asleep_, false)) {
        woken_ = true;
        return;
      }
    }
    Try();
  }

  // A task that moves a step to a thread that may block.
  Threads::Task Later(void (OpenCall::*step)()) {
    return [threads = backend_.threads, weak = weak_from_this(), step] {
      threads->Post(Lane::kChange, [weak, step] {
        if (const auto self = weak.lock()) {
          std::invoke(step, *self);
        }
      });
    };
  }

  const Backend& backend_;
  const CallPtr call_;
  const v1::OpenRequest request_;
  const absl::Duration wait_;
  std::atomic<bool> wait_over_;
  std::atomic<size_t> unfinished_runs_ = 0;

  // Only the running try uses these.
  std::vector<std::shared_ptr<void>> runs_;
  std::shared_ptr<void> watch_;
  int reader_pauses_ = 0;

  std::mutex mutex_;
  std::shared_ptr<void> wait_timer_;
  std::shared_ptr<void> pause_;
  // The last try found nothing, and no other is under way.
  bool asleep_ = false;
  // There was news during a try, which may have missed it.
  bool woken_ = false;
};

}  // namespace

void ServeOpen(const Backend& backend, const CallPtr& call) {
  ReceiveRequest<v1::OpenRequest>(
      call, Lane::kChange, [&backend, call](v1::OpenRequest request) {
        const auto open =
            std::make_shared<OpenCall>(backend, call, std::move(request));
        call->Keep(open);
        open->Try();
      });
}

}  // namespace deltaq::server
