#pragma once

#include "deltaq/v1/producer.pb.h"
#include "server/commit/transaction.h"

namespace deltaq::server {

// Refuses a run whose job has a newer revision than the run read.
// REQUIRES: its memos were prefetched.
absl::Status CheckRun(const v1::ExtractorRun& run,
                      const Transaction& transaction);

// Records a successful run in the commit of its LUW.
// REQUIRES: the run has passed CheckRun.
void RecordRun(const v1::ExtractorRun& run, bool snapshot,
               Transaction& transaction);

// Makes a job show in ListExtractors, also before its first run has ended.
absl::Status ListAsExtractor(const std::string& source, const std::string& job,
                             Transaction& transaction);

}  // namespace deltaq::server
