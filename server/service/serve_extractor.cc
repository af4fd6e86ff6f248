#include "base/mutex.h"
#include "base/try.h"
#include "server/service/attached_extractors.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

constexpr absl::Duration kOwnerCheckInterval = absl::Milliseconds(500);

// Keeps an extractor attached for as long as its stream is open.
class ExtractorStream : public std::enable_shared_from_this<ExtractorStream> {
 public:
  ExtractorStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  void ReceiveNext() {
    call_->Receive(
        Pool::kStatus, message_, [self = shared_from_this()](bool received) {
          if (!received) {
            self->Detach();
          } else if (self->call_->ContinueIfOk(self->HandleMessage())) {
            self->ReceiveNext();
          }
        });
  }

 private:
  // The extractor outlives its stream for a moment. It is detached first, so
  // that a request that follows the end of the stream cannot find it.
  void Detach() {
    if (extractor_) {
      backend_.extractors->Detach(*extractor_);
    }
    call_->Finish(absl::OkStatus());
  }

  absl::Status HandleMessage() {
    DQ_TRY(Authorize(call_->caller(), message_));
    if (message_.has_attach() && !extractor_) {
      return Attach(message_.attach());
    }
    if (message_.has_finished() && extractor_) {
      return extractor_->FinishRun(message_.finished());
    }
    return Error(Reason::kInvalidArgument,
                 "an extractor sends attach once, then finished for each run");
  }

  absl::Status Attach(const AttachedExtractor::Job& job) {
    DQ_ASSIGN(const auto engine, backend_.systems->Find(job.system()));
    // This call refuses an unknown DataSource and an invalid job name.
    v1::GetExtractorRequest lookup;
    lookup.set_source(job.source());
    lookup.set_job(job.job());
    DQ_TRY(engine->GetExtractor(lookup).status());

    extractor_ = backend_.extractors->Attach(job, call_);
    extractor_->ConfirmAttachment();
    CheckOwnerLater();
    return absl::OkStatus();
  }

  // When the source system moves, its requests are opened on another server.
  // Ending the stream sends the extractor there.
  void CheckOwnerLater() {
    const auto check = [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (self &&
          self->call_->ContinueIfOk(
              self->backend_.systems->Find(self->extractor_->job().system())
                  .status())) {
        self->CheckOwnerLater();
      }
    };
    const MutexLock lock(mutex_);
    owner_check_ = backend_.threads->After(
        kOwnerCheckInterval, [threads = backend_.threads, check] {
          threads->Post(Pool::kStatus, check);
        });
  }

  const Backend& backend_;
  const CallPtr call_;
  v1::ServeExtractorRequest message_;
  std::shared_ptr<AttachedExtractor> extractor_;

  Mutex mutex_;
  std::shared_ptr<void> owner_check_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void HandleServeExtractor(const Backend& backend, const CallPtr& call) {
  if (call->ContinueIfOk(RequireRole(call->caller(), {Role::kProducer}))) {
    std::make_shared<ExtractorStream>(backend, call)->ReceiveNext();
  }
}

}  // namespace deltaq::server
