#include "client/pipeline/postgres/row_parser.h"

#include <algorithm>

#include "base/try.h"
#include "client/sql/declared_type.h"
#include "client/sql/native_types.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

// Money has the locale's currency sign and separators, and all its places.
std::string MoneyAsDecimal(std::string_view money, size_t places) {
  std::string number(places, '0');
  std::ranges::copy_if(money, std::back_inserter(number), text::IsDigit);
  if (places > 0) {
    number.insert(number.size() - places, ".");
  }
  const bool is_negative = money.find_first_of("-(") != std::string_view::npos;
  return is_negative ? "-" + number : number;
}

}  // namespace

absl::StatusOr<int> RowParser::FetchMoneyPlaces(sql::Connection& database) {
  DQ_ASSIGN(const auto rows,
            database.Fetch("SELECT scale(CAST(CAST(0 AS money) AS numeric))"));
  return text::ToInteger<int>(rows.at(0).at(0).value_or("")).value_or(0);
}

RowParser::RowParser(const Table& table, int money_places)
    : table_(table),
      money_places_(money_places),
      columns_(table.memo.columns_size()),
      values_(columns_.size()) {
  using Kind = FieldType::Kind;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::string& type = table.memo.columns(static_cast<int>(i)).type();
    const Kind field = (*table.schema)[i].type.kind;
    const Kind declared =
        sql::DeclaredColumn("", type).type.value_or(FieldType()).kind;
    if (declared == Kind::kBool) {
      columns_[i].spelling = Spelling::kBool;
    } else if (declared == Kind::kBytes) {
      columns_[i].spelling = Spelling::kBytes;
    } else if (type == "money") {
      columns_[i].spelling = Spelling::kMoney;
    } else if (field == Kind::kText &&
               (declared == Kind::kTime || declared == Kind::kTimestamp ||
                declared == Kind::kFloat)) {
      columns_[i].spelling = Spelling::kNativeText;
    }
  }
}

std::string_view RowParser::Respell(size_t index, std::string_view text) {
  Column& column = columns_[index];
  switch (column.spelling) {
    case Spelling::kSame:
      break;
    case Spelling::kBool:
      return text.starts_with('t') ? "true" : "false";
    case Spelling::kBytes:
      text::Consume(text, "\\x");
      break;
    case Spelling::kMoney:
      return column.respelled = MoneyAsDecimal(text, money_places_);
    case Spelling::kNativeText:
      return column.respelled = sql::NativeText(
                 table_.memo.columns(static_cast<int>(index)).type(), text);
  }
  return text;
}

absl::StatusOr<std::span<const Value>> RowParser::Parse(Texts texts) {
  const Schema& schema = *table_.schema;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!texts[i]) {
      values_[i] = Null();
      continue;
    }
    const absl::StatusOr<Value> value =
        ParseValue(schema[i].type, Respell(i, *texts[i]), columns_[i].buffer);
    if (!value.ok()) {
      return Misfit(texts, i, value.status());
    }
    values_[i] = *value;
  }
  return values_;
}

absl::Status RowParser::Misfit(Texts texts, size_t index,
                               const absl::Status& refusal) const {
  const Schema& schema = *table_.schema;
  std::string row = table_.name().ToString();
  for (const size_t key : schema.keys()) {
    if (key < texts.size()) {
      row += fmt::format(" {}={}", schema[key].name,
                         text::Excerpt(texts[key].value_or("null")));
    }
  }
  return RecordError(
      Reason::kInvalidRecord, {table_.memo.source(), 1, schema[index].name},
      fmt::format("column {} of {} has a value that does not fit {}: {}",
                  table_.memo.columns(static_cast<int>(index)).name(), row,
                  schema[index].type.ToString(), MessageOf(refusal)));
}

}  // namespace deltaq::pipeline
