#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct pg_result;

namespace deltaq::storage::postgres {

// Parameters and results travel in PostgreSQL's binary format, in which text
// and bytea are just their bytes. The SQL casts each parameter to its type.
struct Statement {
  std::string sql;
  std::vector<std::string> parameters;
};

std::string Bigint(uint64_t number);
std::string ByteaArray(std::span<const std::string_view> elements);

// What a statement returned.
class Rows {
 public:
  // Takes the result over. It may be null.
  explicit Rows(pg_result* result);

  int size() const;
  bool IsNull(int row, int column) const;
  std::string BytesAt(int row, int column) const;
  uint64_t BigintAt(int row, int column) const;
  // The first column of every row.
  std::vector<std::string> Texts() const;

  pg_result* get() const { return result_.get(); }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

}  // namespace deltaq::storage::postgres
