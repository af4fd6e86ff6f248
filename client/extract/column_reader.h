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
  // `native_type` is the field's.
  ColumnReader(const sql::Connection& database, sql::ResultColumn column,
               FieldType type, const text::SpellingOptions& options,
               std::string native_type = "");

  // In SQLite, makes Read refuse a cell that it could only interpret: text as a
  // number, a blank as null, or a date in another spelling than ISO's.
  void BeStrict() { is_strict_ = !enforces_types_; }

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

  absl::Status CheckStrictly(const sql::Rows& rows, size_t index,
                             std::string_view text) const;

  // Adds the way out to the refusal of a value that the column may hold.
  absl::Status WithAdvice(const absl::Status& refusal, std::string_view text);

  sql::ResultColumn column_;
  FieldType type_;
  // Empty unless the field is text.
  std::string native_type_;
  bool enforces_types_;
  bool is_strict_ = false;
  ExactSelection selection_;
  text::Spelling database_spelling_;
  text::Spelling user_spelling_;
  std::string text_;
  std::string buffer_;
};

}  // namespace deltaq::extract
