#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/extract/source_dialect.h"
#include "client/sql/connection.h"
#include "model/text/spelling.h"

namespace deltaq::extract {

// Reads one column of a source database as values of one field type. It keeps
// each value exactly, or refuses it.
class ColumnReader {
 public:
  // `options` say how to read numbers and times that are stored as text.
  ColumnReader(const sql::Connection& database, sql::ResultColumn column,
               FieldType type, const text::SpellingOptions& options);

  const sql::ResultColumn& column() const { return column_; }
  const FieldType& type() const { return type_; }

  // What to select. The statement must give the relation the alias r.
  const std::string& expression() const { return selection_.expression; }

  // Both read the current row's cell at `index`, where expression() was
  // selected. The result is valid until the next call or the next row.
  absl::StatusOr<Value> Read(const sql::Rows& rows, size_t index);
  std::optional<std::string_view> ReadText(const sql::Rows& rows, size_t index);

 private:
  bool IsDeclared(FieldType::Kind kind) const {
    return column_.type && column_.type->kind == kind;
  }

  sql::ResultColumn column_;
  FieldType type_;
  bool enforces_types_;
  ExactSelection selection_;
  text::Spelling database_spelling_;
  text::Spelling user_spelling_;
  std::string text_;
  std::string buffer_;
};

}  // namespace deltaq::extract
