#include "server/format/row.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "base/try.h"
#include "model/types/type_ranges.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

__extension__ using Varint = unsigned __int128;

constexpr size_t kMaxVarintBytes = 19;

// Returns where it ends.
template <typename Unsigned>
char* WriteVarint(Unsigned number, char* out) {
  for (; number >= 0x80; number >>= 7) {
    *out++ = static_cast<char>(number | 0x80);
  }
  *out++ = static_cast<char>(number);
  return out;
}

[[gnu::always_inline]] inline bool TakeVarint(std::string_view& in,
                                              Varint& number) {
  // Most numbers are short, and 64 bits are much quicker than 128.
  constexpr size_t kShortBytes = 9;
  uint64_t low = 0;
  Varint high = 0;
  for (size_t i = 0; i < std::min(in.size(), kMaxVarintBytes); ++i) {
    const auto byte = static_cast<unsigned char>(in[i]);
    if (i < kShortBytes) [[likely]] {
      low |= uint64_t{byte & 0x7fU} << 7 * i;
    } else {
      high |= Varint{byte & 0x7fU} << 7 * i;
    }
    if (byte < 0x80) {
      in.remove_prefix(i + 1);
      number = high | low;
      return true;
    }
  }
  return false;
}

// A value begins with a varint: 0 for null, or else one more than its length,
// its bits or its zigzag number.
[[gnu::always_inline]] inline char* WriteValue(const Value& value, char* out) {
  if (const auto* bytes = std::get_if<std::string_view>(&value)) {
    return std::ranges::copy(*bytes, WriteVarint(bytes->size() + 1, out)).out;
  }
  if (const auto* number = std::get_if<Int128>(&value)) {
    const Varint zigzag =
        static_cast<Varint>(*number) << 1 ^ static_cast<Varint>(*number >> 127);
    return zigzag < UINT64_MAX
               ? WriteVarint(static_cast<uint64_t>(zigzag) + 1, out)
               : WriteVarint(zigzag + 1, out);
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return WriteVarint(Varint{std::bit_cast<uint64_t>(*real)} + 1, out);
  }
  return WriteVarint(0U, out);
}

// Returns false if `in` is cut short.
[[gnu::always_inline]] inline bool TakeValue(FieldType::Kind kind,
                                             std::string_view& in,
                                             Value& value) {
  Varint head = 0;
  if (!TakeVarint(in, head)) {
    return false;
  }
  const Varint number = head - 1;
  if (head == 0) {
    value = Null{};
  } else if (kind == Kind::kFloat) {
    value = std::bit_cast<double>(static_cast<uint64_t>(number));
  } else if (!IsString({.kind = kind})) {
    value = static_cast<Int128>((number >> 1) ^ -(number & 1));
  } else if (number <= in.size()) {
    value = in.substr(0, number);
    in.remove_prefix(number);
  } else {
    return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<StoredRow> StoredRow::Parse(std::string_view bytes) {
  Varint as_of = 0;
  Varint changed = 0;
  Varint version = 0;
  if (!TakeVarint(bytes, as_of) || !TakeVarint(bytes, changed) ||
      !TakeVarint(bytes, version)) {
    return Damaged("a row of the state is cut short");
  }
  return StoredRow{.as_of = Position{static_cast<uint64_t>(as_of)},
                   .changed = Position{static_cast<uint64_t>(changed)},
                   .schema_version = static_cast<uint32_t>(version),
                   .values = bytes};
}

std::string StoredRow::Serialize() const {
  std::string bytes(MaxSerializedBytes(), '\0');
  bytes.resize(SerializeTo(bytes.data()) - bytes.data());
  return bytes;
}

char* StoredRow::SerializeTo(char* out) const {
  out = WriteVarint(Number(as_of), out);
  out = WriteVarint(Number(changed), out);
  return std::ranges::copy(values, WriteVarint(schema_version, out)).out;
}

size_t StoredRow::MaxSerializedBytes() const {
  constexpr size_t kMaxBytesOfHead = 10 + 10 + 5;
  return kMaxBytesOfHead + values.size();
}

void EncodeValues(std::span<const Value> values, std::string& out) {
  size_t room = values.size() * kMaxVarintBytes;
  for (const Value& value : values) {
    const auto* bytes = std::get_if<std::string_view>(&value);
    room += bytes == nullptr ? 0 : bytes->size();
  }
  out.resize(room);
  char* end = out.data();
  for (const Value& value : values) {
    end = WriteValue(value, end);
  }
  out.resize(end - out.data());
}

EncodedRecords::EncodedRecords(const RecordBatch& records) {
  // Columns allow a read of this many bytes, and a copy of a fixed size is much
  // the faster.
  constexpr size_t kShort = internal::Chars::kSlackBytes;
  // A value's varint is at most this much longer than its place in a column.
  constexpr size_t kMaxGrowth = 3;
  std::vector<std::pair<const Column*, bool>> columns;
  for (const Field& field : records.schema().fields()) {
    columns.emplace_back(&records.column(columns.size()), IsString(field.type));
  }
  bytes_ = std::make_unique_for_overwrite<char[]>(
      records.bytes() + records.size() * columns.size() * kMaxGrowth + kShort);
  bounds_.resize(records.size() + 1);
  char* end = bytes_.get();
  for (size_t record = 0; record < records.size(); ++record) {
    for (const auto& [column, is_string] : columns) {
      if (!is_string || column->is_null(record)) {
        end = WriteValue(column->at(record), end);
      } else if (const std::string_view text = column->text(record);
                 text.size() > kShort) {
        end = WriteValue(text, end);
      } else {
        end = WriteVarint(text.size() + 1, end);
        std::memcpy(end, text.data(), kShort);
        end += text.size();
      }
    }
    bounds_[record + 1] = end - bytes_.get();
  }
}

RowDecoder::RowDecoder(DefinitionPtr definition)
    : definition_(std::move(definition)),
      versions_(definition_->version() + 1) {}

absl::Status RowDecoder::LearnVersion(uint32_t version) {
  DQ_ASSIGN(const SchemaPtr schema, definition_->SchemaOf(version));
  if (version <= definition_->replaced_schemas) {
    return Damaged("a row of " + definition_->name() + " predates its refill");
  }
  std::vector<StoredField>& fields = versions_[version];
  for (const Field& field : schema->fields()) {
    fields.push_back({.kind = field.type.kind});
  }
  const std::vector<FieldOrigin> origins =
      definition_->Origins(version, definition_->version());
  for (size_t place = 0; place < origins.size(); ++place) {
    if (const std::optional<size_t> index = origins[place].index) {
      fields[*index].place = place;
      fields[*index].origin = origins[place];
    }
  }
  return absl::OkStatus();
}

absl::Status RowDecoder::Decode(const StoredRow& row,
                                std::vector<Value>& values) {
  if (row.schema_version >= versions_.size() ||
      versions_[row.schema_version].empty()) {
    DQ_TRY(LearnVersion(row.schema_version));
  }
  values.assign(definition_->schema()->size(), Null{});
  std::string_view rest = row.values;
  Value dropped;
  for (StoredField& field : versions_[row.schema_version]) {
    Value& value = field.place ? values[*field.place] : dropped;
    if (!TakeValue(field.kind, rest, value)) {
      return Damaged("a row of " + definition_->name() + " is cut short");
    }
    if (field.origin.types.size() > 1) {
      value = field.origin.Convert(value, field.buffer);
    }
  }
  return absl::OkStatus();
}

bool RowDecoder::Knows(const StoredRow& row, size_t field) const {
  return std::ranges::any_of(
      versions_[row.schema_version],
      [field](const StoredField& stored) { return stored.place == field; });
}

}  // namespace deltaq::server
