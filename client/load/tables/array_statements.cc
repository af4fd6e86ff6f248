#include "client/load/tables/array_statements.h"

#include "base/try.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

// For fewer keys than this, PostgreSQL chooses the index by itself.
constexpr size_t kFewestKeysToForceIndex = 64;

void AppendElement(const sql::Dialect& dialect, const FieldType& type,
                   const Value& value, std::string& out) {
  if (IsNull(value)) {
    out += "NULL";
    return;
  }
  out += '"';
  if (type.kind == FieldType::Kind::kBytes) {
    out += "\\\\x";
    FormatValue(type, value, out);
  } else if (const auto* text = std::get_if<std::string_view>(&value)) {
    size_t copied = 0;
    for (size_t i = 0; i < text->size(); ++i) {
      if ((*text)[i] == '"' || (*text)[i] == '\\') {
        out.append(*text, copied, i - copied) += '\\';
        copied = i;
      }
    }
    out.append(*text, copied);
  } else {
    dialect.AppendText(type, value, out);
  }
  out += '"';
}

std::string ArrayOf(const sql::Dialect& dialect, const TableColumn& column,
                    const RecordBatch& records) {
  std::string array = "{";
  for (size_t record = 0; record < records.size(); ++record) {
    AppendElement(dialect, column.type, ValueFor(column, records, record),
                  array);
    array += ',';
  }
  array.back() = '}';
  return array;
}

// Returns an expression for the elements of the array at `placeholder`. They
// have no length, because a cast would cut a value that the column refuses.
std::string ElementsOf(const sql::Dialect& dialect, const Layout& layout,
                       const TableColumn& column,
                       std::string_view placeholder) {
  sql::ColumnDef usual{.type = column.type};
  usual.type.length = 0;
  const std::string type = column.type.kind == FieldType::Kind::kDecimal
                               ? "NUMERIC"
                               : dialect.TypeName(usual);
  std::string elements =
      fmt::format("unnest(CAST({} AS {}[]))", placeholder, type);
  if (type != "TEXT") {
    return elements;
  }
  // Text is not assigned to other types without a cast. A user may have given
  // one of them to the column of a plain text field.
  std::string cast = column.native_type;
  const std::string& declared =
      FindColumn(dialect, layout.actual, column.name)->declared_type;
  if (cast.empty() &&
      (declared == "uuid" || declared == "json" || declared == "jsonb")) {
    cast = declared;
  }
  return cast.empty() ? elements
                      : fmt::format("CAST({} AS {})", elements, cast);
}

// A SELECT that returns some columns of a batch, and its parameters.
struct ArrayQuery {
  ArrayQuery(const sql::Connection& db, const Layout& layout,
             const std::vector<TableColumn>& columns,
             const RecordBatch& records) {
    for (const TableColumn& column : columns) {
      arrays.push_back(ArrayOf(db.dialect(), column, records));
      select += arrays.size() == 1 ? "SELECT " : ", ";
      select += ElementsOf(db.dialect(), layout, column,
                           db.Placeholder(arrays.size()));
    }
  }

  sql::Parameters parameters() const { return {arrays.begin(), arrays.end()}; }

  std::string select;
  std::vector<std::string> arrays;
};

}  // namespace

absl::Status UpsertFromArrays(sql::Connection& db, const Layout& layout,
                              const RecordBatch& records) {
  if (records.empty()) {
    return absl::OkStatus();
  }
  const ArrayQuery rows(db, layout, layout.columns, records);
  return db.Run(db.dialect().Upsert(db, layout.Definition(), rows.select),
                rows.parameters());
}

absl::Status DeleteFromArrays(sql::Connection& db, const Layout& layout,
                              const RecordBatch& keys) {
  if (keys.empty()) {
    return absl::OkStatus();
  }
  if (keys.size() >= kFewestKeysToForceIndex) {
    // Other joins would scan the whole table for each package.
    DQ_TRY(
        db.Run("SELECT set_config('enable_hashjoin', 'off', true), "
               "set_config('enable_mergejoin', 'off', true), "
               "set_config('jit', 'off', true)"));
  }
  const std::vector<TableColumn> columns = layout.KeyColumns();
  const ArrayQuery rows(db, layout, columns, keys);
  return db.Run(fmt::format("DELETE FROM {} WHERE ({}) IN ({})",
                            QuoteTable(db, layout.name),
                            ColumnList(db, columns), rows.select),
                rows.parameters());
}

}  // namespace deltaq::load
