#include "client/pipeline/obstacles.h"

#include <algorithm>
#include <set>

#include "base/try.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/pipeline_file.h"
#include "client/pipeline/proposal.h"
#include "client/pipeline/turn.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

// Whether `exclude` names the table of this section, which then has no effect.
bool IsSectionExcluded(const Pipeline& pipeline, const std::string& section) {
  const size_t point = section.find('.');
  const TableName name =
      point == std::string::npos
          ? TableName{"", section}
          : TableName{section.substr(0, point), section.substr(point + 1)};
  return std::ranges::any_of(pipeline.exclude, [&](const std::string& pattern) {
    return PatternNames(pattern, name) ||
           PatternNames(pattern, {"public", section});
  });
}

// A typing mistake in a section's name would let its excluded columns through.
void FindStraySections(const Pipeline& pipeline, const Tables& known,
                       const SourceReport& report,
                       std::vector<Obstacle>& obstacles) {
  std::set<const TableSettings*> used;
  for (const SourceTable& source : report.tables) {
    used.insert(&pipeline.SettingsOf(source.name));
  }
  for (const auto& [name, why] : report.left_out) {
    used.insert(&pipeline.SettingsOf(name));
  }
  for (const auto& [name, table] : known) {
    used.insert(&pipeline.SettingsOf(name));
  }
  for (const auto& [section, settings] : pipeline.table_settings) {
    if (!used.contains(&settings) && !IsSectionExcluded(pipeline, section)) {
      obstacles.push_back({fmt::format(
          "[tables.{}] names no table that the file selects in the source. "
          "Correct the name, in which capitals count, or remove the section",
          TomlString(section))});
    }
  }
}

bool HasColumn(const SourceTable& source, const std::string& name) {
  return std::ranges::count(source.columns, name, &SourceColumn::name) != 0;
}

// A table that has delivered its rows without some of its columns.
struct GuardedTable {
  const Table* table;
  // As the source offers it now, or null.
  const SourceTable* source;
};

// Returns the columns of `source` that may be those that `guarded` excludes.
std::vector<std::string> SuspectColumns(const Pipeline& pipeline,
                                        const Tables& known,
                                        const GuardedTable& guarded,
                                        const SourceTable& source) {
  const TableMemo& memo = guarded.table->memo;
  const auto before = known.find(source.name);
  const bool is_new = before == known.end() || !before->second.is_followed();
  const bool has_other_columns =
      std::ranges::all_of(memo.columns(), [&](const ColumnMemo& column) {
        return HasColumn(source, column.name());
      });
  const bool has_moved =
      guarded.source == nullptr || guarded.source->shape != memo.shape();
  const auto carries = [](const TableMemo& table, const std::string& name) {
    return std::ranges::count(table.columns(), name, &ColumnMemo::name) != 0;
  };
  // A table whose first copy is under way has passed this test already.
  if (!is_new && (before->second.memo.columns().empty() || !has_moved ||
                  !has_other_columns)) {
    return {};
  }
  const std::vector<std::string>& excluded =
      pipeline.SettingsOf(guarded.table->name()).exclude_columns;
  std::vector<std::string> suspects;
  for (const SourceColumn& column : source.columns) {
    const bool has_excluded_name =
        std::ranges::count(excluded, column.name) != 0;
    // The column may have been renamed as well.
    const bool is_beyond_other_columns = guarded.source == nullptr &&
                                         has_other_columns &&
                                         !carries(memo, column.name);
    if (((has_excluded_name && (has_moved || has_other_columns)) ||
         is_beyond_other_columns) &&
        (is_new || !carries(before->second.memo, column.name))) {
      suspects.push_back(column.name);
    }
  }
  return suspects;
}

}  // namespace

absl::Status RefuseObstacles(const std::vector<Obstacle>& obstacles) {
  std::vector<std::string> sentences;
  sentences.reserve(obstacles.size());
  for (const Obstacle& obstacle : obstacles) {
    sentences.push_back(obstacle.remedy.empty()
                            ? obstacle.problem
                            : fmt::format("{}. To mend that: {}",
                                          obstacle.problem, obstacle.remedy));
  }
  return sentences.empty()
             ? absl::OkStatus()
             : Error(Reason::kUnsupported,
                     fmt::to_string(fmt::join(sentences, " Also, ")));
}

absl::StatusOr<std::vector<Obstacle>> FindNameObstacles(const Context& context,
                                                        const Memory& memory) {
  const DatabasesMemo now = DatabasesOf(context.pipeline);
  const DatabasesMemo before = memory.databases.value_or(now);
  const bool has_other_source = before.source_url() != now.source_url();
  const bool has_other_target = before.target_url() != now.target_url();
  if (!has_other_source && !has_other_target) {
    return std::vector<Obstacle>();
  }
  const bool shares_nothing = has_other_source && has_other_target;
  DQ_ASSIGN(const bool is_in_the_way,
            shares_nothing ? true : Turn::IsHeldByLiveProcess(context));
  if (!is_in_the_way) {
    return std::vector<Obstacle>();
  }
  return std::vector<Obstacle>{{fmt::format(
      "pipeline {} already copies {} into {}. Give this pipeline another name. "
      "If it is the same one with a new address, {} first",
      context.pipeline.name, before.source_url(), before.target_url(),
      shares_nothing ? "run `deltaq pipeline remove`"
                     : "stop the running process")}};
}

std::vector<Obstacle> FindFileObstacles(const Pipeline& pipeline,
                                        const Tables& known,
                                        const SourceReport& report) {
  // Such a source has not even listed its tables.
  if (report.tables.empty() && !report.obstacles.empty()) {
    return {};
  }
  std::vector<Obstacle> obstacles =
      FindEscapingColumns(pipeline, known, report);
  if (report.tables.empty() && known.empty()) {
    obstacles.push_back({"the file selects no table that can be read"});
    for (const auto& [name, why] : report.left_out) {
      obstacles.push_back({fmt::format("{} is left out, because {}",
                                       name.ToString(), why.problem),
                           why.remedy});
    }
  }
  FindStraySections(pipeline, known, report, obstacles);
  const Table unknown;
  for (const SourceTable& source : report.tables) {
    if (WhyTableNeedsCopy(pipeline, known, source).empty()) {
      continue;
    }
    const auto found = known.find(source.name);
    const absl::Status checked = CheckSettings(
        pipeline, source, found == known.end() ? unknown : found->second);
    if (!checked.ok()) {
      obstacles.push_back({std::string(MessageOf(checked))});
    }
  }
  return obstacles;
}

std::vector<Obstacle> FindEscapingColumns(const Pipeline& pipeline,
                                          const Tables& known,
                                          const SourceReport& report) {
  std::vector<GuardedTable> guarded;
  for (const auto& [name, table] : known) {
    if (!table.memo.excluded_columns().empty() &&
        !pipeline.SettingsOf(name).exclude_columns.empty()) {
      const auto now =
          std::ranges::find(report.tables, name, &SourceTable::name);
      guarded.push_back({&table, now == report.tables.end() ? nullptr : &*now});
    }
  }
  std::vector<Obstacle> obstacles;
  for (const SourceTable& source : report.tables) {
    if (pipeline.SettingsOf(source.name).has_exclude_columns) {
      continue;
    }
    for (const GuardedTable& other : guarded) {
      std::vector<std::string> columns =
          SuspectColumns(pipeline, known, other, source);
      if (columns.empty()) {
        continue;
      }
      std::ranges::transform(columns, columns.begin(), TomlString);
      obstacles.push_back(
          {fmt::format("{} looks like a new name or a copy of {}, and would "
                       "deliver columns that the file excludes there. Give it "
                       "exclude_columns of its own, which may be empty, and "
                       "run again",
                       source.name.ToString(), other.table->name().ToString()),
           fmt::format("[tables.{}]\nexclude_columns = [{}]",
                       TomlString(source.name.ToString()),
                       fmt::join(columns, ", "))});
      break;
    }
  }
  return obstacles;
}

}  // namespace deltaq::pipeline
