#include "client/extract/column_reader.h"

#include "absl/strings/numbers.h"
#include "base/check.h"
#include "base/hex.h"
#include "base/try.h"
#include "base/utf8.h"
#include "client/sql/native_types.h"
#include "client/sql/sqlite_numbers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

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
                           const text::SpellingOptions& options,
                           std::string native_type)
    : column_(std::move(column)),
      type_(type),
      native_type_(type.kind == FieldType::Kind::kText ? std::move(native_type)
                                                       : ""),
      enforces_types_(SourceDialect::Of(database).enforces_types()),
      selection_(SourceDialect::Of(database).SelectExactly(
          "r." + database.Quote(column_.name), column_, type.kind)),
      database_spelling_(DatabaseOptions(column_, options)),
      user_spelling_(options) {
  if (!native_type_.empty()) {
    const SourceDialect& dialect = SourceDialect::Of(database);
    selection_.expression = dialect.SelectAsText(selection_.expression);
  }
}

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
    const std::optional<std::string> bytes = DecodeHex(*cell);
    DQ_CHECK(bytes, "the cell of a blob is in hex");
    return text_ = *bytes;
  }
  return cell;
}

absl::StatusOr<Value> ColumnReader::Read(const sql::Rows& rows, size_t index) {
  using Kind = FieldType::Kind;
  const std::optional<std::string_view> text = ReadText(rows, index);
  if (!text) {
    return Value();
  }
  if (is_strict_) {
    DQ_TRY(CheckStrictly(rows, index, *text));
  }
  const bool blob =
      enforces_types_ ? IsDeclared(Kind::kBytes) : rows.is_blob(index);
  if (type_.kind == Kind::kBytes) {
    // Blobs arrive as hex, and a text column is taken to hold hex.
    if (!enforces_types_ && !blob && (is_strict_ || !IsDeclared(Kind::kText))) {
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
  if (!native_type_.empty()) {
    text_ = sql::NativeText(native_type_, *text);
    return ParseValue(type_, text_, buffer_);
  }
  // The database writes no commas, so a person wrote this one. Only the job's
  // settings can say whether it separates decimals or thousands.
  const bool has_comma =
      type_.kind != Kind::kText && text->find(',') != std::string_view::npos;
  absl::StatusOr<Value> value =
      (has_comma ? user_spelling_ : database_spelling_)
          .Read(type_, *text, buffer_);
  return value.ok() ? value : WithAdvice(value.status(), *text);
}

absl::Status ColumnReader::CheckStrictly(const sql::Rows& rows, size_t index,
                                         std::string_view text) const {
  using Kind = FieldType::Kind;
  const bool is_blob = rows.is_blob(index);
  const bool is_iso_day = text.size() >= 10 && text[4] == '-' &&
                          text[7] == '-' && !text.starts_with("0000");
  bool fits = !is_blob;
  switch (type_.kind) {
    case Kind::kBytes:
      return absl::OkStatus();
    case Kind::kText:
      fits = !is_blob || IsDeclared(Kind::kText);
      break;
    case Kind::kBool:
      fits &= text::IsOneOf(text, {"0", "1", "false", "true", "f", "t"});
      break;
    case Kind::kDate:
      fits &= is_iso_day && text.size() == 10;
      break;
    case Kind::kTimestamp:
      fits &= is_iso_day;
      break;
    case Kind::kTime:
      fits &= text.size() >= 5 && text[2] == ':';
      break;
    case Kind::kFloat:
      // A long integer would be rounded.
      fits = rows.is_float(index) ||
             (rows.is_number(index) && text.size() <= sql::kSqliteDigits);
      break;
    default:
      fits = rows.is_number(index);
  }
  if (fits) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{} is not a value of the type {}",
                  is_blob                 ? "a blob"
                  : rows.is_number(index) ? std::string(text)
                                          : "the text " + text::Excerpt(text),
                  type_.ToString()));
}

absl::Status ColumnReader::WithAdvice(const absl::Status& refusal,
                                      std::string_view text) {
  using Kind = FieldType::Kind;
  const bool is_number =
      type_.kind == Kind::kDecimal && !IsDeclared(Kind::kText);
  const bool has_range = type_.kind == Kind::kDate ||
                         type_.kind == Kind::kTimestamp ||
                         type_.kind == Kind::kFloat;
  const bool has_places =
      type_.kind == Kind::kTime || type_.kind == Kind::kTimestamp;
  if (!enforces_types_ ||
      !(is_number || ((has_range || has_places) && IsDeclared(type_.kind)))) {
    return refusal;
  }
  FieldType wider = type_;
  wider.extended = has_range;
  std::string advice =
      is_number
          ? "give the field more digits, or make it text and no key figure"
          : "change the field's type to text";
  if (has_range && database_spelling_.Read(wider, text, buffer_).ok()) {
    advice = "set extended = true on the field";
  } else if (has_places) {
    wider.precision = 6;
    wider.extended = type_.extended;
    if (database_spelling_.Read(wider, text, buffer_).ok()) {
      advice = "change the field's type to " + wider.ToString();
    }
  }
  return Error(Reason::kInvalidRecord,
               fmt::format("{}. To carry it, {}", MessageOf(refusal), advice));
}

}  // namespace deltaq::extract
