#include "client/load/tables/row_limits.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/key.h"

namespace deltaq::load {
namespace {

const std::string& LongestField(const RecordBatch& records, size_t record) {
  size_t longest = 0;
  size_t longest_bytes = 0;
  for (size_t field = 0; field < records.schema().size(); ++field) {
    const Value value = records.value(record, field);
    const auto* text = std::get_if<std::string_view>(&value);
    if (text != nullptr && text->size() > longest_bytes) {
      longest = field;
      longest_bytes = text->size();
    }
  }
  return records.schema()[longest].name;
}

}  // namespace

absl::Status CheckRowsFitStatements(sql::Connection& db, const Layout& layout,
                                    const RecordBatch& records) {
  if (records.bytes() <= kStatementBytes) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const std::optional<sql::StatementLimit> limit,
            db.dialect().FindStatementLimit(db));
  // A parameter has a header, and a number may travel as text.
  constexpr size_t kBytesPerParameter = 64;
  for (size_t record = 0; limit && record < records.size(); ++record) {
    const size_t bytes = records.RecordBytes(record) +
                         kBytesPerParameter * layout.columns.size();
    if (bytes > limit->bytes) {
      const std::string key = DescribeKey(records, record);
      return Error(
          Reason::kLimitExceeded,
          fmt::format(
              "table {0}{1}{2}: with its field {3}, the row takes {4} "
              "bytes, and the database's {5} is {6}. Raise {5} and load "
              "again, or leave the field out with subscribe --alter "
              "--fields",
              layout.name, key.empty() ? "" : ", ", key,
              LongestField(records, record), bytes, limit->setting,
              limit->bytes));
    }
  }
  return absl::OkStatus();
}

absl::Status ExplainIfTooLarge(const Layout& layout, absl::Status status) {
  if (!sql::IsTooLarge(status)) {
    return status;
  }
  std::vector<std::string> keys;
  for (const TableColumn& key : layout.KeyColumns()) {
    keys.push_back(key.name);
  }
  return Error(
      Reason::kLimitExceeded,
      fmt::format(
          "a row of table {} is too large for the database. Choose fewer "
          "fields "
          "with subscribe --alter --fields, and load the others by a second "
          "subscription.{} {}",
          layout.name,
          keys.empty()
              ? ""
              : fmt::format(" If it is the key ({}) that is too long "
                            "for the index, load with --as psa or cube.",
                            fmt::join(keys, ", ")),
          MessageOf(status)));
}

}  // namespace deltaq::load
