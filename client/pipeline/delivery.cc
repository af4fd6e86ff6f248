#include "client/pipeline/delivery.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/pipeline/target_enums.h"
#include "client/sdk/retry.h"
#include "deltaq/admin.h"
#include "deltaq/loader.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

constexpr absl::Duration kPauseAfterLoadError = absl::Seconds(2);

// Keeps the target's transactions short while a long backlog is loaded.
constexpr uint64_t kMostRecordsInDelta = 500'000;

bool HasPsa(const TargetLayout& layout) {
  return std::ranges::any_of(layout.destinations, [](const auto& entry) {
    return entry.second.kind == TargetKind::kPsa;
  });
}

// The loader expects the schema of its own tables to exist.
absl::Status CreateTargetSchema(const Pipeline& pipeline) {
  if (pipeline.target_schema.empty() || !IsPostgresUrl(pipeline.target_url)) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const auto target, sql::Open(pipeline.target_url));
  return target->dialect().CreateSchema(*target, pipeline.target_schema);
}

absl::Status KeepPsaError(const Context& context, const absl::Status& cause) {
  return Error(
      Reason::kUnsupported,
      fmt::format(
          "no delta can bring the target up to date, and loading it anew would "
          "discard the history in its psa tables. Save that, delete the row of "
          "{} from the target's deltaq_checkpoints, and run `deltaq reset {}`. "
          "The cause: {}",
          context.pipeline.name, context.pipeline.name, MessageOf(cause)));
}

// The first init of a pipeline replaces what a removed one has loaded.
absl::Status KeepHistoryOfRemovedPipeline(const Context& context,
                                          Target& target) {
  DQ_ASSIGN(const std::optional<v1::Checkpoint> checkpoint, target.Begin());
  const auto status =
      Admin(context.client).GetSubscription(context.pipeline.name);
  target.Rollback();
  DQ_TRY(status.status());
  if (!checkpoint || status->has_confirm_time() ||
      checkpoint->init() == status->open_request().id()) {
    return absl::OkStatus();
  }
  return KeepPsaError(context,
                      Error(Reason::kCheckpointConflict,
                            "an earlier pipeline of this name has loaded it"));
}

// `load` is Loader::Load or Loader::Follow.
absl::Status LoadAndMend(const Context& context, const TargetLayout& layout,
                         const std::stop_token& stop,
                         absl::Status (Loader::*load)(), Mending mending) {
  const Pipeline& pipeline = context.pipeline;
  DQ_TRY(CreateTargetSchema(pipeline));
  DQ_TRY(CreateEnums(pipeline, layout.enums));
  const std::unique_ptr<load::TransformingTarget> target =
      OpenTarget(context, layout);
  if (HasPsa(layout)) {
    DQ_TRY(KeepHistoryOfRemovedPipeline(context, *target));
  }
  Loader loader(context.client, pipeline.name, *target,
                {.replace_unknown_history = !HasPsa(layout),
                 .stop = stop,
                 .on_notice = context.on_notice,
                 .max_records = kMostRecordsInDelta,
                 .on_outcome = [&context](const absl::Status& outcome) {
                   context.vital_signs->NoteTargetOutcome(outcome);
                 }});
  absl::Status status = std::invoke(load, loader);
  if (mending == Mending::kRefused) {
    return status;
  }
  // A table that is lost again may have a cause that reloading does not mend.
  std::set<std::string> reloaded;
  for (auto lost = SourcesToReload(status); !lost.empty();
       lost = SourcesToReload(status)) {
    const size_t before = reloaded.size();
    reloaded.insert(lost.begin(), lost.end());
    if (reloaded.size() == before) {
      return status;
    }
    context.on_notice(fmt::format(
        "the target has lost the rows of {}, so they are loaded anew",
        fmt::join(lost, ", ")));
    DQ_TRY(Consumer(context.client, pipeline.name).Reload(lost));
    status = std::invoke(load, loader);
  }
  if (ReasonOf(status) != Reason::kCheckpointConflict &&
      ReasonOf(status) != Reason::kCutOff) {
    return status;
  }
  if (HasPsa(layout)) {
    return KeepPsaError(context, status);
  }
  // The message ends with the advice to do by hand what follows here.
  const std::string_view cause = MessageOf(status);
  context.on_notice(fmt::format(
      "no delta can bring the target up to date, so it is loaded anew: {}",
      cause.substr(0, cause.find(". If this is the right target"))));
  DQ_TRY(loader.Reload());
  return std::invoke(load, loader);
}

}  // namespace

TargetLayout TargetLayout::Of(const Tables& tables) {
  TargetLayout layout;
  std::set<std::string> seen_enums;
  for (const auto& [name, table] : tables) {
    const TableMemo& memo = table.memo;
    // A request that is still open may have the rows of a removed table.
    layout.destinations[memo.source()] = {
        .table = memo.target_table(),
        .kind = ParseKind(memo.kind()).value_or(TargetKind::kDso),
        .schema = memo.target_schema()};
    layout.source_tables[memo.source()] = name;
    for (const EnumMemo& type : memo.enums()) {
      if (seen_enums.insert(type.SerializeAsString()).second) {
        layout.enums.push_back(type);
      }
    }
  }
  return layout;
}

bool TargetLayout::operator==(const TargetLayout& other) const {
  const auto parts = [](const auto& entry) {
    return std::tie(entry.first, entry.second.schema, entry.second.table,
                    entry.second.kind);
  };
  const auto bytes = [](const EnumMemo& type) {
    return type.SerializeAsString();
  };
  return std::ranges::equal(destinations, other.destinations, {}, parts,
                            parts) &&
         source_tables == other.source_tables &&
         std::ranges::equal(enums, other.enums, {}, bytes, bytes);
}

std::unique_ptr<load::TransformingTarget> OpenTarget(
    const Context& context, const TargetLayout& layout) {
  const Pipeline& pipeline = context.pipeline;
  load::TargetRules rules;
  for (const auto& [source, table] : layout.source_tables) {
    rules.by_source[source] = pipeline.SettingsOf(table).rules;
  }
  return std::make_unique<load::TransformingTarget>(
      load::SqlTargetOptions{.url = pipeline.target_url,
                             .schema = pipeline.target_schema,
                             .subscriber = {context.system, pipeline.name},
                             .destinations = layout.destinations,
                             .notify = context.on_notice,
                             .creates_tables_with_rows = true},
      std::move(rules));
}

absl::Status LoadQueued(const Context& context, const TargetLayout& layout,
                        Mending mending) {
  return LoadAndMend(context, layout, context.stop, &Loader::Load, mending);
}

Delivery::Delivery(const Context& context) : context_(context) {}

Delivery::~Delivery() {
  thread_.request_stop();
  const MutexLock lock(mutex_);
  loader_stop_.request_stop();
}

void Delivery::SetLayout(TargetLayout layout) {
  const MutexLock lock(mutex_);
  if (layout_ && *layout_ == layout) {
    return;
  }
  layout_ = std::make_shared<const TargetLayout>(std::move(layout));
  std::exchange(loader_stop_, std::stop_source()).request_stop();
  if (!thread_.joinable()) {
    thread_ = std::jthread([this](const auto& done) { Run(done); });
  }
}

void Delivery::Run(const std::stop_token& done) {
  std::string last_message;
  while (!done.stop_requested()) {
    std::shared_ptr<const TargetLayout> layout;
    std::stop_token stop;
    {
      const MutexLock lock(mutex_);
      layout = layout_;
      stop = loader_stop_.get_token();
    }
    const absl::Status status = LoadAndMend(context_, *layout, stop,
                                            &Loader::Follow, Mending::kAllowed);
    if (stop.stop_requested()) {
      continue;
    }
    // The first layout comes just before the subscription is created.
    if (ReasonOf(status) == Reason::kUnknownSubscription) {
      Pause(absl::Milliseconds(50), stop);
      continue;
    }
    context_.vital_signs->NoteTargetOutcome(status);
    if (std::exchange(last_message, MessageOf(status)) != MessageOf(status)) {
      context_.on_notice(
          fmt::format("the load failed: {}; trying again", last_message));
    }
    Pause(kPauseAfterLoadError, stop);
  }
}

}  // namespace deltaq::pipeline
