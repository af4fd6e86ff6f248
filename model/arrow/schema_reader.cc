#include "model/arrow/schema_reader.h"

#include <algorithm>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/arrow/ipc_generated.h"
#include "model/types/type_ranges.h"

namespace deltaq::arrow {
namespace {

// Columns can share one name in the message, so without these limits a small
// schema could take much memory.
constexpr size_t kMaxColumns = 10'000;
constexpr size_t kMaxColumnNameBytes = 1024;

constexpr int kMaxDecimalPlaces = 76;

std::optional<Type> Fixed(Type::Kind kind, int bits,
                          std::initializer_list<int> allowed_bits,
                          int places = 0) {
  if (std::ranges::count(allowed_bits, bits) == 0) {
    return std::nullopt;
  }
  return Type{kind, Type::Layout::kFixed, static_cast<size_t>(bits) / 8,
              places};
}

std::optional<Type> IntegerType(const ipc::Int& integer) {
  auto type = Fixed(Type::Kind::kInteger, integer.bits(), {8, 16, 32, 64});
  if (type) {
    type->is_unsigned = !integer.is_signed();
  }
  return type;
}

std::optional<Type> ClockType(Type::Kind kind, int bits, ipc::TimeUnit unit) {
  if (unit < ipc::TimeUnit::MIN || unit > ipc::TimeUnit::MAX) {
    return std::nullopt;
  }
  return Fixed(kind, bits, {32, 64}, 3 * static_cast<int>(unit));
}

std::optional<Type> TypeWithParameters(const ipc::Field& field) {
  using enum Type::Kind;
  if (const auto* integer = field.type_as_Int()) {
    return IntegerType(*integer);
  }
  if (const auto* real = field.type_as_Float()) {
    const auto width = static_cast<int>(real->width());
    return Fixed(kFloat, 32 * width, {32, 64});
  }
  if (const auto* decimal = field.type_as_Decimal();
      decimal != nullptr && decimal->scale() >= -kMaxDecimalPlaces &&
      decimal->scale() <= kMaxDecimalPlaces) {
    return Fixed(kDecimal, decimal->bits(), {32, 64, 128, 256},
                 decimal->scale());
  }
  if (const auto* date = field.type_as_Date()) {
    return Fixed(kDate, 32 + 32 * static_cast<int>(date->unit()), {32, 64});
  }
  if (const auto* time = field.type_as_Time()) {
    return ClockType(kTime, time->bits(), time->unit());
  }
  if (const auto* timestamp = field.type_as_Timestamp()) {
    auto type = ClockType(kTimestamp, 64, timestamp->unit());
    if (type && timestamp->zone() != nullptr) {
      type->has_zone = timestamp->zone()->size() != 0;
    }
    return type;
  }
  if (const auto* binary = field.type_as_FixedBinary();
      binary != nullptr && binary->bytes() > 0) {
    return Type{kBinary, Type::Layout::kFixed,
                static_cast<size_t>(binary->bytes())};
  }
  return std::nullopt;
}

std::optional<Type> TypeOfField(const ipc::Field& field) {
  using enum Type::Kind;
  switch (field.type_type()) {
    case ipc::Type::Null:
      return Type{};
    case ipc::Type::Bool:
      return Type{kBool, Type::Layout::kBits};
    case ipc::Type::Utf8:
      return Type{kText, Type::Layout::kOffsets, 4};
    case ipc::Type::LargeUtf8:
      return Type{kText, Type::Layout::kOffsets, 8};
    case ipc::Type::Utf8View:
      return Type{kText, Type::Layout::kViews, 16};
    case ipc::Type::Binary:
      return Type{kBinary, Type::Layout::kOffsets, 4};
    case ipc::Type::LargeBinary:
      return Type{kBinary, Type::Layout::kOffsets, 8};
    case ipc::Type::BinaryView:
      return Type{kBinary, Type::Layout::kViews, 16};
    default:
      return TypeWithParameters(field);
  }
}

absl::StatusOr<Heading> ReadHeading(const ipc::Field& field) {
  if (field.name() != nullptr && field.name()->size() > kMaxColumnNameBytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the name of an Arrow column has over {} bytes",
                             kMaxColumnNameBytes));
  }
  Heading heading{.name = flatbuffers::GetString(field.name())};
  const std::optional<Type> type = TypeOfField(field);
  if (!type) {
    const std::string_view name = ipc::EnumNameType(field.type_type());
    return Error(
        Reason::kInvalidRecord,
        fmt::format("column {} has a kind of Arrow {} that no field takes; "
                    "convert it to text, or leave it out",
                    Quoted(heading.name), name.empty() ? "type" : name));
  }
  heading.type = *type;
  if (const auto* dictionary = field.dictionary()) {
    const std::optional<Type> indexes =
        dictionary->index_type() == nullptr
            ? Fixed(Type::Kind::kInteger, 32, {32})
            : IntegerType(*dictionary->index_type());
    if (!indexes) {
      return Malformed("a dictionary's indexes have an unknown type");
    }
    heading.indexes = {dictionary->id(), *indexes};
  }
  return heading;
}

}  // namespace

absl::StatusOr<std::vector<Heading>> ReadSchema(const ipc::Schema& schema) {
  if (schema.big_endian() != 0) {
    return Error(Reason::kInvalidRecord,
                 "the Arrow data is big-endian; write it as little-endian");
  }
  std::vector<Heading> headings;
  if (schema.fields() == nullptr) {
    return headings;
  }
  if (schema.fields()->size() > kMaxColumns) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("the Arrow data has over {} columns", kMaxColumns));
  }
  for (const ipc::Field* field : *schema.fields()) {
    DQ_ASSIGN(headings.emplace_back(), ReadHeading(*field));
  }
  return headings;
}

}  // namespace deltaq::arrow
