#include "client/load/tables/probe.h"

#include <map>
#include <vector>

#include "base/try.h"
#include "base/utf8.h"
#include "client/load/tables/column_types.h"
#include "client/load/tables/statements.h"
#include "client/sdk/retry.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::load {
namespace {

// One more than the unknown dialect declares for text or bytes without a limit.
constexpr size_t kOverlongSample = 4001;

// Returns the time or timestamp that lies `steps` before the end of the day or
// of the year 9999.
std::string BeforeEnd(FieldType type, int steps) {
  type.extended = false;
  const Int128 last = BoundsOf(type, /*key_figure=*/false).high;
  if (type.kind == FieldType::Kind::kTime) {
    return FormatValue(
        type, last - Int128{steps} * (type.precision ? TicksPerStep(type) : 1));
  }
  return FormatValue(type, last + 1 - Int128{steps} * TicksPerStep(type));
}

// Returns values of the type, as text, that databases are known to get wrong.
std::vector<std::string> SamplesOf(const FieldType& type) {
  using enum FieldType::Kind;
  switch (type.kind) {
    case kText: {
      std::vector<std::string> samples = {"a", "A", "ä", "語", "😀", "😁", ""};
      if (type.length != 1) {
        samples.insert(
            samples.end(),
            {"a ", "01", "1",
             std::string(type.length == 0 ? kOverlongSample : type.length,
                         'x')});
      }
      return samples;
    }
    case kNumc:
      return {"1", std::string(type.length, '9')};
    case kInt:
      return {"9223372036854775807", "9223372036854775806",
              "-9223372036854775807"};
    case kDecimal: {
      Int128 largest = 0;
      for (uint32_t digit = 0; digit < type.length; ++digit) {
        largest = 10 * largest + 9;
      }
      return {FormatValue(type, largest), FormatValue(type, largest - 1),
              FormatValue(type, Int128{-1})};
    }
    case kFloat:
      // These exceed single precision, but survive a driver that prints only 15
      // digits.
      return {"1234567.89012345", "-1e100"};
    case kBool:
      return {"true", "false"};
    case kDate:
      return {"0001-01-01", "1582-10-10", "9999-12-31"};
    case kTime:
      return {"00:00:00", BeforeEnd(type, 1), "24:00:00"};
    case kTimestamp:
      return {BeforeEnd(type, 1), BeforeEnd(type, 2)};
    case kBytes:
      break;
  }
  return {"00", "0000", "ff5c27", std::string(2 * kOverlongSample, 'a')};
}

// Returns one column for each type that the layout uses, inside and outside its
// key.
std::map<std::string, TableColumn> ColumnsByType(const Layout& layout) {
  std::map<std::string, TableColumn> columns;
  for (const TableColumn& column : layout.columns) {
    columns.emplace(column.type.ToString() + (column.key ? " key" : ""),
                    column);
  }
  return columns;
}

std::string QuotedSample(const std::optional<std::string>& text) {
  constexpr size_t kLongestShown = 48;
  if (!text) {
    return "null";
  }
  return text->size() > kLongestShown
             ? fmt::format("a value of {} characters", text->size())
             : fmt::format("'{}'", utf8::ReplaceInvalid(*text));
}

// Tests one column of the scratch table.
class ColumnProbe {
 public:
  // `column` is the target's column, and `scratch` stands in for it.
  ColumnProbe(sql::Connection& db, const sql::TableName& scratch_table,
              const TableColumn& scratch, const Layout& layout,
              const TableColumn& column)
      : db_(db),
        table_(QuoteTable(db, scratch_table)),
        scratch_(scratch),
        layout_(layout),
        column_(column),
        samples_(SamplesOf(column.type)) {}

  absl::Status Run() {
    for (const std::string& sample : samples_) {
      DQ_TRY(RoundTrip(sample));
      DQ_ASSIGN(const auto left, db_.Fetch("SELECT 1 FROM " + table_));
      if (!left.empty()) {
        return NoRollbackError();
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status RoundTrip(const std::string& sample) {
    DQ_ASSIGN(const auto rolled_back,
              sql::Transaction::Begin(db_, sql::Access::kWrite));
    std::string buffer;
    DQ_ASSIGN(const Value value, ParseValue(column_.type, sample, buffer));
    BoundValues bound(db_.dialect());
    DQ_TRY(bound.Add(scratch_, value));
    const absl::Status inserted =
        db_.Run(fmt::format("INSERT INTO {} ({}) {}", table_,
                            db_.Quote(scratch_.name), ValuesClause(db_, 1, 1)),
                bound.parameters());
    if (!inserted.ok()) {
      return sql::IsTemporary(inserted) ? inserted : absl::OkStatus();
    }
    DQ_ASSIGN(const auto rows,
              db_.Fetch(fmt::format("SELECT {} FROM {}",
                                    db_.dialect().SelectExactly(db_, scratch_),
                                    table_)));
    const std::optional<std::string> read =
        rows.empty() ? std::nullopt : rows[0][0];
    const std::string written = CanonicalValue(column_.type, value);
    if (!read || CanonicalCell(column_.type, *read) != written) {
      return Refusal(fmt::format("returns {} as {}", QuotedSample(written),
                                 QuotedSample(read)));
    }
    return column_.key ? CheckNoOtherKeyMatches(sample) : absl::OkStatus();
  }

  absl::Status CheckNoOtherKeyMatches(const std::string& stored) {
    for (const std::string& other : samples_) {
      std::string buffer;
      DQ_ASSIGN(const Value value, ParseValue(column_.type, other, buffer));
      BoundValues bound(db_.dialect());
      DQ_TRY(bound.Add(scratch_, value));
      const auto found = db_.Fetch(
          fmt::format("SELECT 1 FROM {} {}", table_, WhereKey(db_, {scratch_})),
          bound.parameters());
      if (sql::IsTemporary(found.status())) {
        return found.status();
      }
      if (found.ok() && !found->empty() && other != stored) {
        return Refusal(fmt::format("treats the keys {} and {} as one",
                                   QuotedSample(stored), QuotedSample(other)));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Refusal(std::string_view behaviour) const {
    return Error(Reason::kUnsupported,
                 fmt::format("this database cannot hold column {} of table {} "
                             "exactly: in a test, its type {} {}",
                             column_.name, layout_.name,
                             db_.dialect().TypeName(column_), behaviour));
  }

  sql::Connection& db_;
  const std::string table_;
  const TableColumn& scratch_;
  const Layout& layout_;
  const TableColumn& column_;
  const std::vector<std::string> samples_;
};

}  // namespace

absl::Status ProbeColumns(sql::Connection& db, const Layout& layout) {
  const std::map<std::string, TableColumn> columns = ColumnsByType(layout);
  // Several loaders may probe at once, so the name is random.
  Layout scratch{.name = {"deltaq_probe_" + RandomId().substr(0, 16)}};
  for (const auto& [type, column] : columns) {
    scratch.columns.push_back(
        {{fmt::format("c{}", scratch.columns.size()), column.type}});
  }
  DQ_TRY(db.dialect().CreateTable(db, scratch.Definition()));
  absl::Status status;
  auto stand_in = scratch.columns.begin();
  for (const auto& [type, column] : columns) {
    if (status.ok()) {
      status = ColumnProbe(db, scratch.name, *stand_in++, layout, column).Run();
    }
  }
  status.Update(db.Run("DROP TABLE " + QuoteTable(db, scratch.name)));
  return status;
}

std::string ProbedTypes(const Layout& layout) {
  std::string types;
  for (const auto& [type, column] : ColumnsByType(layout)) {
    types += (types.empty() ? "" : ", ") + type;
  }
  return types;
}

absl::Status NoRollbackError() {
  return Error(Reason::kUnsupported,
               "in a test, this database kept a row after a rollback, so a "
               "failed request would stay half loaded. Turn on transactions in "
               "the database and its ODBC driver");
}

}  // namespace deltaq::load
