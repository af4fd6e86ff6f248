#include "model/arrow/stream_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/arrow/ipc_generated.h"
#include "model/batch/internals.h"
#include "model/batch/key.h"
#include "model/rules/definition_rules.h"
#include "model/types/type_ranges.h"

namespace deltaq::arrow {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

// The format asks for 8, but Rust's Arrow reads decimals in place only at 16.
constexpr size_t kAlignment = 16;
constexpr size_t kBytesBeforeMetadata = 8;
constexpr int64_t kTicksPerMicrosecond = 10;

size_t Aligned(size_t size) {
  return (size + kAlignment - 1) / kAlignment * kAlignment;
}

// Timestamps have microseconds, because nanoseconds end in the year 2262, and
// many tools cut them off unasked.
ipc::TimeUnit UnitOf(const FieldType& type) {
  return type.kind == Kind::kTime && !type.precision
             ? ipc::TimeUnit::Second
             : ipc::TimeUnit::Microsecond;
}

// Returns what Arrow's type lacks to hold the value, or nothing.
// REQUIRES: the type is a date, a time or a timestamp.
std::string_view WhatArrowLacks(const FieldType& type, int64_t value) {
  if (type.extended && std::abs(value) == InfinityOf(type)) {
    return "Arrow has no infinite dates";
  }
  if (type.kind == Kind::kTime &&
      value == (type.precision ? kTicksPerDay : kSecondsPerDay)) {
    return "Arrow's times end before midnight";
  }
  return type.kind == Kind::kTimestamp && value % kTicksPerMicrosecond != 0
             ? "its Arrow type has six decimal places"
             : "";
}

std::pair<ipc::Type, flatbuffers::Offset<void>> BuildType(
    Builder& builder, const FieldType& type) {
  switch (type.kind) {
    case Kind::kInt:
      return {ipc::Type::Int, ipc::CreateInt(builder, 64, true).Union()};
    case Kind::kDecimal:
      return {ipc::Type::Decimal,
              ipc::CreateDecimal(builder, type.length, type.scale).Union()};
    case Kind::kFloat:
      return {ipc::Type::Float,
              ipc::CreateFloat(builder, ipc::FloatWidth::Double).Union()};
    case Kind::kDate:
      return {ipc::Type::Date,
              ipc::CreateDate(builder, ipc::DateUnit::Day).Union()};
    case Kind::kTime:
      return {ipc::Type::Time,
              ipc::CreateTime(builder, UnitOf(type), type.precision ? 64 : 32)
                  .Union()};
    case Kind::kTimestamp:
      return {ipc::Type::Timestamp,
              ipc::CreateTimestampDirect(builder, UnitOf(type),
                                         type.local ? nullptr : "UTC")
                  .Union()};
    case Kind::kBool:
      return {ipc::Type::Bool, ipc::CreatePlain(builder).Union()};
    case Kind::kBytes:
      return {ipc::Type::Binary, ipc::CreatePlain(builder).Union()};
    default:
      return {ipc::Type::Utf8, ipc::CreatePlain(builder).Union()};
  }
}

flatbuffers::Offset<ipc::Field> BuildField(Builder& builder,
                                           std::string_view name,
                                           const FieldType& type) {
  const auto [tag, parameters] = BuildType(builder, type);
  const auto title = builder.CreateString(name.data(), name.size());
  const auto children =
      builder.CreateVector(std::vector<flatbuffers::Offset<ipc::Plain>>());
  return ipc::CreateField(builder, title, /*nullable=*/true, tag, parameters,
                          /*dictionary=*/0, children);
}

void AppendPrefix(uint32_t metadata_bytes, std::string& out) {
  out.append(4, '\xFF');
  out.append(reinterpret_cast<const char*>(&metadata_bytes), 4);
}

// Returns all of a message but its body.
std::string Framed(Builder& builder, ipc::Header kind,
                   flatbuffers::Offset<void> header, size_t body_bytes) {
  builder.Finish(
      ipc::CreateMessage(builder, ipc::Version::V5, kind, header, body_bytes));
  const size_t size = Aligned(kBytesBeforeMetadata + builder.GetSize());
  std::string framed;
  AppendPrefix(size - kBytesBeforeMetadata, framed);
  framed.append(reinterpret_cast<const char*>(builder.GetBufferPointer()),
                builder.GetSize());
  framed.resize(size);
  return framed;
}

// The size of the result depends only on the number of nodes and buffers.
std::string BatchMetadata(size_t rows, const std::vector<ipc::Node>& nodes,
                          const std::vector<ipc::Buffer>& buffers,
                          size_t body_bytes) {
  Builder builder;
  builder.ForceDefaults(true);
  const auto batch = ipc::CreateBatchDirect(builder, rows, &nodes, &buffers);
  return Framed(builder, ipc::Header::Batch, batch.Union(), body_bytes);
}

// Appends the columns of one batch to `out`, and notes where they lie.
class BodyWriter {
 public:
  BodyWriter(size_t rows, std::string& out)
      : rows_(rows), out_(out), start_(out.size()) {}

  void AddModes(const RecordBatch& records) {
    AddNulls(nullptr);
    std::string letters(rows_, ' ');
    size_t count = 0;
    AddNumbers<int32_t>(rows_ + 1, [&](size_t row) {
      if (row != 0) {
        letters[count] = static_cast<char>(records.mode(row - 1));
        count += letters[count] == ' ' ? 0 : 1;
      }
      return count;
    });
    AddBytes({letters.data(), count});
  }

  void AddAsText(const FieldType& type, const Column& column) {
    AddNulls(&column);
    std::string text;
    AddNumbers<int32_t>(rows_ + 1, [&](size_t row) {
      if (row != 0) {
        FormatValue(type, column.at(row - 1), text);
      }
      return text.size();
    });
    AddBytes(text);
  }

  void Add(const FieldType& type, const Column& column) {
    AddNulls(&column);
    const int64_t* words = Internals::words(column).data();
    const auto word = [words](size_t row) { return words[row]; };
    if (IsString(type)) {
      AddNumbers<int32_t>(rows_ + 1, [words](size_t row) {
        return row == 0 ? 0 : words[row - 1];
      });
      AddBytes(
          {Internals::chars(column).data(), Internals::chars(column).size()});
    } else if (type.kind == Kind::kBool) {
      AddBits(word);
    } else if (type.kind == Kind::kDecimal) {
      AddNumbers<Int128>(rows_, [&](size_t row) { return column.number(row); });
    } else if (type.kind == Kind::kInt || type.kind == Kind::kFloat) {
      AddNumbers<int64_t>(rows_, word);
    } else if (type.kind == Kind::kDate ||
               UnitOf(type) == ipc::TimeUnit::Second) {
      AddNumbers<int32_t>(rows_, word);
    } else {
      AddNumbers<int64_t>(rows_, [words](size_t row) {
        return words[row] / kTicksPerMicrosecond;
      });
    }
  }

  std::string Metadata() const {
    return BatchMetadata(rows_, nodes_, buffers_, out_.size() - start_);
  }

 private:
  // Returns the buffer, filled with zeros.
  char* AddBuffer(size_t bytes) {
    const size_t begin = out_.size();
    buffers_.emplace_back(begin - start_, bytes);
    out_.resize(begin + Aligned(bytes));
    return out_.data() + begin;
  }

  void AddBytes(std::string_view bytes) {
    DQ_CHECK(bytes.size() <= INT32_MAX, "a package's strings fit 32 bits");
    buffers_.emplace_back(out_.size() - start_, bytes.size());
    out_.append(bytes).append(Aligned(bytes.size()) - bytes.size(), '\0');
  }

  template <typename Number>
  void AddNumbers(size_t count, auto number_at) {
    char* next = AddBuffer(count * sizeof(Number));
    for (size_t i = 0; i < count; ++i, next += sizeof(Number)) {
      const auto number = static_cast<Number>(number_at(i));
      std::memcpy(next, &number, sizeof number);
    }
  }

  // Returns how many of the bits are set.
  size_t AddBits(auto is_set) {
    char* bits = AddBuffer((rows_ + 7) / 8);
    size_t count = 0;
    for (size_t row = 0; row < rows_; ++row) {
      if (is_set(row)) {
        bits[row / 8] = static_cast<char>(bits[row / 8] | 1 << row % 8);
        ++count;
      }
    }
    return count;
  }

  // Begins a column.
  void AddNulls(const Column* column) {
    size_t present = rows_;
    if (column != nullptr && column->has_nulls()) {
      present = AddBits([&](size_t row) { return !column->is_null(row); });
    } else {
      AddBuffer(0);
    }
    nodes_.emplace_back(rows_, rows_ - present);
  }

  const size_t rows_;
  std::string& out_;
  const size_t start_;
  std::vector<ipc::Node> nodes_;
  std::vector<ipc::Buffer> buffers_;
};

}  // namespace

StreamWriter::StreamWriter(std::string source, SchemaPtr schema,
                           std::span<const std::string> as_text)
    : source_(std::move(source)),
      schema_(std::move(schema)),
      as_text_(schema_->size()) {
  for (const std::string& name : as_text) {
    if (const std::optional<size_t> field = schema_->Find(name)) {
      as_text_[*field] = true;
    }
  }
}

void StreamWriter::AppendSchema(std::string& out) const {
  Builder builder;
  const FieldType text;
  std::vector fields = {BuildField(builder, kModeColumns.front(), text)};
  for (size_t i = 0; i < schema_->size(); ++i) {
    const Field& field = (*schema_)[i];
    fields.push_back(
        BuildField(builder, field.name, as_text_[i] ? text : field.type));
  }
  const auto schema = ipc::CreateSchemaDirect(builder, 0, &fields);
  out += Framed(builder, ipc::Header::Schema, schema.Union(), 0);
}

absl::Status StreamWriter::AppendBatch(const RecordBatch& records,
                                       std::string& out) const {
  DQ_CHECK(records.schema().id() == schema_->id(), "a stream has one schema");
  DQ_TRY(CheckValues(records));
  // The body is written in its place, behind room for the metadata.
  size_t buffers = 3;
  for (size_t i = 0; i < schema_->size(); ++i) {
    buffers += as_text_[i] || IsString((*schema_)[i].type) ? 3 : 2;
  }
  const size_t start = out.size();
  const size_t room =
      BatchMetadata(0, std::vector<ipc::Node>(1 + as_text_.size()),
                    std::vector<ipc::Buffer>(buffers), 0)
          .size();
  out.reserve(start + room + records.bytes() + records.bytes() / 4);
  out.resize(start + room);

  BodyWriter body(records.size(), out);
  body.AddModes(records);
  for (size_t i = 0; i < schema_->size(); ++i) {
    if (as_text_[i]) {
      body.AddAsText((*schema_)[i].type, records.column(i));
    } else {
      body.Add((*schema_)[i].type, records.column(i));
    }
  }
  const std::string metadata = body.Metadata();
  DQ_CHECK(metadata.size() == room, "the metadata fills its room");
  std::ranges::copy(metadata, out.data() + start);
  return absl::OkStatus();
}

void StreamWriter::AppendEnd(std::string& out) { AppendPrefix(0, out); }

absl::Status StreamWriter::CheckValues(const RecordBatch& records) const {
  for (size_t i = 0; i < schema_->size(); ++i) {
    const Field& field = (*schema_)[i];
    const Kind kind = field.type.kind;
    const bool may_not_fit = kind == Kind::kTime || kind == Kind::kTimestamp ||
                             (kind == Kind::kDate && field.type.extended);
    for (size_t row = 0; may_not_fit && !as_text_[i] && row < records.size();
         ++row) {
      const std::string_view lack =
          WhatArrowLacks(field.type, Internals::words(records.column(i))[row]);
      if (!lack.empty()) {
        return Error(
            Reason::kUnsupported,
            fmt::format(
                "{}, field {}{}{}: {} does not fit, because {}; read the field "
                "as text, with --as-text or as_text",
                source_, field.name, schema_->keys().empty() ? "" : ", key ",
                DescribeKey(records, row),
                FormatValue(field.type, records.value(row, i)), lack));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::arrow
