#include "client/extract/relation.h"

#include <algorithm>

#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

// PostgreSQL's own message does not say why we refuse, or what to do.
absl::Status ExplainRowSecurity(const absl::Status& status) {
  if (MessageOf(status).find("row-level security") == std::string::npos) {
    return status;
  }
  return Error(Reason::kExtractorFailed,
               fmt::format("{}. Rows that a policy hides would count as "
                           "deleted. Give the job's role BYPASSRLS, or set "
                           "allow_row_security = true in the job to extract "
                           "only the rows that the role can see",
                           MessageOf(status)));
}

absl::StatusOr<Relation> WithColumns(sql::Connection& database,
                                     Relation relation) {
  {
    const auto rows = database.Query(
        fmt::format("SELECT * FROM {} r WHERE 1 = 0", relation.expression), {});
    DQ_TRY(ExplainRowSecurity(rows.status()));
    relation.columns = (*rows)->columns();
    DQ_TRY((*rows)->Next().status());
  }
  DQ_TRY(SourceDialect::Of(database).CorrectTypes(database, relation));
  return relation;
}

}  // namespace

absl::StatusOr<std::unique_ptr<sql::Connection>> OpenDatabase(const Job& job) {
  if (job.origin != Job::Origin::kDatabase) {
    return Error(Reason::kInvalidArgument, "the job reads no database");
  }
  DQ_ASSIGN(auto database, sql::Open(job.from, {.base = job.folder}));
  if (!job.allow_row_security) {
    DQ_TRY(SourceDialect::Of(*database).ForbidHiddenRows(*database));
  }
  return database;
}

absl::StatusOr<Relation> Relation::OfTable(sql::Connection& database,
                                           std::string_view table) {
  DQ_ASSIGN(std::string expression,
            SourceDialect::Of(database).TableExpression(database, table));
  return WithColumns(database, {std::string(table), std::move(expression)});
}

absl::StatusOr<Relation> Relation::Of(sql::Connection& database,
                                      std::string_view table,
                                      std::string_view query) {
  if (!table.empty()) {
    return OfTable(database, table);
  }
  query = query.substr(0, query.find_last_not_of("; \t\r\n") + 1);
  // The line break ends a comment on the query's last line.
  return WithColumns(
      database, {"the query", fmt::format("({}\n)", query), /*is_query=*/true});
}

const sql::ResultColumn* Relation::Find(std::string_view title,
                                        const Schema& schema) const {
  std::vector<std::string> titles = {std::string(title)};
  if (const std::optional<size_t> field = schema.Find(title)) {
    std::ranges::copy(schema[*field].aliases, std::back_inserter(titles));
  }
  for (const std::string& wanted : titles) {
    auto found = std::ranges::find(columns, wanted, &sql::ResultColumn::name);
    if (found == columns.end()) {
      found = std::ranges::find(
          columns, text::Fold(wanted),
          [](const sql::ResultColumn& each) { return text::Fold(each.name); });
    }
    if (found != columns.end()) {
      return &*found;
    }
  }
  return nullptr;
}

absl::StatusOr<sql::ResultColumn> Relation::Get(std::string_view title,
                                                const Schema& schema) const {
  if (const sql::ResultColumn* column = Find(title, schema)) {
    return *column;
  }
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &sql::ResultColumn::name);
  return Error(Reason::kInvalidArgument,
               fmt::format("{} has no column for {}; its columns are {}", name,
                           title, fmt::join(names, ", ")));
}

bool HasTimeZone(const sql::ResultColumn& column) {
  return column.declared_type.ends_with("with time zone") ||
         column.declared_type.starts_with("timestamptz");
}

}  // namespace deltaq::extract
