#include <algorithm>

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/statements.h"
#include "client/load/tables/writer.h"
#include "client/sql/value_checks.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

// Small enough for a socket's buffer, so that PostgreSQL parses one piece while
// we format the next.
constexpr size_t kCopyPieceBytes = size_t{32} << 10;

// Fewer rows than this are not worth a staging table.
constexpr size_t kFewestStagedRows = 64;

void AppendEscaped(std::string_view text, std::string& out) {
  const auto is_special = [](char c) {
    return c == '\\' || c == '\t' || c == '\n' || c == '\r';
  };
  if (std::ranges::none_of(text, is_special)) {
    out += text;
    return;
  }
  for (const char c : text) {
    if (is_special(c)) {
      out += '\\';
    }
    out += c == '\t' ? 't' : c == '\n' ? 'n' : c == '\r' ? 'r' : c;
  }
}

// Appends a value in COPY's text format.
void AppendCell(const sql::Dialect& dialect, const FieldType& type,
                const Value& value, std::string& out) {
  if (IsNull(value)) {
    out += "\\N";
  } else if (type.kind == FieldType::Kind::kBytes) {
    out += "\\\\x";
    FormatValue(type, value, out);
  } else if (const auto* text = std::get_if<std::string_view>(&value)) {
    AppendEscaped(*text, out);
  } else {
    dialect.AppendText(type, value, out);
  }
}

absl::Status PutRecords(const sql::Dialect& dialect, sql::Copy& copy,
                        const std::vector<TableColumn>& columns,
                        const RecordBatch& records, const Origin& origin) {
  std::string piece;
  for (size_t record = 0; record < records.size(); ++record) {
    for (const TableColumn& column : columns) {
      AppendCell(dialect, column.type,
                 ValueFor(column, records, record, origin), piece);
      piece += '\t';
    }
    piece.back() = '\n';
    if (piece.size() >= kCopyPieceBytes || record + 1 == records.size()) {
      DQ_TRY(copy.Put(piece));
      piece.clear();
    }
  }
  return absl::OkStatus();
}

class StagingCopyWriter final : public Writer {
 public:
  StagingCopyWriter(sql::Connection& db, const Layout& layout)
      : db_(db), layout_(layout), small_batches_(ValuesWriter(db, layout)) {}

  absl::Status Append(const RecordBatch& records,
                      const Origin& origin) override {
    if (!appending_) {
      DQ_ASSIGN(appending_,
                StartCopy(QuoteTable(db_, layout_.name), layout_.columns));
    }
    DQ_TRY(PutRecords(db_.dialect(), *appending_, layout_.columns, records,
                      origin));
    // The check of the next records needs the connection.
    return std::ranges::any_of(layout_.columns, sql::ChecksInDatabase)
               ? std::exchange(appending_, nullptr)->Finish()
               : absl::OkStatus();
  }

  absl::Status Delete(const RecordBatch& keys) override {
    if (keys.size() < kFewestStagedRows) {
      return small_batches_->Delete(keys);
    }
    const std::vector<TableColumn> columns = layout_.KeyColumns();
    DQ_TRY(Stage(columns, keys));
    return db_.Run(fmt::format(
        "DELETE FROM {0} WHERE ({1}) IN (SELECT {1} FROM {2})",
        QuoteTable(db_, layout_.name), ColumnList(db_, columns), kStage));
  }

  absl::Status Upsert(const RecordBatch& records) override {
    if (records.size() < kFewestStagedRows) {
      return small_batches_->Upsert(records);
    }
    DQ_TRY(Stage(layout_.columns, records));
    return db_.Run(db_.dialect().Upsert(
        db_, layout_.Definition(), fmt::format("SELECT * FROM {}", kStage)));
  }

  absl::Status Finish() override {
    if (appending_) {
      return appending_->Finish();
    }
    return staged_ ? db_.Run(fmt::format("DROP TABLE {}", kStage))
                   : absl::OkStatus();
  }

 private:
  static constexpr std::string_view kStage = "pg_temp.deltaq_stage";

  absl::StatusOr<std::unique_ptr<sql::Copy>> StartCopy(
      std::string_view table, const std::vector<TableColumn>& columns) {
    return db_.StartCopy(fmt::format("COPY {} ({}) FROM STDIN", table,
                                     ColumnList(db_, columns)));
  }

  absl::Status Stage(const std::vector<TableColumn>& columns,
                     const RecordBatch& records) {
    if (std::exchange(staged_, true)) {
      DQ_TRY(db_.Run(fmt::format("TRUNCATE {}", kStage)));
    } else {
      DQ_TRY(db_.Run(fmt::format(
          "CREATE TABLE {} AS SELECT {} FROM {} WITH NO DATA", kStage,
          ColumnList(db_, layout_.columns), QuoteTable(db_, layout_.name))));
      // Other joins would scan the whole table for each package.
      DQ_TRY(db_.Run("SET LOCAL enable_hashjoin = off"));
      DQ_TRY(db_.Run("SET LOCAL enable_mergejoin = off"));
    }
    DQ_ASSIGN(const auto copy, StartCopy(kStage, columns));
    DQ_TRY(PutRecords(db_.dialect(), *copy, columns, records, {}));
    return copy->Finish();
  }

  sql::Connection& db_;
  const Layout& layout_;
  std::unique_ptr<Writer> small_batches_;
  // One COPY spans all packages, if it can.
  std::unique_ptr<sql::Copy> appending_;
  bool staged_ = false;
};

}  // namespace

std::unique_ptr<Writer> CopyWriter(sql::Connection& db, const Layout& layout) {
  return std::make_unique<StagingCopyWriter>(db, layout);
}

}  // namespace deltaq::load
