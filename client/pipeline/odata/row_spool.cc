#include "client/pipeline/odata/row_spool.h"

#include <cerrno>

#include "base/try.h"
#include "model/batch/key.h"
#include "model/codec/package.h"

namespace deltaq::pipeline {
namespace {

constexpr std::string_view kSpoolContent = "the service's rows";
constexpr size_t kSpooledPackageBytes = size_t{1} << 20;

std::string KeyOfRecord(const RecordBatch& batch, size_t record) {
  std::string key;
  AppendKey(batch, record, key);
  return key;
}

absl::Status VisitRecord(const RecordBatch& batch, size_t record,
                         const RowVisitor& visit) {
  std::vector<Value> row(batch.schema().size());
  for (size_t field = 0; field < row.size(); ++field) {
    row[field] = batch.value(record, field);
  }
  return visit(row);
}

}  // namespace

absl::Status RowSpool::StartOver(const Table& table) {
  DQ_ASSIGN(file_, CreateTemporaryFile(kSpoolContent));
  package_sizes_.clear();
  rows_.emplace(table.schema);
  changes_.emplace(table.schema);
  last_changes_.clear();
  return absl::OkStatus();
}

absl::Status RowSpool::AddRow(std::span<const Value> row) {
  rows_->Add(RecordMode::kAfter, row);
  return rows_->bytes() < kSpooledPackageBytes ? absl::OkStatus() : Flush();
}

void RowSpool::AddChange(RecordMode mode, std::span<const Value> row) {
  const size_t record = changes_->size();
  changes_->Add(mode, row);
  last_changes_[KeyOfRecord(*changes_, record)] = record;
}

absl::Status RowSpool::Flush() {
  if (rows_->empty()) {
    return absl::OkStatus();
  }
  const std::string package = EncodePackage(*rows_);
  rows_->Clear();
  package_sizes_.push_back(package.size());
  const bool is_written =
      std::fwrite(package.data(), package.size(), 1, file_.get()) == 1 &&
      std::fflush(file_.get()) == 0;
  return is_written ? absl::OkStatus()
                    : TemporaryFileError(kSpoolContent, errno);
}

absl::Status RowSpool::Read(const Table& table, const RowVisitor& visit) {
  DQ_TRY(Flush());
  std::rewind(file_.get());
  for (const size_t size : package_sizes_) {
    std::string package(size, '\0');
    if (std::fread(package.data(), size, 1, file_.get()) != 1) {
      return TemporaryFileError(kSpoolContent, errno);
    }
    RecordBatch rows(table.schema);
    DQ_TRY(DecodePackage(package, rows));
    for (size_t record = 0; record < rows.size(); ++record) {
      if (!last_changes_.contains(KeyOfRecord(rows, record))) {
        DQ_TRY(VisitRecord(rows, record, visit));
      }
    }
  }
  for (const auto& [key, record] : last_changes_) {
    if (changes_->mode(record) != RecordMode::kDelete) {
      DQ_TRY(VisitRecord(*changes_, record, visit));
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::pipeline
