#include "storage/postgres/statement.h"

#include <endian.h>
#include <libpq-fe.h>

#include <cstring>

namespace deltaq::storage::postgres {
namespace {

void AppendInt4(std::string& out, size_t number) {
  const uint32_t big_endian = htobe32(static_cast<uint32_t>(number));
  out.append(reinterpret_cast<const char*>(&big_endian), sizeof big_endian);
}

}  // namespace

std::string Bigint(uint64_t number) {
  const uint64_t big_endian = htobe64(number);
  return {reinterpret_cast<const char*>(&big_endian), sizeof big_endian};
}

std::string ByteaArray(std::span<const std::string_view> elements) {
  constexpr size_t kByteaOid = 17;
  std::string array;
  AppendInt4(array, 1);  // Dimensions.
  AppendInt4(array, 0);  // No nulls.
  AppendInt4(array, kByteaOid);
  AppendInt4(array, elements.size());
  AppendInt4(array, 1);  // The first index.
  for (const std::string_view element : elements) {
    AppendInt4(array, element.size());
    array.append(element);
  }
  return array;
}

Rows::Rows(pg_result* result) : result_(result, PQclear) {}

int Rows::size() const { return PQntuples(get()); }

bool Rows::IsNull(int row, int column) const {
  return PQgetisnull(get(), row, column) != 0;
}

std::string Rows::BytesAt(int row, int column) const {
  return {PQgetvalue(get(), row, column),
          static_cast<size_t>(PQgetlength(get(), row, column))};
}

uint64_t Rows::BigintAt(int row, int column) const {
  uint64_t big_endian = 0;
  std::memcpy(&big_endian, PQgetvalue(get(), row, column), sizeof big_endian);
  return be64toh(big_endian);
}

std::vector<std::string> Rows::Texts() const {
  std::vector<std::string> texts;
  texts.reserve(size());
  for (int row = 0; row < size(); ++row) {
    texts.push_back(BytesAt(row, 0));
  }
  return texts;
}

}  // namespace deltaq::storage::postgres
