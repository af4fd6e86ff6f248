#pragma once

// Converts values to parameters, and selected cells to comparable text.

#include <deque>
#include <string>
#include <string_view>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// These return the same text for a value and for a cell that holds it. A cell
// that is not a value of the type, as after an edit by hand, stays as it is.
std::string CanonicalValue(const FieldType& type, const Value& value);
std::string CanonicalCell(const FieldType& type, std::string_view cell);

// A statement's parameters, and the text that they point to.
class BoundValues {
 public:
  explicit BoundValues(const sql::Dialect& dialect) : dialect_(dialect) {}

  // Text and bytes are not copied, so they must outlive the parameters.
  absl::Status Add(const TableColumn& column, const Value& value);
  absl::Status AddRecord(const std::vector<TableColumn>& columns,
                         const RecordBatch& records, size_t record,
                         const Origin& origin = {});

  const sql::Parameters& parameters() const { return parameters_; }

 private:
  const sql::Dialect& dialect_;
  sql::Parameters parameters_;
  std::deque<std::string> texts_;
};

}  // namespace deltaq::load
