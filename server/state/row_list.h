#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace deltaq::server {

// A key and its serialized row. An empty row is a deletion.
struct KeyedRow {
  std::string_view key;
  std::string_view row;
};

// Rows with their keys in one string, which is also how they are stored: for
// each, the two lengths as varints, and then the key and the row.
class RowList {
 public:
  RowList() = default;
  explicit RowList(std::string bytes) : bytes_(std::move(bytes)) {}

  void Add(std::string_view key, std::string_view row);
  // The results point into this list. Returns false if it is malformed.
  [[nodiscard]] bool AppendTo(std::vector<KeyedRow>& rows) const;

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Rows of one key keep their order.
void SortByKey(std::vector<KeyedRow>& rows);

}  // namespace deltaq::server
