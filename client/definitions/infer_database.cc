#include "client/definitions/infer_database.h"

#include "base/try.h"
#include "client/extract/relation.h"
#include "fmt/format.h"
#include "model/text/column_map.h"

namespace deltaq::definitions {

absl::StatusOr<DataSource> InferFromDatabase(const Proposal& proposal,
                                             std::string_view url,
                                             std::string_view table,
                                             std::string_view query) {
  DQ_ASSIGN(const auto database, sql::Open(url));
  DQ_ASSIGN(const auto relation,
            extract::Relation::Of(*database, table, query));
  std::vector<SeenColumn> columns;
  bool needs_values = false;
  for (const sql::ResultColumn& column : relation.columns) {
    columns.push_back({column.name, column.type});
    needs_values |= !column.type ||
                    column.type->kind == FieldType::Kind::kFloat ||
                    text::IsModeTitle(column.name);
  }
  // A database leaves no spelling open, so one pass does for both of a guess.
  const text::Spelling spelling = text::Spelling::WithPoints();
  DQ_ASSIGN(const auto rows,
            database->Query(fmt::format("SELECT * FROM {} r WHERE 1 = {:d}",
                                        relation.expression, needs_values),
                            {}));
  for (;;) {
    DQ_ASSIGN(const bool more, rows->Next());
    if (!more) {
      return Propose(proposal, columns, {});
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string_view text = rows->cell(i).value_or("");
      Classify(columns[i], text);
      if (!columns[i].guess.Measure(text, spelling).ok()) {
        columns[i].declared = columns[i].declared.value_or(FieldType{});
      }
    }
  }
}

}  // namespace deltaq::definitions
