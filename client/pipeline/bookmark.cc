#include "client/pipeline/bookmark.h"

#include <algorithm>

#include "base/try.h"
#include "base/utf8.h"
#include "client/sql/url.h"
#include "deltaq/admin.h"
#include "deltaq/producer.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

constexpr std::string_view kHeldBy = "held by ";
constexpr std::string_view kUntilStopped = " until stopped";

// Whether the DataSource has the fields of the table's last copy.
bool HasRememberedFields(const Table& table) {
  std::vector<std::string_view> remembered;
  for (const ColumnMemo& column : table.memo.columns()) {
    remembered.push_back(column.field());
  }
  if (table.schema->fields().back().name == kCopyNumberField) {
    remembered.insert(remembered.end(), {kRowHashField, kCopyNumberField});
  }
  return std::ranges::equal(remembered, table.schema->fields(), {}, {},
                            &Field::name);
}

absl::Status FetchDefinition(const Producer& producer, Table& table) {
  absl::StatusOr<SourceDescription> described =
      producer.Describe(table.memo.source());
  std::string_view reason = "its DataSource is missing";
  if (ReasonOf(described.status()) != Reason::kUnknownSource) {
    DQ_TRY(described.status());
    table.definition = std::move(described->definition);
    table.schema = std::move(described->schema);
    reason = described->awaits_snapshot ? "its DataSource awaits a snapshot"
             : HasRememberedFields(table)
                 ? ""
                 : "the fields of its DataSource were changed";
  }
  if (table.memo.copy_reason().empty()) {
    table.memo.set_copy_reason(std::string(reason));
  }
  return absl::OkStatus();
}

absl::Status FetchMemos(const Context& context, Memory& memory) {
  const Producer producer(context.client);
  const std::string home = HomeSource(context.pipeline);
  DQ_ASSIGN(const auto memos, producer.ListMemos(home, kJob));
  for (const auto& [source, bytes] : memos) {
    if (source == home && memory.databases.emplace().ParseFromString(bytes)) {
      continue;
    }
    Table table;
    if (!table.memo.ParseFromString(bytes) || table.memo.source() != source) {
      return Error(Reason::kDamaged,
                   fmt::format("the memo of {} is not one that pipeline {} "
                               "wrote; remove the pipeline, and run it again",
                               source, context.pipeline.name));
    }
    DQ_TRY(FetchDefinition(producer, table));
    const TableName name = table.name();
    memory.tables.emplace(name, std::move(table));
  }
  return absl::OkStatus();
}

}  // namespace

std::string HomeSource(const Pipeline& pipeline) {
  return pipeline.name + "-pipeline";
}

DatabasesMemo DatabasesOf(const Pipeline& pipeline) {
  const auto from_folder = [&pipeline](const std::string& url) {
    const auto path = sql::SqlitePath(url);
    return path
               ? "sqlite:" +
                     path->lexically_normal()
                         .lexically_relative(pipeline.folder.lexically_normal())
                         .string()
               : url;
  };
  DatabasesMemo databases;
  databases.set_source_url(
      utf8::ReplaceInvalid(from_folder(pipeline.source_url)));
  databases.set_target_url(
      utf8::ReplaceInvalid(from_folder(pipeline.target_url)));
  return databases;
}

Pointer Pointer::Parse(std::string_view text) {
  const size_t held = text.rfind(kHeldBy);
  if (held == std::string_view::npos) {
    return {.position = std::string(text)};
  }
  const bool stays = text.ends_with(kUntilStopped);
  text.remove_suffix(stays ? kUntilStopped.size() : 0);
  return {.position = std::string(text.substr(0, held == 0 ? 0 : held - 1)),
          .holder = std::string(text.substr(held + kHeldBy.size())),
          .tenure = stays ? Tenure::kUntilStopped : Tenure::kOneTask};
}

std::string Pointer::ToString() const {
  if (holder.empty()) {
    return position;
  }
  return fmt::format("{}{}{}{}{}", position, position.empty() ? "" : " ",
                     kHeldBy, holder,
                     tenure == Tenure::kUntilStopped ? kUntilStopped : "");
}

absl::StatusOr<std::optional<v1::ExtractorStatus>> FetchJob(
    const Context& context) {
  const auto job =
      Producer(context.client).GetExtractor(HomeSource(context.pipeline), kJob);
  if (ReasonOf(job.status()) == Reason::kUnknownSource ||
      ReasonOf(job.status()) == Reason::kUnknownSystem) {
    return std::nullopt;
  }
  DQ_TRY(job.status());
  return job->extractor();
}

absl::StatusOr<Tables> FetchTables(const Context& context) {
  Memory memory;
  DQ_TRY(FetchMemos(context, memory));
  return std::move(memory.tables);
}

absl::StatusOr<std::vector<v1::SourceStatus>> FetchSources(
    const Context& context) {
  auto sources = Admin(context.client).ListSources();
  if (ReasonOf(sources.status()) == Reason::kUnknownSystem) {
    return std::vector<v1::SourceStatus>();
  }
  return sources;
}

absl::StatusOr<Memory> FetchMemory(const Context& context) {
  const std::string& name = context.pipeline.name;
  Memory memory;
  DQ_ASSIGN(memory.sources, FetchSources(context));
  // A pipeline's job is older than its subscription, so we ask in this order.
  const bool is_name_taken = Admin(context.client).GetSubscription(name).ok();
  DQ_ASSIGN(const auto job, FetchJob(context));
  if (job) {
    memory.exists = true;
    memory.position = Pointer::Parse(job->pointer()).position;
    DQ_TRY(FetchMemos(context, memory));
  } else if (is_name_taken) {
    return Error(Reason::kUnsupported,
                 fmt::format("the server has a subscription {} that is not a "
                             "pipeline's; give the pipeline another name",
                             name));
  }
  return memory;
}

}  // namespace deltaq::pipeline
