#pragma once

// A field can remember the type of the column that it comes from, as in
// "postgresql:uuid". A target of the same product then declares that type.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/sql/dialect.h"

namespace deltaq::sql {

// Returns a field's native_type for a column of this declared type, or an empty
// string if the dialect has no native types.
std::string NativeTypeName(const Dialect& dialect, std::string_view declared);

// Looks native types up in one database. It asks once for each name, so use a
// new one to see the types that were created since.
class NativeTypes {
 public:
  explicit NativeTypes(Connection& db) : db_(db) {}

  // Returns the SQL type that `column` gets for a field's `native_type`.
  // Returns an empty string if that names another product, a type that the
  // database lacks, or one that does not suit the column. The result is safe to
  // put into a statement, whatever `native_type` holds.
  absl::StatusOr<std::string> Resolve(const ColumnDef& column,
                                      std::string_view native_type);

 private:
  absl::StatusOr<std::string> ResolveInPostgres(const ColumnDef& column,
                                                std::string_view name);

  Connection& db_;
  // What PostgreSQL's catalog has answered for each name.
  std::map<std::string, std::vector<Connection::Row>> found_;
};

// Whether an existing column has exactly the native type of `column`.
bool HasNativeType(const ResultColumn& actual, const ColumnDef& column);

// Whether an existing column would round the values of a time(p), or give a
// zone to those of a datetime(p).
bool AltersTimes(const Dialect& dialect, const ResultColumn& actual,
                 const FieldType& type);

// Returns how a text field spells a value that the database spells as `text`.
// Times, timestamps and floats get deltaq's canonical spelling, so that a field
// can change to text and still agree with its earlier values. `native_type` may
// lack its product.
std::string NativeText(std::string_view native_type, std::string_view text);

// Returns the text of a selected cell as the field's type reads it.
std::string NativeCell(const ColumnDef& column, std::string_view cell);

// Returns a PostgreSQL expression for the text that its own clients show for
// `value`. A cast gives other text for some types, and so do ODBC drivers.
std::string PostgresText(std::string_view value);

}  // namespace deltaq::sql
