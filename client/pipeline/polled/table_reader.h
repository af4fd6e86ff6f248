#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "client/extract/row_reader.h"
#include "client/extract/window.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline::polled {

// Reads rows of one table as values of its fields. Each `rows` is a statement
// from its FROM on, which gives the rows the alias r. A value that does not fit
// is a RecordError of the table's DataSource.
class TableReader {
 public:
  enum class Columns : uint8_t { kAll, kKey };

  // Both arguments must outlive the reader. The other values of a row are null
  // if only its key is read. REQUIRES: the table has its DataSource.
  TableReader(sql::Connection& database, const Table& table,
              Columns columns = Columns::kAll);

  // Shows `window` each row's value of its delta field. If `selects`, rows that
  // lie before the window are skipped. REQUIRES: the table has that column.
  void UseWindow(extract::Window& window, bool selects);

  absl::Status Read(const std::string& rows, const RowVisitor& visit);
  // Reads the rows only for their digest.
  absl::Status Skim(const std::string& rows, const std::stop_token& stop);

  // A hash of the rows of the last Read or Skim, whatever their order.
  uint64_t digest() const { return digest_; }

 private:
  absl::Status ForEachSelectedRow(const std::string& rows,
                                  const std::function<absl::Status()>& visit);
  absl::StatusOr<bool> IsSelected();
  absl::StatusOr<std::span<const Value>> ReadRow();

  const extract::SourceDialect& dialect_;
  const Table& table_;
  extract::RowReader reader_;
  // The field and the reader's column of each part of the key.
  std::vector<std::pair<size_t, size_t>> key_;
  extract::Window* window_ = nullptr;
  size_t delta_column_ = 0;
  bool window_selects_ = false;
  uint64_t digest_ = 0;
};

// Makes an INVALID_RECORD one of the table's DataSource, so that the table gets
// wider types and is read again. Returns other errors as they are.
absl::Status AsMisfit(const Table& table, const absl::Status& error);

}  // namespace deltaq::pipeline::polled
