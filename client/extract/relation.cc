#include "client/extract/relation.h"

#include <algorithm>

#include "base/try.h"
#include "client/sql/dialect.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

absl::StatusOr<std::string> TableExpression(sql::Connection& database,
                                            std::string_view table) {
  const size_t point = table.find('.');
  const std::string quoted = point == std::string_view::npos ||
                                     !database.dialect().traits().has_schemas
                                 ? database.Quote(table)
                                 : database.Quote(table.substr(0, point)) +
                                       "." +
                                       database.Quote(table.substr(point + 1));
  if (database.dialect().product() != sql::Product::kPostgres) {
    return quoted;
  }
  DQ_ASSIGN(const auto found,
            database.Fetch(
                fmt::format("SELECT CAST(COALESCE(to_regclass({}), "
                            "to_regclass(lower({}))) AS text)",
                            database.Placeholder(1), database.Placeholder(2)),
                {std::string_view(quoted), std::string_view(quoted)}));
  return found.at(0).at(0).value_or(quoted);
}

absl::StatusOr<Relation> WithColumns(sql::Connection& database,
                                     Relation relation) {
  DQ_ASSIGN(const auto rows,
            database.Query(fmt::format("SELECT * FROM {} r WHERE 1 = 0",
                                       relation.expression),
                           {}));
  relation.columns = rows->columns();
  DQ_TRY(rows->Next().status());
  return relation;
}

}  // namespace

absl::StatusOr<std::unique_ptr<sql::Connection>> OpenDatabase(const Job& job) {
  if (job.origin != Job::Origin::kDatabase) {
    return Error(Reason::kInvalidArgument, "the job reads no database");
  }
  return sql::Open(job.from, {.base = job.folder});
}

absl::StatusOr<Relation> Relation::OfTable(sql::Connection& database,
                                           std::string_view table) {
  DQ_ASSIGN(std::string expression, TableExpression(database, table));
  return WithColumns(database, {std::string(table), std::move(expression)});
}

absl::StatusOr<Relation> Relation::Of(sql::Connection& database,
                                      std::string_view table,
                                      std::string_view query) {
  if (!table.empty()) {
    return OfTable(database, table);
  }
  query = query.substr(0, query.find_last_not_of("; \t\r\n") + 1);
  // The line break ends a comment.
  return WithColumns(database, {"the query", fmt::format("({}\n)", query)});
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
