#include "client/pipeline/remove.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/pipeline/names.h"
#include "client/pipeline/run.h"
#include "deltaq/admin.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// It goes by the DataSources' descriptions and not by the memos, which may be
// damaged or already deleted.
class Remover {
 public:
  explicit Remover(const Context& context)
      : context_(context), admin_(context.client) {}

  absl::StatusOr<bool> Remove() {
    DQ_TRY(RemoveFromServer());
    if (const absl::Status status = RemoveFromSource(); !status.ok()) {
      return Error(
          Reason::kUnsupported,
          fmt::format("the source was not cleaned up: {}. Mend that, and "
                      "remove the pipeline again",
                      MessageOf(status)));
    }
    return has_removed_;
  }

 private:
  void Removed(std::string_view what) {
    has_removed_ = true;
    context_.on_notice(what);
  }

  absl::Status RemoveFromServer() {
    const Pipeline& pipeline = context_.pipeline;
    DQ_ASSIGN(const auto sources, FetchSources(context_));
    std::set<std::string> ours;
    for (const v1::SourceStatus& status : sources) {
      if (IsSourceOfPipeline(pipeline, status.source().description())) {
        ours.insert(status.source().name());
      }
    }
    // This comes first, because it ends every process of the pipeline.
    DQ_ASSIGN(const auto job, FetchJob(context_));
    if (job) {
      DQ_TRY(admin_.DeleteSource(HomeSource(pipeline)));
      has_removed_ = true;
    }
    DQ_TRY(DeleteSubscription(job.has_value(), ours));
    size_t deleted = 0;
    for (const std::string& source : ours) {
      DQ_ASSIGN(const bool is_deleted, DeleteUnlessUsed(source));
      deleted += is_deleted ? 1 : 0;
    }
    if (deleted > 0) {
      Removed(fmt::format("deleted {} DataSource{}", deleted,
                          deleted == 1 ? "" : "s"));
    }
    return absl::OkStatus();
  }

  absl::Status DeleteSubscription(bool had_job,
                                  const std::set<std::string>& ours) {
    const std::string& name = context_.pipeline.name;
    if (!had_job && ours.empty()) {
      return absl::OkStatus();
    }
    const auto found = admin_.GetSubscription(name);
    if (ReasonOf(found.status()) == Reason::kUnknownSubscription) {
      return absl::OkStatus();
    }
    DQ_TRY(found.status());
    const auto is_ours = [&](const auto& each) {
      return ours.contains(each.source());
    };
    if (had_job ||
        std::ranges::all_of(found->subscription().sources(), is_ours)) {
      DQ_TRY(admin_.DeleteSubscription(name));
      Removed("deleted the subscription " + name);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> DeleteUnlessUsed(const std::string& source) {
    const absl::Status deleted = admin_.DeleteSource(source);
    if (ReasonOf(deleted) != Reason::kSourceInUse) {
      DQ_TRY(deleted);
      return true;
    }
    DQ_ASSIGN(const v1::SourceStatus status, admin_.GetSource(source));
    context_.on_notice(fmt::format(
        "the DataSource {} stays, and gets no more records, because other "
        "subscriptions have it: {}",
        source, fmt::join(status.subscriptions(), ", ")));
    return false;
  }

  absl::Status RemoveFromSource() {
    DQ_ASSIGN(const std::unique_ptr<Source> source, OpenSource(context_));
    DQ_ASSIGN(const std::vector<std::string> sentences, source->Remove());
    for (const std::string& sentence : sentences) {
      Removed(sentence);
    }
    return absl::OkStatus();
  }

  const Context& context_;
  const Admin admin_;
  bool has_removed_ = false;
};

}  // namespace

absl::StatusOr<bool> RemovePipeline(const Context& context) {
  DQ_ASSIGN(const bool is_running, Turn::IsHeldByLiveProcess(context));
  if (is_running) {
    return Error(Reason::kSourceInUse,
                 fmt::format("pipeline {} is running; stop it first",
                             context.pipeline.name));
  }
  return Remover(context).Remove();
}

}  // namespace deltaq::pipeline
