#include <utility>

#include "base/try.h"
#include "client/load/tables/array_statements.h"
#include "client/load/tables/writer.h"
#include "fmt/format.h"
#include "model/batch/key.h"

namespace deltaq::load {
namespace {

// Small enough for a socket's buffer, so that PostgreSQL parses one piece while
// we format the next.
constexpr size_t kCopyPieceBytes = size_t{32} << 10;

// Fewer rows than this are not worth asking whether the table is empty.
constexpr size_t kFewestCopiedRows = 500;

// What is copied under one savepoint stays in memory, in case it must be
// upserted instead. PostgreSQL slows down with over 64 savepoints that write.
constexpr size_t kBytesUnderSavepoint = size_t{32} << 20;

void AppendEscaped(std::string_view text, std::string& out) {
  const auto is_special = [](char c) {
    return c == '\\' || c == '\t' || c == '\n' || c == '\r';
  };
  // Without an early exit, the compiler tests many bytes at once.
  unsigned char specials = 0;
  for (const char c : text) {
    specials |= static_cast<unsigned char>(is_special(c));
  }
  if (specials == 0) {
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

// A table with a key is filled by COPY if it is empty and the keys ascend, as
// those of an init from the state do. No row can then meet an earlier one.
// Other rows that are likely to be new are copied on trial, under a savepoint.
class DirectCopyWriter final : public Writer {
 public:
  DirectCopyWriter(sql::Connection& db, const Layout& layout)
      : db_(db), layout_(layout), table_(QuoteTable(db, layout.name)) {}

  absl::Status Append(const RecordBatch& records,
                      const Origin& origin) override {
    if (!copy_) {
      DQ_ASSIGN(copy_,
                db_.StartCopy(fmt::format("COPY {} ({}) FROM STDIN", table_,
                                          ColumnList(db_, layout_.columns))));
    }
    return PutRecords(db_.dialect(), *copy_, layout_.columns, records, origin);
  }

  absl::Status Delete(const RecordBatch& keys) override {
    DQ_TRY(Finish());
    return DeleteFromArrays(db_, layout_, keys);
  }

  absl::Status Upsert(const RecordBatch& records) override {
    return Write(records, /*are_new=*/false);
  }

  absl::Status UpsertNew(const RecordBatch& records) override {
    return Write(records, /*are_new=*/true);
  }

  absl::Status Pause() override {
    const absl::Status copied =
        copy_ ? std::exchange(copy_, nullptr)->Finish() : absl::OkStatus();
    return on_trial_.empty() ? copied : EndTrial(copied);
  }

  // Afterwards the table has its key, and is no longer being filled.
  absl::Status Finish() override {
    is_filling_ = false;
    DQ_TRY(Pause());
    return std::exchange(lacks_key_, false)
               ? db_.Run(fmt::format("ALTER TABLE {} ADD PRIMARY KEY ({})",
                                     table_,
                                     ColumnList(db_, layout_.KeyColumns())))
               : absl::OkStatus();
  }

 private:
  absl::Status Write(const RecordBatch& records, bool are_new) {
    const bool is_large = records.size() >= kFewestCopiedRows;
    if (std::exchange(is_first_batch_, false) && is_large) {
      DQ_TRY(StartFilling());
    }
    if (is_filling_ && KeysAscend(records)) {
      return Append(records, {});
    }
    if (is_large && (are_new || was_empty_) && !trial_has_failed_) {
      return CopyOnTrial(records);
    }
    DQ_TRY(Finish());
    return UpsertFromArrays(db_, layout_, records);
  }

  absl::Status CopyOnTrial(const RecordBatch& records) {
    if (on_trial_.empty()) {
      DQ_TRY(Finish());
      DQ_TRY(CheckCanUpsert());
      DQ_TRY(db_.Run("SAVEPOINT deltaq_copy"));
      bytes_on_trial_ = 0;
    }
    on_trial_.push_back(records);
    bytes_on_trial_ += records.bytes();
    if (const absl::Status put = Append(records, {}); !put.ok()) {
      copy_.reset();
      return EndTrial(put);
    }
    return bytes_on_trial_ < kBytesUnderSavepoint ? absl::OkStatus() : Pause();
  }

  // A trial relies on the table's key to refuse a row that it has. Planning an
  // upsert fails if someone has dropped or widened that key.
  absl::Status CheckCanUpsert() {
    const std::string rows = fmt::format(
        "SELECT {} FROM {}", ColumnList(db_, layout_.columns), table_);
    return db_.Run("EXPLAIN " +
                   db_.dialect().Upsert(db_, layout_.Definition(), rows));
  }

  // If the COPY has failed for another cause than a key, the upserts fail too.
  absl::Status EndTrial(const absl::Status& copied) {
    const std::vector<RecordBatch> batches = std::exchange(on_trial_, {});
    if (!copied.ok()) {
      if (IsRetryable(copied) ||
          !db_.Run("ROLLBACK TO SAVEPOINT deltaq_copy").ok()) {
        return copied;
      }
      trial_has_failed_ = true;
      for (const RecordBatch& records : batches) {
        DQ_TRY(UpsertFromArrays(db_, layout_, records));
      }
    }
    return db_.Run("RELEASE SAVEPOINT deltaq_copy");
  }

  absl::Status StartFilling() {
    // COPY refuses a table with row security.
    DQ_ASSIGN(
        const auto keys,
        db_.Fetch(
            fmt::format(
                "SELECT conname FROM pg_constraint WHERE contype = 'p' AND "
                "conrelid = CAST($1 AS regclass) AND NOT "
                "row_security_active(conrelid) AND NOT EXISTS (SELECT FROM {})",
                table_),
            {table_}));
    is_filling_ = was_empty_ = !keys.empty();
    // An index is built faster from all rows than row by row. Dropping it shuts
    // readers out, so this is only for a table that they cannot see yet.
    lacks_key_ = is_filling_ && layout_.is_uncommitted;
    return lacks_key_ ? db_.Run(fmt::format("ALTER TABLE {} DROP CONSTRAINT {}",
                                            table_,
                                            db_.Quote(keys[0][0].value_or(""))))
                      : absl::OkStatus();
  }

  bool KeysAscend(const RecordBatch& records) {
    std::string key;
    for (size_t record = 0; record < records.size(); ++record) {
      key.clear();
      AppendKey(records, record, key);
      if (key <= last_key_) {
        return false;
      }
      key.swap(last_key_);
    }
    return true;
  }

  sql::Connection& db_;
  const Layout& layout_;
  const std::string table_;
  // One COPY spans all packages, if it can.
  std::unique_ptr<sql::Copy> copy_;
  bool is_first_batch_ = true;
  bool was_empty_ = false;
  // The table holds only rows that we have copied, up to `last_key_`.
  bool is_filling_ = false;
  std::string last_key_;
  bool lacks_key_ = false;
  // What has been copied since the savepoint.
  std::vector<RecordBatch> on_trial_;
  size_t bytes_on_trial_ = 0;
  bool trial_has_failed_ = false;
};

}  // namespace

std::unique_ptr<Writer> CopyWriter(sql::Connection& db, const Layout& layout) {
  return std::make_unique<DirectCopyWriter>(db, layout);
}

}  // namespace deltaq::load
