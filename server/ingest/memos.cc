#include "server/ingest/memos.h"

#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "server/format/paging.h"
#include "server/ingest/calls.h"

namespace deltaq::server {
namespace {

constexpr size_t kMaxMemoNameBytes = 512;
constexpr size_t kMaxMemoBytes = size_t{1} << 20;
constexpr size_t kMaxMemoBytesOfRun = size_t{64} << 20;
constexpr int64_t kMaxMemosOfJob = 50'000;

absl::Status CheckMemoSizes(const v1::ExtractorRun& run) {
  for (const auto& [name, memo] : run.memos()) {
    if (name.empty() || name.size() > kMaxMemoNameBytes) {
      return Error(
          name.empty() ? Reason::kInvalidArgument : Reason::kLimitExceeded,
          fmt::format("job {} has a memo whose name takes {} bytes; give it a "
                      "name of 1 to {}",
                      run.job(), name.size(), kMaxMemoNameBytes));
    }
    if (memo.size() > kMaxMemoBytes) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("memo \"{}\" of job {} has {} bytes, over the "
                               "limit of {}; split it",
                               name, run.job(), memo.size(), kMaxMemoBytes));
    }
  }
  if (const size_t bytes = MemoBytes(run); bytes > kMaxMemoBytesOfRun) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a run of job {} brings {} bytes of memos, over "
                             "the limit of {}; store them in several runs",
                             run.job(), bytes, kMaxMemoBytesOfRun));
  }
  // Even a run that replaces all memos of a full job stays within this.
  if (std::cmp_greater(run.memos().size(), 2 * kMaxMemosOfJob)) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a run of job {} names {} memos, and a job may "
                             "have at most {}; use fewer",
                             run.job(), run.memos().size(), kMaxMemosOfJob));
  }
  return absl::OkStatus();
}

std::string MemoPrefixOf(const v1::ExtractorRun& run,
                         const Transaction& transaction) {
  return keys::Memos(transaction.sources.Find(run.source())->definition->id,
                     run.job());
}

int64_t MemosAfter(const v1::ExtractorRun& run,
                   const Transaction& transaction) {
  const stored::Extractor* job =
      transaction.extractors.Find(keys::JobName(run.source(), run.job()));
  int64_t count = job == nullptr ? 0 : job->memos();
  const std::string prefix = MemoPrefixOf(run, transaction);
  for (const auto& [name, memo] : run.memos()) {
    count += memo.empty() ? 0 : 1;
    count -= transaction.Get(prefix + name) == nullptr ? 0 : 1;
  }
  return count;
}

}  // namespace

size_t MemoBytes(const v1::ExtractorRun& run) {
  size_t bytes = 0;
  for (const auto& [name, memo] : run.memos()) {
    bytes += name.size() + memo.size();
  }
  return bytes;
}

void PrefetchMemos(const v1::ExtractorRun& run, Prefetch& prefetch) {
  if (run.memos().empty()) {
    return;
  }
  // Such a run will be refused, and its keys may be too long for the store.
  const auto source = prefetch.catalog.FindSource(run.source());
  if (!source.ok() || !CheckName("job", run.job()).ok() ||
      !CheckMemoSizes(run).ok()) {
    return;
  }
  const std::string prefix = keys::Memos((*source)->definition->id, run.job());
  for (const auto& [name, memo] : run.memos()) {
    prefetch.keys.push_back(prefix + name);
  }
}

absl::Status CheckMemos(const v1::ExtractorRun& run,
                        const Transaction& transaction) {
  if (run.memos().empty()) {
    return absl::OkStatus();
  }
  if (run.concurrent()) {
    return Error(Reason::kInvalidArgument,
                 "a concurrent run cannot change its job's memos");
  }
  DQ_TRY(CheckMemoSizes(run));
  if (const int64_t count = MemosAfter(run, transaction);
      count > kMaxMemosOfJob) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("job {} of {} would have {} memos, over the limit "
                             "of {}; delete some by sending them empty",
                             run.job(), run.source(), count, kMaxMemosOfJob));
  }
  return absl::OkStatus();
}

void RecordMemos(const v1::ExtractorRun& run, stored::Extractor& job,
                 Transaction& transaction) {
  if (run.memos().empty()) {
    return;
  }
  job.set_memos(static_cast<uint32_t>(MemosAfter(run, transaction)));
  const std::string prefix = MemoPrefixOf(run, transaction);
  for (const auto& [name, memo] : run.memos()) {
    if (memo.empty()) {
      transaction.Delete(prefix + name);
    } else {
      transaction.Put(prefix + name, memo);
    }
  }
}

absl::StatusOr<v1::ListMemosResponse> ListMemos(
    System& system, const v1::ListMemosRequest& request) {
  DQ_TRY(CheckName("job", request.job()));
  DQ_ASSIGN(const std::string first, FirstName(request.page_token()));
  if (first.size() > kMaxMemoNameBytes) {
    return BadToken();
  }
  DQ_ASSIGN(const Source source, system.FindSource(request.source()));
  const std::string prefix = keys::Memos(source.definition->id, request.job());
  storage::RangeCursor memos(
      system.store(), {prefix + first, keys::Under(prefix).end}, kPageBytes);
  v1::ListMemosResponse response;
  for (size_t bytes = 0;; memos.Pop()) {
    DQ_ASSIGN(auto* item, memos.Peek());
    if (item == nullptr) {
      return response;
    }
    const std::string name = item->first.substr(prefix.size());
    if (bytes >= kPageBytes) {
      response.set_next_page_token(absl::WebSafeBase64Escape(name));
      return response;
    }
    bytes += item->first.size() + item->second.size();
    (*response.mutable_memos())[name] = std::move(item->second);
  }
}

}  // namespace deltaq::server
