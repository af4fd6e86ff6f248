#pragma once

// Loads a pipeline's subscription into its target.

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "client/load/transform/transforming_target.h"
#include "client/pipeline/context.h"
#include "client/pipeline/table.h"

namespace deltaq::pipeline {

// What the target needs to know of the tables.
struct TargetLayout {
  static TargetLayout Of(const Tables& tables);
  bool operator==(const TargetLayout& other) const;

  // By the names of the DataSources.
  std::map<std::string, load::Destination> destinations;
  std::map<std::string, TableName> source_tables;
  std::vector<EnumMemo> enums;
};

std::unique_ptr<load::TransformingTarget> OpenTarget(
    const Context& context, const TargetLayout& layout);

enum class Mending : uint8_t { kAllowed, kRefused };

// Loads all that is queued. If it may mend, it reloads a table that the target
// has lost, and the whole target if no delta can bring that up to date, unless
// this would discard the history in a psa.
absl::Status LoadQueued(const Context& context, const TargetLayout& layout,
                        Mending mending = Mending::kAllowed);

// Does the same on a thread of its own, as records come, through all errors.
class Delivery {
 public:
  // `context` must outlive this.
  explicit Delivery(const Context& context);
  ~Delivery();

  // Starts loading. If the layout has changed, no further request is opened
  // with the old one. It does not wait.
  void SetLayout(TargetLayout layout);

 private:
  void Run(const std::stop_token& done);

  const Context& context_;
  Mutex mutex_;
  std::shared_ptr<const TargetLayout> layout_ ABSL_GUARDED_BY(mutex_);
  // Stops the loader that works with `layout_`.
  std::stop_source loader_stop_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace deltaq::pipeline
