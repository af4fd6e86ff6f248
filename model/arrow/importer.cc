#include "model/arrow/importer.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "fmt/format.h"
#include "model/arrow/stream_reader.h"
#include "model/arrow/value_import.h"
#include "model/batch/internals.h"
#include "model/text/column_map.h"
#include "model/types/type_ranges.h"

namespace deltaq::arrow {
namespace {

// No limit on messages is this high, and sums of such sizes cannot overflow.
constexpr uint64_t kHugeBytes = uint64_t{1} << 40;

bool CopyStrings(const Array& from, size_t begin, size_t end,
                 const FieldType& type, Column& column) {
  const int64_t first = from.offset(begin);
  for (size_t row = begin; type.kind == Kind::kNumc && row < end; ++row) {
    if (from.offset(row + 1) - from.offset(row) != type.length) {
      return false;
    }
  }
  auto& characters = Internals::chars(column);
  const int64_t shift = static_cast<int64_t>(characters.size()) - first;
  characters.Append(from.characters() + first, from.offset(end) - first);
  int64_t* word = Internals::words(column).Extend(end - begin);
  for (size_t row = begin; row < end; ++row) {
    *word++ = from.offset(row + 1) + shift;
  }
  return true;
}

template <typename Number>
bool CopyNumbers(const Array& from, size_t begin, size_t end, Column& column) {
  auto& words = Internals::words(column);
  int64_t* word = words.Extend(end - begin);
  bool fit = true;
  for (size_t row = begin; row < end; ++row) {
    const auto number = Load<Number>(from.slot(row));
    *word = static_cast<int64_t>(number);
    fit &= *word++ == number;
  }
  if (!fit) {
    words.Truncate(words.size() - (end - begin));
  }
  return fit;
}

// Appends the usual types all at once. Returns false, and appends nothing, if
// the values need a closer look. REQUIRES: neither side has nulls.
bool CopyWhole(const Array& from, size_t begin, size_t end,
               const FieldType& type, Column& column) {
  const Type& given = from.type();
  if (given.kind == Type::Kind::kText) {
    return given.layout == Type::Layout::kOffsets &&
           (type.kind == Kind::kText || type.kind == Kind::kNumc) &&
           CopyStrings(from, begin, end, type, column);
  }
  if (given.kind == Type::Kind::kDecimal) {
    return given.width == sizeof(Int128) && given.places == type.scale &&
           type.kind == Kind::kDecimal && type.length <= kInt64Digits &&
           CopyNumbers<Int128>(from, begin, end, column);
  }
  if (given.kind == Type::Kind::kInteger) {
    return given.width == sizeof(int64_t) && !given.is_unsigned &&
           type.kind == Kind::kInt &&
           CopyNumbers<int64_t>(from, begin, end, column);
  }
  return given.kind == Type::Kind::kDate && given.width == sizeof(int32_t) &&
         type.kind == Kind::kDate &&
         CopyNumbers<int32_t>(from, begin, end, column);
}

}  // namespace

absl::StatusOr<Importer> Importer::Make(std::span<const Heading> headings,
                                        SchemaPtr schema, Options options) {
  Importer importer;
  importer.schema_ = std::move(schema);
  importer.options_ = std::move(options);
  const Schema& fields = *importer.schema_;
  const text::ColumnMap map(fields);
  importer.columns_.resize(map.unknown());
  const auto refuse = [](std::string_view problem) {
    return Error(Reason::kInvalidRecord, problem);
  };
  for (size_t column = 0; column < headings.size(); ++column) {
    const std::string& name = headings[column].name;
    const size_t target = map.Find(name);
    if (target != map.unknown()) {
      if (const auto other = std::exchange(importer.columns_[target], column)) {
        return refuse(fmt::format("the columns {} and {} stand for one field",
                                  Quoted(headings[*other].name), Quoted(name)));
      }
    } else if (!importer.options_.allow_unknown_columns) {
      return refuse(fmt::format(
          "the column {} matches no field; add an alias, or allow unknown "
          "columns",
          Quoted(name)));
    }
  }
  std::vector<std::string_view> missing;
  for (size_t field = 0; field < fields.size(); ++field) {
    if (!importer.columns_[field] && fields[field].key) {
      return refuse(
          fmt::format("there is no column for {}; a key cannot be missing",
                      fields[field].name));
    }
    if (!importer.columns_[field]) {
      missing.push_back(fields[field].name);
    }
  }
  if (!missing.empty() && !importer.options_.allow_missing_columns) {
    importer.missing_columns_problem_ = fmt::format(
        "there is no column for {}; if you allow missing columns, such a field "
        "is null",
        fmt::join(missing, ", "));
  }
  return importer;
}

absl::Status Importer::Append(const Batch& batch, size_t begin, size_t end,
                              RecordBatch& records) {
  if (begin == end) {
    return absl::OkStatus();
  }
  DQ_TRY(AppendModes(batch, begin, end, Internals::modes(records)));
  for (size_t field = 0; field < schema_->size(); ++field) {
    Column& column = Internals::columns(records)[field];
    if (columns_[field]) {
      DQ_TRY(AppendValues(batch.columns[*columns_[field]], begin, end,
                          (*schema_)[field], column));
    } else {
      Internals::AddNulls(column, end - begin);
    }
  }
  options_.earlier_records += end - begin;
  return absl::OkStatus();
}

absl::Status Importer::AppendModes(const Batch& batch, size_t begin, size_t end,
                                   std::vector<RecordMode>& modes) const {
  const std::optional<size_t> column = columns_.back();
  for (size_t row = begin; row < end; ++row) {
    RecordMode mode = RecordMode::kAfter;
    if (column && !batch.columns[*column].at(row).is_null()) {
      const Place value = batch.columns[*column].at(row);
      if (value.array->type().kind != Type::Kind::kText) {
        return Refuse(row - begin, "", "the record mode must be text");
      }
      const auto read = text::ReadMode(value.array->bytes(value.row));
      if (!read.ok()) {
        return Refuse(row - begin, "", MessageOf(read.status()));
      }
      mode = *read;
    }
    if (mode != RecordMode::kDelete && !missing_columns_problem_.empty()) {
      return Refuse(row - begin, "", missing_columns_problem_);
    }
    modes.push_back(mode);
  }
  return absl::OkStatus();
}

absl::Status Importer::AppendValues(const BatchColumn& from, size_t begin,
                                    size_t end, const Field& field,
                                    Column& column) const {
  if (from.dictionary == nullptr && !from.array.has_nulls() &&
      !column.has_nulls() &&
      CopyWhole(from.array, begin, end, field.type, column)) {
    return absl::OkStatus();
  }
  std::string buffer;
  for (size_t row = begin; row < end; ++row) {
    const Place place = from.at(row);
    const absl::StatusOr<Value> value =
        place.is_null() ? Value() : ImportValue(place, field.type, buffer);
    if (!value.ok()) {
      return Refuse(row - begin, field.name, MessageOf(value.status()));
    }
    Internals::Add(column, *value);
  }
  return absl::OkStatus();
}

absl::Status Importer::Refuse(size_t record, std::string_view field,
                              std::string_view problem) const {
  return RecordError(Reason::kInvalidRecord,
                     {options_.source, options_.earlier_records + record + 1,
                      std::string(field)},
                     problem);
}

uint64_t ImportedBytes(const Batch& batch, size_t begin, size_t end,
                       const Schema& schema) {
  // A numc is padded to its length, however short its column's values are.
  uint64_t record_bytes = 1;
  for (const Field& field : schema.fields()) {
    record_bytes += sizeof(int64_t) +
                    (field.type.kind == Kind::kNumc ? field.type.length : 0);
  }
  return (end - begin) * record_bytes + batch.StringBytes(begin, end);
}

PackageSize Measure(const v1::Arrow& message, const Schema& schema) {
  PackageSize size;
  auto reader = StreamReader::Open(Input::InMessage(message.stream()));
  while (reader.ok() && size.bytes < kHugeBytes) {
    const Batch* batch = reader->Next().value_or(nullptr);
    if (batch == nullptr) {
      break;
    }
    size.records += batch->rows;
    size.bytes +=
        std::min(ImportedBytes(*batch, 0, batch->rows, schema), kHugeBytes);
  }
  return size;
}

absl::StatusOr<RecordBatch> Import(const v1::Arrow& message,
                                   const SchemaPtr& schema,
                                   std::string_view source,
                                   uint64_t earlier_records) {
  RecordBatch records(schema);
  const absl::Status status = [&]() -> absl::Status {
    DQ_ASSIGN(StreamReader reader,
              StreamReader::Open(Input::InMessage(message.stream())));
    DQ_ASSIGN(Importer importer,
              Importer::Make(reader.headings(), schema,
                             {message.allow_missing_columns(),
                              message.allow_unknown_columns(),
                              std::string(source), earlier_records}));
    while (true) {
      DQ_ASSIGN(const Batch* batch, reader.Next());
      if (batch == nullptr) {
        return absl::OkStatus();
      }
      DQ_TRY(importer.Append(*batch, 0, batch->rows, records));
    }
  }();
  if (status.ok()) {
    return records;
  }
  if (PlaceOf(status)) {
    return status;
  }
  return RecordError(
      ReasonOf(status),
      {std::string(source), earlier_records + records.size() + 1, ""},
      MessageOf(status));
}

}  // namespace deltaq::arrow
