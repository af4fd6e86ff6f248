#include <mutex>

#include "base/try.h"
#include "server/rpc/extractor_hub.h"
#include "server/rpc/handlers.h"

namespace deltaq::server {
namespace {

constexpr absl::Duration kOwnerCheckInterval = absl::Milliseconds(500);

// Keeps an extractor in the hub for as long as its stream is open.
class ExtractorStream : public std::enable_shared_from_this<ExtractorStream> {
 public:
  ExtractorStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  void ReceiveNext() {
    call_->Receive(Lane::kInspect, step_,
                   [self = shared_from_this()](bool received) {
                     if (!received) {
                       self->Detach();
                     } else if (self->call_->Require(self->Take())) {
                       self->ReceiveNext();
                     }
                   });
  }

 private:
  // A request that follows the stream's end must not find the extractor, which
  // lives a moment longer.
  void Detach() {
    if (extractor_) {
      backend_.extractors->Detach(*extractor_);
    }
    call_->Finish(absl::OkStatus());
  }

  absl::Status Take() {
    DQ_TRY(Authorize(call_->caller(), step_));
    if (step_.has_attach() && !extractor_) {
      return Attach(step_.attach());
    }
    if (step_.has_finished() && extractor_) {
      return extractor_->Finish(step_.finished());
    }
    return Error(Reason::kInvalidArgument,
                 "an extractor sends attach once, then finished for each run");
  }

  absl::Status Attach(const AttachedExtractor::Job& job) {
    DQ_ASSIGN(const auto engine, backend_.FindEngine(job.system()));
    // Refuses an unknown DataSource and a bad job name.
    v1::GetExtractorRequest known;
    known.set_source(job.source());
    known.set_job(job.job());
    DQ_TRY(engine->GetExtractor(known).status());

    extractor_ = backend_.extractors->Attach(job, call_);
    extractor_->Confirm();
    CheckOwnerLater();
    return absl::OkStatus();
  }

  // When the source system moves, its requests are opened on another server.
  // Ending the stream sends the extractor there.
  void CheckOwnerLater() {
    const auto check = [weak = weak_from_this()] {
      const auto self = weak.lock();
      if (self &&
          self->call_->Require(
              self->backend_.FindEngine(self->extractor_->job().system())
                  .status())) {
        self->CheckOwnerLater();
      }
    };
    const std::lock_guard lock(mutex_);
    owner_check_ = backend_.threads->After(
        kOwnerCheckInterval, [threads = backend_.threads, check] {
          threads->Post(Lane::kInspect, check);
        });
  }

  const Backend& backend_;
  const CallPtr call_;
  v1::ServeExtractorRequest step_;
  std::shared_ptr<AttachedExtractor> extractor_;

  std::mutex mutex_;
  std::shared_ptr<void> owner_check_;
};

}  // namespace

void ServeExtractor(const Backend& backend, const CallPtr& call) {
  if (call->Require(RequireRole(call->caller(), {Role::kProducer}))) {
    std::make_shared<ExtractorStream>(backend, call)->ReceiveNext();
  }
}

}  // namespace deltaq::server
