#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "base/try.h"
#include "server/service/attached_extractors.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

// An automatic repeat gives another reader three seconds to finish.
constexpr absl::Duration kReaderRetryDelay = absl::Milliseconds(100);
constexpr int kMaxReaderRetries = 30;

// Runs the attached extractors, and then asks the engine to open a request
// until it has one or there is no more reason to wait. One try runs at a time.
// Between tries it holds no thread, and only its call keeps it alive.
class LongPoll : public std::enable_shared_from_this<LongPoll> {
 public:
  LongPoll(const Backend& backend, CallPtr call, v1::OpenRequest request,
           std::function<void(v1::OpenResponse)> opened)
      : backend_(backend),
        call_(std::move(call)),
        request_(std::move(request)),
        opened_(std::move(opened)),
        wait_(absl::Seconds(request_.wait().seconds()) +
              absl::Nanoseconds(request_.wait().nanos())),
        wait_is_over_(wait_ <= absl::ZeroDuration()) {}

  void Try() { call_->ContinueIfOk(ExtractOrOpen()); }

 private:
  using Extractors = std::vector<std::shared_ptr<AttachedExtractor>>;

  absl::Status ExtractOrOpen() {
    DQ_ASSIGN(const auto engine, backend_.systems->Find(request_.system()));
    if (extractor_runs_.empty()) {
      DQ_ASSIGN(const Extractors extractors, ExtractorsToRun(*engine));
      if (!extractors.empty()) {
        RunExtractors(extractors);
        return absl::OkStatus();
      }
    }
    if (!wait_is_over_) {
      watch_ = engine->Watch({.call = request_,
                              .wake = Posting(&LongPoll::Wake),
                              .accept_offer = [weak = weak_from_this()] {
                                const auto self = weak.lock();
                                return self ? self->AcceptOffer() : nullptr;
                              }});
    }
    engine->Open(request_, Answering());
    return absl::OkStatus();
  }

  Reply<v1::OpenResponse> Answering() {
    return
        [self = shared_from_this()](absl::StatusOr<v1::OpenResponse> result) {
          self->OnOpenAnswered(std::move(result));
        };
  }

  // The engine's offer counts as a try, so it must not overlap another.
  Reply<v1::OpenResponse> AcceptOffer() {
    const MutexLock lock(mutex_);
    return std::exchange(asleep_, false) ? Answering() : nullptr;
  }

  // Returns none if the request will carry no new records.
  absl::StatusOr<Extractors> ExtractorsToRun(Engine& engine) {
    Extractors extractors = backend_.extractors->ListActive(request_.system());
    const v1::RequestMode mode = request_.mode();
    if (extractors.empty() || mode == v1::REQUEST_MODE_REPEAT ||
        mode == v1::REQUEST_MODE_INIT_NO_DATA) {
      return Extractors();
    }
    v1::DescribeSubscriptionRequest describe;
    describe.set_subscription(request_.subscription());
    DQ_ASSIGN(const auto described, engine.DescribeSubscription(describe));
    const v1::SubscriptionStatus& status = described.status();
    if (status.has_open_request() && mode != v1::REQUEST_MODE_FULL) {
      return Extractors();
    }
    std::erase_if(extractors, [&](const auto& extractor) {
      return std::ranges::none_of(
          status.subscription().sources(), [&](const auto& subscribed) {
            return subscribed.source() == extractor->job().source();
          });
    });
    return extractors;
  }

  void RunExtractors(const Extractors& extractors) {
    // This function counts as a run too, so that the next try cannot start
    // while `extractor_runs_` is still growing.
    unfinished_runs_ = extractors.size() + 1;
    for (const auto& extractor : extractors) {
      extractor_runs_.push_back(extractor->RequestRun(
          [weak = weak_from_this()](const absl::Status& status) {
            if (const auto self = weak.lock()) {
              self->OnRunFinished(status);
            }
          }));
    }
    OnRunFinished(absl::OkStatus());
  }

  void OnRunFinished(const absl::Status& status) {
    if (!status.ok() && !backend_.systems->FindLoaded(request_.system())) {
      // The extractor is not at fault: this server has ended its stream.
      call_->Finish(Error(Reason::kUnavailable,
                          "the source system left this server while its "
                          "extractors ran; try again"));
    } else if (call_->ContinueIfOk(status) && --unfinished_runs_ == 0) {
      PostTry();
    }
  }

  void OnOpenAnswered(absl::StatusOr<v1::OpenResponse> result) {
    if (result.ok() && !result->has_request() && !wait_is_over_) {
      WaitForRecords();
    } else if (result.ok()) {
      NoteIfCallerHasLeft(result->request());
      if (call_->ContinueIfOk(CheckMayHave(result->request()))) {
        opened_(*std::move(result));
      }
    } else if (ReasonOf(result.status()) == Reason::kReaderActive &&
               request_.mode() == v1::REQUEST_MODE_UNSPECIFIED &&
               reader_retries_++ < kMaxReaderRetries) {
      const MutexLock lock(mutex_);
      retry_timer_ =
          backend_.threads->After(kReaderRetryDelay, Posting(&LongPoll::Try));
    } else {
      call_->Finish(result.status());
    }
  }

  absl::Status CheckMayHave(const v1::Request& opened) const {
    for (const v1::Records& records : opened.packages().records()) {
      DQ_TRY(CheckMayReceive(call_->caller(), request_.subscription(),
                             records.source()));
    }
    return absl::OkStatus();
  }

  void NoteIfCallerHasLeft(const v1::Request& opened) const {
    if (!call_->finished() || opened.mode() != v1::REQUEST_MODE_FULL) {
      return;
    }
    if (const auto engine = backend_.systems->FindLoaded(request_.system())) {
      engine->NoteReaderLeft(RequestId{opened.id()});
    }
  }

  void WaitForRecords() {
    const MutexLock lock(mutex_);
    if (!wait_timer_) {
      wait_timer_ = backend_.threads->After(wait_, Posting(&LongPoll::EndWait));
    }
    if (std::exchange(woken_during_try_, false)) {
      PostTry();
    } else {
      asleep_ = true;
    }
  }

  void EndWait() {
    wait_is_over_ = true;
    Wake();
  }

  void Wake() {
    {
      const MutexLock lock(mutex_);
      if (!std::exchange(asleep_, false)) {
        woken_during_try_ = true;
        return;
      }
    }
    Try();
  }

  void PostTry() { std::invoke(Posting(&LongPoll::Try)); }

  // Returns a task that never blocks, because it only posts `step` to a pool.
  // The step is skipped if the call has ended by then.
  Threads::Task Posting(void (LongPoll::*step)()) {
    return [threads = backend_.threads, weak = weak_from_this(), step] {
      threads->Post(Pool::kChange, [weak, step] {
        if (const auto self = weak.lock()) {
          std::invoke(step, *self);
        }
      });
    };
  }

  const Backend& backend_;
  const CallPtr call_;
  const v1::OpenRequest request_;
  const std::function<void(v1::OpenResponse)> opened_;
  const absl::Duration wait_;
  std::atomic<bool> wait_is_over_;
  std::atomic<size_t> unfinished_runs_ = 0;

  // Only the running try uses these.
  std::vector<std::shared_ptr<void>> extractor_runs_;
  std::shared_ptr<void> watch_;
  int reader_retries_ = 0;

  Mutex mutex_;
  std::shared_ptr<void> wait_timer_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<void> retry_timer_ ABSL_GUARDED_BY(mutex_);
  // The last try found no records, and no other try is running.
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  // Something changed while a try was running, and that try may have missed it.
  bool woken_during_try_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

void OpenWhenReady(const Backend& backend, const CallPtr& call,
                   v1::OpenRequest request,
                   std::function<void(v1::OpenResponse)> opened) {
  // The engine's watcher and its opener each have a copy.
  const size_t request_bytes = 3 * request.SpaceUsedLong();
  const auto poll = std::make_shared<LongPoll>(
      backend, call, std::move(request), std::move(opened));
  if (call->ContinueIfOk(call->KeepAlive(poll, request_bytes))) {
    poll->Try();
  }
}

void HandleOpen(const Backend& backend, const CallPtr& call) {
  ReceiveRequest<v1::OpenRequest>(
      call, Pool::kChange, [&backend, call](v1::OpenRequest request) {
        OpenWhenReady(backend, call, std::move(request),
                      [call](v1::OpenResponse response) {
                        call->Answer<v1::OpenResponse>(std::move(response));
                      });
      });
}

}  // namespace deltaq::server
