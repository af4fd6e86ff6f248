#include "client/extract/job.h"

#include "base/toml/toml_table.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "files/file_format.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

absl::StatusOr<std::optional<int64_t>> ReadInterval(const TomlTable& table,
                                                    std::string_view key,
                                                    GenericDelta::Type type) {
  using Type = GenericDelta::Type;
  if (!table.Has(key)) {
    return std::nullopt;
  }
  DQ_ASSIGN(const std::string text, table.Scalar(key));
  const std::optional<int64_t> count = text::ToInteger<int64_t>(text);
  if (count == 0 || text == "0s") {
    return 0;
  }
  if (type == Type::kNumber) {
    if (key == "upper" || !count || *count < 0) {
      return table.Problem(
          key, key == "upper" ? "a number has no upper interval: its "
                                "bound is the largest value read"
                              : "lower must be a plain integer such as 10");
    }
    return count;
  }
  DQ_ASSIGN(const absl::Duration size, table.Duration(key, {}));
  if (type == Type::kTimestamp) {
    return absl::ToInt64Milliseconds(size);
  }
  if (size % absl::Hours(24) != absl::ZeroDuration()) {
    return table.Problem(
        key, fmt::format(R"({} must be whole days such as "2d")", key));
  }
  return size / absl::Hours(24);
}

absl::StatusOr<ChangePointers> ReadChangePointers(const TomlTable& table,
                                                  const Job& job) {
  DQ_TRY(table.AllowOnly({"watch", "watch_table"}));
  ChangePointers pointers;
  DQ_ASSIGN(pointers.watch, table.Texts("watch"));
  DQ_ASSIGN(pointers.watch_table, table.Text("watch_table", job.table));
  if (job.origin != Job::Origin::kDatabase || pointers.watch_table.empty()) {
    return table.Problem("watch_table",
                         "change pointers need a database's table; beside a "
                         "query, name it as watch_table");
  }
  return pointers;
}

absl::Status ReadOrigin(const TomlTable& table, Job& job) {
  if (table.Has("from") == table.Has("command")) {
    return table.Problem("command", "a job has either from or command");
  }
  DQ_ASSIGN(job.from, table.Text("from", ""));
  DQ_ASSIGN(job.table, table.Text("table", ""));
  DQ_ASSIGN(job.query, table.Text("query", ""));
  DQ_ASSIGN(job.allow_row_security, table.Switch("allow_row_security"));
  DQ_ASSIGN(job.command, table.Texts("command"));
  DQ_ASSIGN(job.timeout, table.Duration("timeout", job.timeout));
  DQ_ASSIGN(job.done_dir, table.Text("done_dir", ""));
  DQ_ASSIGN(job.settle, table.Duration("settle", job.settle));
  if (std::string_view pattern = job.from; text::Consume(pattern, "file:")) {
    job.origin = Job::Origin::kFiles;
    job.from = std::string(pattern);
  } else if (table.Has("command")) {
    job.origin = Job::Origin::kCommand;
  } else if (odata::IsUrl(job.from)) {
    job.origin = Job::Origin::kOData;
    DQ_ASSIGN(job.odata, odata::ReadSettings(table, "from", job.folder));
  }
  if (job.origin != Job::Origin::kOData) {
    DQ_TRY(odata::RefuseSettings(table));
  }
  struct OwnKey {
    std::string_view key;
    Job::Origin origin;
    std::string_view needs;
  };
  for (const OwnKey& own :
       {OwnKey{"table", Job::Origin::kDatabase, "a database"},
        OwnKey{"query", Job::Origin::kDatabase, "a database"},
        OwnKey{"allow_row_security", Job::Origin::kDatabase, "a database"},
        OwnKey{"done_dir", Job::Origin::kFiles, "files"},
        OwnKey{"settle", Job::Origin::kFiles, "files"},
        OwnKey{"timeout", Job::Origin::kCommand, "a command"}}) {
    if (table.Has(own.key) && job.origin != own.origin) {
      return table.Problem(own.key, fmt::format("{} is for a job that reads {}",
                                                own.key, own.needs));
    }
  }
  if (job.origin == Job::Origin::kCommand && job.command.empty()) {
    return table.Problem("command", "command must name a program");
  }
  if (job.origin == Job::Origin::kDatabase &&
      job.table.empty() == job.query.empty()) {
    return table.Problem(
        "from",
        R"(a database needs either table or query; files are read with from = "file:PATTERN")");
  }
  return absl::OkStatus();
}

absl::Status ReadMethod(const TomlTable& table, Job& job) {
  for (const char* key : {"generic_delta", "change_pointers", "file"}) {
    if (job.origin == Job::Origin::kOData && table.Has(key)) {
      return table.Problem(
          key, fmt::format("[{}] is not for an OData service, which is read "
                           "with its delta tokens or with [snapshot]",
                           key));
    }
  }
  int methods = 0;
  if (table.Has("generic_delta")) {
    ++methods;
    DQ_ASSIGN(const TomlTable section, table.Table("generic_delta"));
    DQ_ASSIGN(job.generic_delta, ReadGenericDelta(section));
  }
  if (table.Has("change_pointers")) {
    ++methods;
    DQ_ASSIGN(const TomlTable section, table.Table("change_pointers"));
    DQ_ASSIGN(job.change_pointers, ReadChangePointers(section, job));
  }
  if (table.Has("snapshot")) {
    ++methods;
    DQ_ASSIGN(const TomlTable section, table.Table("snapshot"));
    DQ_TRY(section.AllowOnly({}));
    job.snapshot = true;
  }
  if (methods > 1 || (methods == 0 && job.origin == Job::Origin::kDatabase)) {
    return table.Problem({},
                         "a job has one of [generic_delta], [change_pointers] "
                         "and [snapshot]; for a snapshot now and then, set "
                         "snapshot_every");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GenericDelta> ReadGenericDelta(const TomlTable& table) {
  DQ_TRY(table.AllowOnly(
      {"field", "type", "lower", "upper", "time_zone", "allow_lag"}));
  GenericDelta delta;
  DQ_ASSIGN(delta.field, table.Text("field"));
  DQ_ASSIGN(const size_t type,
            table.Choice("type", {"timestamp", "day", "number"}));
  delta.type = static_cast<GenericDelta::Type>(type);
  DQ_ASSIGN(delta.lower, ReadInterval(table, "lower", delta.type));
  DQ_ASSIGN(delta.upper, ReadInterval(table, "upper", delta.type));
  DQ_ASSIGN(const std::string name, table.Text("time_zone", "UTC"));
  const std::optional<absl::TimeZone> zone = files::FindTimeZone(name);
  if (!zone) {
    return table.Problem(
        "time_zone",
        fmt::format("time_zone {} is no zone such as Europe/Berlin",
                    text::Excerpt(name)));
  }
  delta.time_zone = *zone;
  DQ_ASSIGN(delta.allow_lag, table.Switch("allow_lag"));
  return delta;
}

absl::StatusOr<Job> ReadJob(const std::string& path) {
  DQ_ASSIGN(const TomlTable table, TomlTable::Read(path));
  std::vector<std::string_view> keys(
      {"source", "name", "from", "table", "query", "command", "timeout",
       "done_dir", "settle", "every", "snapshot_every", "file", "generic_delta",
       "change_pointers", "snapshot", "allow_row_security"});
  keys.insert(keys.end(), odata::kSettingKeys.begin(),
              odata::kSettingKeys.end());
  DQ_TRY(table.AllowOnly(keys));
  Job job;
  job.folder = std::filesystem::path(path).parent_path();
  DQ_ASSIGN(job.source, table.Text("source"));
  DQ_ASSIGN(job.name, table.Text("name", "default"));
  if (const absl::Status name = CheckName("job", job.name); !name.ok()) {
    return table.Problem("name", MessageOf(name));
  }
  DQ_TRY(ReadOrigin(table, job));
  DQ_TRY(ReadMethod(table, job));
  DQ_ASSIGN(job.file, files::ReadFileSettings(table));
  if (table.Has("every")) {
    DQ_ASSIGN(job.every, table.Duration("every", {}));
    if (job.every == absl::ZeroDuration()) {
      return table.Problem("every", "every must be longer than 0s");
    }
  }
  if (table.Has("snapshot_every")) {
    DQ_ASSIGN(job.snapshot_every, table.Duration("snapshot_every", {}));
  }
  return job;
}

}  // namespace deltaq::extract
