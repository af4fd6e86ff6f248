#pragma once

// An extractor job's memos. They can be many and large, so each has a key of
// its own, and the catalog holds only their number.

#include "deltaq/v1/producer.pb.h"
#include "server/commit/transaction.h"

namespace deltaq::server {

// Returns the size of the memos that a run brings, with their names.
size_t MemoBytes(const v1::ExtractorRun& run);

// Names the keys that the functions below use.
void PrefetchMemos(const v1::ExtractorRun& run, Prefetch& prefetch);

// Refuses memos that are over a limit, or that come with a concurrent run.
// REQUIRES: the run's DataSource exists, and its job has a valid name.
absl::Status CheckMemos(const v1::ExtractorRun& run,
                        const Transaction& transaction);

// Stores the run's memos, and counts them in `job`.
// REQUIRES: the run has passed CheckMemos.
void RecordMemos(const v1::ExtractorRun& run, stored::Extractor& job,
                 Transaction& transaction);

}  // namespace deltaq::server
