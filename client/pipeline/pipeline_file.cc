#include "client/pipeline/pipeline_file.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/toml/toml_table.h"
#include "base/try.h"
#include "client/sql/url.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"

namespace deltaq::pipeline {
namespace {

// Leaves room for a table's name in the names of its DataSources.
constexpr size_t kLongestPipelineName = 40;
// PostgreSQL would cut a longer one short.
constexpr size_t kLongestTargetName = 63;

// In the order of Method.
constexpr auto kMethodNames = std::to_array<std::string_view>(
    {"log", "poll", "change_pointers", "generic_delta", "snapshot",
     "delta_token"});

constexpr std::string_view kDraft =
    R"(# `deltaq pipeline plan FILE` shows what this pipeline would do, and
# `deltaq pipeline run FILE` does it. To change it, edit this file and run again.
name = {name}

[source]
url = {source}
tables = ["*"]                  # or patterns, such as {patterns}
# exclude = ["tmp_*"]
{method}

[target]
url = {target}
as = "dso"                      # the current rows; or "dso-sum", "cube", "psa", "history"

# A table may have settings of its own:
# [tables."orders"]
# table = "erp_orders"                  # its name in the target
# exclude_columns = ["card_number"]     # never reaches the queue
)";

absl::Status CheckPipelineName(std::string_view name) {
  if (name.size() > kLongestPipelineName) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("a pipeline's name has at most {} characters",
                             kLongestPipelineName));
  }
  return CheckName("pipeline", name);
}

absl::StatusOr<Method> ReadMethod(const TomlTable& table, Method fallback) {
  DQ_ASSIGN(
      const size_t index,
      table.Choice("method", {kMethodNames.begin(), kMethodNames.end() - 1},
                   static_cast<size_t>(fallback)));
  return static_cast<Method>(index);
}

absl::StatusOr<TargetKind> ReadKind(const TomlTable& table) {
  DQ_ASSIGN(const std::string name, table.Text("as", "dso"));
  const std::optional<TargetKind> kind = ParseKind(name);
  if (!kind) {
    return table.MustBe("as", "one of dso, dso-sum, cube, psa, history");
  }
  return *kind;
}

absl::StatusOr<std::string> ReadUrl(const TomlTable& table) {
  DQ_ASSIGN(std::string url, table.Text("url"));
  if (const absl::Status status = sql::CheckUrl(url); !status.ok()) {
    return table.Problem(
        "url", fmt::format("{}: {}", table.FullName("url"), MessageOf(status)));
  }
  if (sql::RemovePasswords(url) != url) {
    return table.Problem(
        "url", fmt::format("{} must not hold a password. {}",
                           table.FullName("url"), WherePasswordBelongs(url)));
  }
  return url;
}

// Returns the URL with an absolute path, if it has a path.
std::string ResolvedUrl(const Pipeline& pipeline, const std::string& url) {
  const auto path = sql::SqlitePath(url);
  return path ? "sqlite:" + (pipeline.folder / *path).string() : url;
}

// Reads a list in which no entry is empty or repeated.
absl::StatusOr<std::vector<std::string>> ReadNames(const TomlTable& table,
                                                   std::string_view key) {
  DQ_ASSIGN(std::vector<std::string> names, table.Texts(key));
  for (const std::string& name : names) {
    if (name.empty()) {
      return table.Problem(key, table.FullName(key) + " has an empty name");
    }
    if (std::ranges::count(names, name) > 1) {
      return table.Problem(
          key, fmt::format("{} names {} twice", table.FullName(key), name));
    }
  }
  return names;
}

// Returns the name of a table or schema in the target, or "" if there is none.
absl::StatusOr<std::string> ReadTargetName(const TomlTable& table,
                                           std::string_view key) {
  DQ_ASSIGN(std::string name, table.Text(key, ""));
  if (table.Has(key) && (name.empty() || name.size() > kLongestTargetName)) {
    return table.MustBe(
        key, fmt::format("a name of 1 to {} bytes", kLongestTargetName));
  }
  return name;
}

absl::StatusOr<absl::Duration> ReadPause(const TomlTable& table,
                                         std::string_view key,
                                         absl::Duration fallback) {
  DQ_ASSIGN(const absl::Duration pause, table.Duration(key, fallback));
  if (pause == absl::ZeroDuration()) {
    return table.MustBe(key, "longer than 0s");
  }
  return pause;
}

absl::Status OnlyForPolling(const TomlTable& table, std::string_view key) {
  return table.Problem(
      key, fmt::format("{} is for a source that is polled, and this one is "
                       "read from its log. Remove it, or set method = \"poll\" "
                       "under [source]",
                       table.FullName(key)));
}

absl::Status RefuseForOData(const TomlTable& table,
                            std::optional<Method> method) {
  if (method == Method::kChangePointers || method == Method::kGenericDelta) {
    return table.Problem(
        "method",
        fmt::format("the method {} is not for an OData service, which "
                    "takes \"poll\" or \"snapshot\"",
                    MethodName(*method)));
  }
  return absl::OkStatus();
}

// Returns the URL as the file has it.
absl::StatusOr<std::string> ReadSourceUrl(const TomlTable& table,
                                          Pipeline& pipeline) {
  DQ_ASSIGN(std::string url, table.Text("url"));
  if (!odata::IsUrl(url)) {
    DQ_TRY(odata::RefuseSettings(table));
    return ReadUrl(table);
  }
  DQ_ASSIGN(pipeline.odata, odata::ReadSettings(table, "url", pipeline.folder));
  // Each look is a request that the service logs and keeps.
  pipeline.every = absl::Minutes(1);
  return url;
}

absl::Status ReadSourceSection(const TomlTable& table, Pipeline& pipeline) {
  std::vector<std::string_view> keys = {"url", "tables", "exclude", "method",
                                        "every"};
  keys.insert(keys.end(), odata::kSettingKeys.begin(),
              odata::kSettingKeys.end());
  DQ_TRY(table.AllowOnly(keys));
  DQ_ASSIGN(const std::string url, ReadSourceUrl(table, pipeline));
  pipeline.source_url = ResolvedUrl(pipeline, url);
  DQ_ASSIGN(pipeline.tables, ReadNames(table, "tables"));
  if (!table.Has("tables")) {
    pipeline.tables = {"*"};
  } else if (pipeline.tables.empty()) {
    return table.MustBe("tables", R"(at least one name, or ["*"] for all)");
  }
  DQ_ASSIGN(pipeline.exclude, ReadNames(table, "exclude"));
  for (const std::string& pattern : pipeline.exclude) {
    if (std::ranges::count(pipeline.tables, pattern) != 0) {
      return table.Problem(
          "exclude",
          fmt::format("{} is in both source.tables and source.exclude",
                      TomlString(pattern)));
    }
  }
  DQ_ASSIGN(
      pipeline.method,
      ReadMethod(table, IsPostgresUrl(url) ? Method::kLog : Method::kPoll));
  if (pipeline.method == Method::kLog && !IsPostgresUrl(url)) {
    return table.Problem("method",
                         "source.method \"log\" needs a postgresql:// URL; any "
                         "other source takes \"poll\"");
  }
  if (odata::IsUrl(url)) {
    DQ_TRY(RefuseForOData(table, pipeline.method));
  }
  if (pipeline.method == Method::kLog && table.Has("every")) {
    return OnlyForPolling(table, "every");
  }
  DQ_ASSIGN(pipeline.every, ReadPause(table, "every", pipeline.every));
  return absl::OkStatus();
}

absl::Status ReadTargetSection(const TomlTable& table, Pipeline& pipeline) {
  DQ_TRY(table.AllowOnly({"url", "as", "schema"}));
  DQ_ASSIGN(const std::string url, ReadUrl(table));
  pipeline.target_url = ResolvedUrl(pipeline, url);
  DQ_ASSIGN(pipeline.kind, ReadKind(table));
  DQ_ASSIGN(pipeline.target_schema, ReadTargetName(table, "schema"));
  if (table.Has("schema") && sql::SqlitePath(url)) {
    return table.Problem("schema",
                         "target.schema is set, but SQLite has no schemas");
  }
  return absl::OkStatus();
}

absl::Status ReadPollingSettings(const TomlTable& table,
                                 const Pipeline& pipeline,
                                 TableSettings& settings) {
  for (const char* key : {"method", "key", "snapshot_every", "generic_delta"}) {
    if (table.Has(key) && pipeline.method == Method::kLog) {
      return OnlyForPolling(table, key);
    }
  }
  DQ_ASSIGN(settings.key, ReadNames(table, "key"));
  if (table.Has("key") && settings.key.empty()) {
    return table.MustBe("key", "at least one column");
  }
  if (table.Has("snapshot_every")) {
    DQ_ASSIGN(settings.snapshot_every, table.Duration("snapshot_every", {}));
  }
  if (table.Has("generic_delta")) {
    DQ_ASSIGN(const TomlTable section, table.Table("generic_delta"));
    DQ_ASSIGN(settings.generic_delta, extract::ReadGenericDelta(section));
    settings.method = Method::kGenericDelta;
  }
  if (!table.Has("method")) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(settings.method, ReadMethod(table, Method::kPoll));
  if (settings.method == Method::kLog) {
    return table.Problem("method",
                         "the log serves all tables or none, so method = "
                         "\"log\" belongs under [source]");
  }
  if (settings.method == Method::kGenericDelta && !settings.generic_delta) {
    return table.Problem(
        "method", fmt::format("the method generic_delta needs {}, with the "
                              "field that tells when a row changed",
                              table.FullName("generic_delta")));
  }
  if (settings.method != Method::kGenericDelta && settings.generic_delta) {
    return table.MustBe("method",
                        "generic_delta, since the table has those "
                        "settings");
  }
  return absl::OkStatus();
}

absl::Status RefuseSharedColumn(const TomlTable& table, std::string_view key,
                                std::string_view other_key) {
  DQ_ASSIGN(const auto columns, table.Texts(key));
  DQ_ASSIGN(const auto others, table.Texts(other_key));
  const auto shared = std::ranges::find_first_of(columns, others);
  return shared == columns.end()
             ? absl::OkStatus()
             : table.Problem(
                   key, fmt::format("{} names {}, which is also in {}",
                                    table.FullName(key), *shared, other_key));
}

// Reads the rules in the table's section, or those in the section of the same
// name in the file that it names.
absl::StatusOr<load::Rules> ReadTableRules(const TomlTable& table,
                                           const std::string& name,
                                           const Pipeline& pipeline) {
  if (!table.Has("transform")) {
    return load::ReadRules(table);
  }
  for (const std::string_view key : load::RuleKeys()) {
    if (table.Has(key)) {
      return table.Problem(
          key, fmt::format("{} belongs in the file that transform names",
                           table.FullName(key)));
    }
  }
  DQ_ASSIGN(const std::string path, table.Text("transform"));
  DQ_ASSIGN(auto rules, load::ReadRulesFile(pipeline.folder / path));
  if (!rules.contains(name)) {
    return table.Problem("transform", fmt::format("{} has no section [{}]",
                                                  path, TomlString(name)));
  }
  return std::move(rules[name]);
}

absl::StatusOr<TableSettings> ReadTableSection(const TomlTable& table,
                                               const std::string& name,
                                               const Pipeline& pipeline) {
  std::vector<std::string_view> keys = {
      "as",     "table", "exclude_columns", "text_columns",  "key_figures",
      "method", "key",   "snapshot_every",  "generic_delta", "transform"};
  keys.insert(keys.end(), load::RuleKeys().begin(), load::RuleKeys().end());
  DQ_TRY(table.AllowOnly(keys));
  TableSettings settings;
  DQ_ASSIGN(settings.rules, ReadTableRules(table, name, pipeline));
  if (table.Has("as")) {
    DQ_ASSIGN(settings.kind, ReadKind(table));
  }
  DQ_ASSIGN(settings.target_table, ReadTargetName(table, "table"));
  if (settings.target_table.starts_with("deltaq_")) {
    return table.MustBe("table", "a name that does not begin with deltaq_");
  }
  DQ_ASSIGN(settings.exclude_columns, ReadNames(table, "exclude_columns"));
  settings.has_exclude_columns = table.Has("exclude_columns");
  DQ_ASSIGN(settings.text_columns, ReadNames(table, "text_columns"));
  if (table.Has("key_figures")) {
    DQ_ASSIGN(settings.key_figures, ReadNames(table, "key_figures"));
  }
  DQ_TRY(ReadPollingSettings(table, pipeline, settings));
  if (odata::IsUrl(pipeline.source_url)) {
    DQ_TRY(RefuseForOData(table, settings.method));
  }
  for (const char* key : {"text_columns", "key_figures", "key"}) {
    DQ_TRY(RefuseSharedColumn(table, key, "exclude_columns"));
  }
  for (const char* key : {"text_columns", "key"}) {
    DQ_TRY(RefuseSharedColumn(table, key, "key_figures"));
  }
  return settings;
}

absl::Status ReadTableSections(const TomlTable& sections, Pipeline& pipeline) {
  for (const std::string& name : sections.Keys()) {
    if (name.find('*') != std::string::npos) {
      return sections.Problem(
          name, fmt::format("[tables.{}] must name one table, without *",
                            TomlString(name)));
    }
    if (sections.Has("public." + name)) {
      return sections.Problem(
          name, fmt::format("[tables.{}] and [tables.{}] name the same table",
                            TomlString(name), TomlString("public." + name)));
    }
    DQ_ASSIGN(const TomlTable section, sections.Table(name));
    // Without quotes, TOML reads "sales.orders" as one table inside another.
    for (const std::string& key : section.Keys()) {
      if (key != "generic_delta" && key != "columns" && key != "checks" &&
          section.Table(key).ok()) {
        return section.Problem(
            key, fmt::format("unknown key {}; a name with a point needs "
                             "quotes, as in [tables.{}]",
                             section.FullName(key),
                             TomlString(fmt::format("{}.{}", name, key))));
      }
    }
    DQ_ASSIGN(pipeline.table_settings[name],
              ReadTableSection(section, name, pipeline));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Pipeline> ReadPipeline(const std::string& path) {
  // A URL may have a password, which no message may show.
  DQ_ASSIGN(const TomlTable file,
            TomlTable::Read(path, TomlTable::Content::kSecret));
  DQ_TRY(file.AllowOnly({"name", "retention", "source", "target", "tables"}));
  Pipeline pipeline;
  pipeline.folder = std::filesystem::absolute(path).parent_path();
  DQ_ASSIGN(pipeline.name, file.Text("name"));
  if (const absl::Status name = CheckPipelineName(pipeline.name); !name.ok()) {
    return file.Problem("name", MessageOf(name));
  }
  DQ_ASSIGN(pipeline.retention, file.Duration("retention", pipeline.retention));
  DQ_ASSIGN(const TomlTable source, file.Table("source"));
  DQ_TRY(ReadSourceSection(source, pipeline));
  DQ_ASSIGN(const TomlTable target, file.Table("target"));
  DQ_TRY(ReadTargetSection(target, pipeline));
  if (file.Has("tables")) {
    DQ_ASSIGN(const TomlTable sections, file.Table("tables"));
    DQ_TRY(ReadTableSections(sections, pipeline));
  }
  return pipeline;
}

absl::StatusOr<std::string> DraftPipeline(std::string_view name,
                                          std::string_view source_url,
                                          std::string_view target_url) {
  DQ_TRY(CheckPipelineName(name));
  const bool is_service = odata::IsUrl(source_url);
  DQ_TRY(is_service ? odata::Address::Parse(PublicUrl(source_url)).status()
                    : sql::CheckUrl(source_url));
  DQ_TRY(sql::CheckUrl(target_url));
  const bool has_log = IsPostgresUrl(source_url);
  const std::string method =
      has_log ? R"(# method = "poll"               # if wal_level )"
                "cannot be logical"
              : fmt::format(R"(# every = "{}"                  # how often it )"
                            "looks for changes",
                            is_service ? "1m" : "1s");
  return fmt::format(
      kDraft, fmt::arg("name", TomlString(name)),
      fmt::arg("source", TomlString(PublicUrl(source_url))),
      fmt::arg("target", TomlString(PublicUrl(target_url))),
      fmt::arg("patterns", has_log ? R"(["sales.*", "md.customer"])"
                                   : R"(["order*", "customers"])"),
      fmt::arg("method", method));
}

std::string PublicUrl(std::string_view url) {
  return odata::IsUrl(url) ? odata::RemovePassword(url)
                           : sql::RemovePasswords(url);
}

std::string_view WherePasswordBelongs(std::string_view url) {
  if (odata::IsUrl(url)) {
    return odata::kWherePasswordBelongs;
  }
  return IsPostgresUrl(url)
             ? "Put it in ~/.pgpass, or in a file that PGPASSFILE names, as a "
               "line HOST:PORT:DATABASE:USER:PASSWORD. Source and target can "
               "each have a line there"
             : "Put it in a data source in ~/.odbc.ini, or in a file that "
               "ODBCINI names, and write odbc:DSN=NAME";
}

std::string_view MethodName(Method method) {
  return kMethodNames[static_cast<size_t>(method)];
}

std::string TomlString(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (absl::ascii_iscntrl(c)) {
      quoted += fmt::format("\\u{:04X}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') {
      quoted += '\\';
    }
    quoted += c;
  }
  return quoted + '"';
}

}  // namespace deltaq::pipeline
