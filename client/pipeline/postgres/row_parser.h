#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/table.h"
#include "client/sql/connection.h"

namespace deltaq::pipeline {

// Turns PostgreSQL's text for a row's cells into the values of their fields.
// Each value is kept exactly, or refused.
class RowParser {
 public:
  using Texts = std::span<const std::optional<std::string_view>>;

  // Returns the number of places that the source gives to money.
  static absl::StatusOr<int> FetchMoneyPlaces(sql::Connection& database);

  // `table` must outlive this.
  RowParser(const Table& table, int money_places);

  // `texts` has an element for each column, as the log or sql::Rows spells it.
  // The values last until the next call, and as long as the texts. A value that
  // does not fit its field is INVALID_RECORD, in the table's DataSource.
  absl::StatusOr<std::span<const Value>> Parse(Texts texts);

 private:
  // How a column's text differs from its field's own spelling.
  enum class Spelling : uint8_t { kSame, kBool, kBytes, kMoney, kNativeText };

  struct Column {
    Spelling spelling = Spelling::kSame;
    std::string respelled;
    std::string buffer;
  };

  std::string_view Respell(size_t index, std::string_view text);
  absl::Status Misfit(Texts texts, size_t index,
                      const absl::Status& refusal) const;

  const Table& table_;
  const int money_places_;
  std::vector<Column> columns_;
  std::vector<Value> values_;
};

}  // namespace deltaq::pipeline
