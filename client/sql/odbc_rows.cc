#include "client/sql/odbc_rows.h"

#include <algorithm>
#include <array>

#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

class OdbcRows final : public Rows {
 public:
  OdbcRows(OdbcHandle statement, bool wide_text)
      : statement_(std::move(statement)), wide_text_(wide_text) {}

  absl::Status Start() {
    SQLSMALLINT count = 0;
    DQ_TRY(statement_.Check(SQLNumResultCols(statement_.get(), &count)));
    for (SQLSMALLINT number = 1; number <= count; ++number) {
      DQ_TRY(Describe(number));
    }
    cells_.resize(count);
    return absl::OkStatus();
  }

  const std::vector<ResultColumn>& columns() const override { return columns_; }

  absl::StatusOr<bool> Next() override {
    if (columns_.empty()) {
      return false;
    }
    const SQLRETURN result = SQLFetch(statement_.get());
    DQ_TRY(statement_.Check(result));
    if (result == SQL_NO_DATA) {
      return false;
    }
    for (size_t i = 0; i < cells_.size(); ++i) {
      DQ_ASSIGN(cells_[i], ReadCell(i + 1, types_[i]));
    }
    return true;
  }

  std::optional<std::string_view> cell(size_t column) const override {
    return cells_[column];
  }

 private:
  using Cell = std::optional<std::string>;

  absl::StatusOr<std::string> Attribute(SQLUSMALLINT number,
                                        SQLUSMALLINT which) const {
    std::array<SQLWCHAR, 512> text{};
    SQLSMALLINT bytes = 0;
    DQ_TRY(statement_.Check(
        SQLColAttributeW(statement_.get(), number, which, text.data(),
                         sizeof(text) - sizeof(SQLWCHAR), &bytes, nullptr)));
    return Narrow(text.data(), std::ranges::find(text, 0) - text.begin());
  }

  absl::Status Describe(SQLUSMALLINT number) {
    std::array<SQLCHAR, 512> name{};
    SQLSMALLINT length = 0;
    SQLSMALLINT type = 0;
    SQLULEN size = 0;
    SQLSMALLINT scale = 0;
    SQLSMALLINT nullable = 0;
    DQ_TRY(statement_.Check(SQLDescribeCol(statement_.get(), number,
                                           name.data(), name.size(), &length,
                                           &type, &size, &scale, &nullable)));
    DQ_ASSIGN(std::string title, Attribute(number, SQL_DESC_NAME));
    DQ_ASSIGN(std::string declared, Attribute(number, SQL_DESC_TYPE_NAME));
    if (type == SQL_DECIMAL || type == SQL_NUMERIC) {
      declared += fmt::format("({},{})", size, scale);
    } else if (type == SQL_CHAR || type == SQL_VARCHAR || type == SQL_WCHAR ||
               type == SQL_WVARCHAR || declared == "bit") {
      declared += fmt::format("({})", size);
    } else if (type == SQL_BIGINT) {
      // Its upper half does not fit a signed integer of 64 bits.
      SQLLEN is_unsigned = SQL_FALSE;
      DQ_TRY(statement_.Check(SQLColAttributeW(statement_.get(), number,
                                               SQL_DESC_UNSIGNED, nullptr, 0,
                                               nullptr, &is_unsigned)));
      declared += is_unsigned == SQL_TRUE ? " unsigned" : "";
    }
    columns_.push_back(DeclaredColumn(std::move(title), declared));
    types_.push_back(type);
    return absl::OkStatus();
  }

  absl::StatusOr<Cell> ReadCell(SQLUSMALLINT number, SQLSMALLINT type) {
    const bool binary = type == SQL_BINARY || type == SQL_VARBINARY ||
                        type == SQL_LONGVARBINARY;
    const bool wide = !binary && wide_text_;
    DQ_ASSIGN(Cell raw, binary ? ReadParts(number, SQL_C_BINARY, 0)
                        : wide ? ReadParts(number, SQL_C_WCHAR, 2)
                               : ReadParts(number, SQL_C_CHAR, 1));
    if (raw && binary) {
      std::string hex;
      AppendHex(*raw, hex);
      return hex;
    }
    if (raw && wide) {
      DQ_ASSIGN(raw, Narrow(reinterpret_cast<const SQLWCHAR*>(raw->data()),
                            raw->size() / 2));
    }
    if (raw && type == SQL_BIT) {
      return *raw == "0" || *raw == std::string(1, '\0') ? "false" : "true";
    }
    return raw;
  }

  // The driver ends each part with `terminator` bytes of its own.
  absl::StatusOr<Cell> ReadParts(SQLUSMALLINT number, SQLSMALLINT c_type,
                                 SQLLEN terminator) {
    std::string whole;
    while (true) {
      SQLLEN left = 0;
      const SQLRETURN result = SQLGetData(statement_.get(), number, c_type,
                                          part_.data(), part_.size(), &left);
      DQ_TRY(statement_.Check(result));
      if (result == SQL_NO_DATA) {
        return whole;
      }
      if (left == SQL_NULL_DATA) {
        return Cell();
      }
      const SQLLEN room = std::ssize(part_) - terminator;
      if (left != SQL_NO_TOTAL && left <= room) {
        return whole.append(part_.data(), left);
      }
      whole.append(part_.data(), room);
    }
  }

  OdbcHandle statement_;
  bool wide_text_;
  std::vector<ResultColumn> columns_;
  std::vector<SQLSMALLINT> types_;
  std::vector<Cell> cells_;
  alignas(SQLWCHAR) std::array<char, 8192> part_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Rows>> ReadOdbcRows(OdbcHandle statement,
                                                   bool wide_text) {
  auto rows = std::make_unique<OdbcRows>(std::move(statement), wide_text);
  DQ_TRY(rows->Start());
  return rows;
}

}  // namespace deltaq::sql
