#include "client/extract/column_reader.h"

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// The database writes numbers with a point, and instants in UTC.
text::SpellingOptions DatabaseOptions(const sql::ResultColumn& column,
                                      text::SpellingOptions options) {
  if (!column.type || column.type->kind != FieldType::Kind::kText ||
      !options.decimal_separator) {
    options.decimal_separator = '.';
  }
  if (HasTimeZone(column)) {
    options.time_zone = absl::UTCTimeZone();
  }
  return options;
}

}  // namespace

ColumnReader::ColumnReader(const sql::Connection& database,
                           sql::ResultColumn column, FieldType type,
                           const text::SpellingOptions& options)
    : column_(std::move(column)),
      type_(type),
      enforces_types_(SourceDialect::Of(database).enforces_types()),
      selection_(SourceDialect::Of(database).SelectExactly(
          "r." + database.Quote(column_.name), column_, type.kind)),
      database_spelling_(DatabaseOptions(column_, options)),
      user_spelling_(options) {}

std::optional<std::string_view> ColumnReader::ReadText(const sql::Rows& rows,
                                                       size_t index) {
  const std::optional<std::string_view> cell = rows.cell(index);
  if (!cell) {
    return std::nullopt;
  }
  if (double wide = 0;
      selection_.widened_float && absl::SimpleAtod(std::string(*cell), &wide)) {
    // These are the fewest digits that identify the float.
    return text_ = fmt::to_string(static_cast<float>(wide));
  }
  // A blob in a column for other values is text that was bound as bytes.
  if (rows.is_blob(index) && type_.kind != FieldType::Kind::kBytes &&
      !IsDeclared(FieldType::Kind::kBytes)) {
    return text_ = absl::HexStringToBytes(std::string(*cell));
  }
  return cell;
}

absl::StatusOr<Value> ColumnReader::Read(const sql::Rows& rows, size_t index) {
  using Kind = FieldType::Kind;
  const std::optional<std::string_view> text = ReadText(rows, index);
  if (!text) {
    return Value();
  }
  const bool blob =
      enforces_types_ ? IsDeclared(Kind::kBytes) : rows.is_blob(index);
  if (type_.kind == Kind::kBytes) {
    // Blobs arrive as hex, and a text column is taken to hold hex.
    if (!enforces_types_ && !blob && !IsDeclared(Kind::kText)) {
      return Value(*text);
    }
  } else if (blob && !utf8::IsValid(*text)) {
    return Error(Reason::kInvalidRecord,
                 "the cell is a blob that is not valid UTF-8; give the field "
                 "the type bytes, or select hex() of the column in a query");
  } else if (blob && IsDeclared(Kind::kBytes) && type_.kind != Kind::kText) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("the cell holds bytes, which cannot be read as "
                             "{}; give the field the type bytes, or convert "
                             "the column in a query",
                             type_.ToString()));
  }
  // The database writes no commas, so a person wrote this one. Only the job's
  // settings can say whether it separates decimals or thousands.
  const bool has_comma =
      type_.kind != Kind::kText && text->find(',') != std::string_view::npos;
  return (has_comma ? user_spelling_ : database_spelling_)
      .Read(type_, *text, buffer_);
}

}  // namespace deltaq::extract
