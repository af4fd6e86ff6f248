#include "model/batch/key.h"

#include <algorithm>

#include "model/types/type_ranges.h"

// docs/package-format.md describes these bytes. They can never change.

namespace deltaq {
namespace {

void AppendKeyNumber(Int128 number, std::string& out) {
  int length = 0;
  for (Int128 rest = number < 0 ? ~number : number; rest != 0; rest >>= 8) {
    ++length;
  }
  out.push_back(static_cast<char>(number < 0 ? 0x7F - length : 0x80 + length));
  while (length-- > 0) {
    out.push_back(static_cast<char>(number >> (8 * length)));
  }
}

void AppendKeyDigits(std::string_view digits, std::string& out) {
  for (size_t i = 0; i < digits.size(); i += 2) {
    const int low = i + 1 < digits.size() ? digits[i + 1] & 0xF : 0;
    out.push_back(static_cast<char>((digits[i] & 0xF) << 4 | low));
  }
}

void AppendKeyBytes(std::string_view bytes, std::string& out) {
  for (const char byte : bytes) {
    out.push_back(byte);
    if (byte == '\0') {
      out.push_back('\xFF');
    }
  }
  out.append(2, '\0');
}

}  // namespace

void AppendKey(const RecordBatch& batch, size_t record, std::string& out) {
  for (const size_t field : batch.schema().keys()) {
    const Column& column = batch.column(field);
    switch (batch.schema()[field].type.kind) {
      case Kind::kText:
        out.append(column.text(record)).push_back('\0');
        break;
      case Kind::kNumc:
        AppendKeyDigits(column.text(record), out);
        break;
      case Kind::kBytes:
        AppendKeyBytes(column.text(record), out);
        break;
      default:
        AppendKeyNumber(column.number(record), out);
    }
  }
}

bool SameKey(const RecordBatch& batch, size_t a, size_t b) {
  return std::ranges::all_of(batch.schema().keys(), [&](size_t field) {
    return batch.value(a, field) == batch.value(b, field);
  });
}

std::string DescribeKey(const RecordBatch& batch, size_t record) {
  std::string text;
  for (const size_t index : batch.schema().keys()) {
    const Field& field = batch.schema()[index];
    text.append(text.empty() ? "" : ", ").append(field.name).append("=");
    FormatValue(field.type, batch.value(record, index), text);
  }
  return text;
}

}  // namespace deltaq
