#pragma once

// How each database holds each type of field, there and back.

#include <deque>
#include <string>
#include <string_view>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// The one spelling by which values and selected cells are compared. A cell that
// is no value of the type, as after an edit by hand, stays as it is.
std::string CanonicalValue(const FieldType& type, const Value& value);
std::string CanonicalCell(const FieldType& type, std::string_view cell);

// A statement's parameters, and the text that they point to.
class BoundValues {
 public:
  explicit BoundValues(const sql::Dialect& dialect) : dialect_(dialect) {}

  // Text and bytes are not copied.
  absl::Status Add(const TableColumn& column, const Value& value);
  absl::Status AddRecord(const std::vector<TableColumn>& columns,
                         const RecordBatch& records, size_t record,
                         const Origin& origin = {});

  const sql::Parameters& parameters() const { return parameters_; }

 private:
  const sql::Dialect& dialect_;
  sql::Parameters parameters_;
  std::deque<std::string> spelled_;
};

}  // namespace deltaq::load
