#pragma once

// What a request means for one column of a table.

#include <cstdint>
#include <string>
#include <string_view>

#include "client/load/tables/alteration.h"

namespace deltaq::load {

bool HoldsField(const TableColumn& column);

// A server of the first release sends no ids.
uint32_t FieldIdOf(const v1::SourceView& view, const TableColumn& column);

// Returns the name that the column would have if its field were called `field`.
std::string ColumnNamedAfter(const TableColumn& column,
                             const std::string& field);

bool IsClearedBy(const TableDemand& demand, const Layout& layout,
                 const TableColumn& column);

// Whether the entry's column belongs to one of these fields.
bool WasLoadedAsAny(
    const ColumnEntry& entry,
    const google::protobuf::RepeatedPtrField<std::string>& fields);

// Whether the request removes a column that the layout does not have. That is
// also so for the seventh digit of a field that no longer has one.
bool IsRemovedBy(const TableDemand& demand, const Layout& layout,
                 const ColumnEntry& entry);

void DescribeField(const TableDemand& demand, const Layout& layout,
                   const TableColumn& column, ColumnEntry& entry);

// A column has this name between its old and its new one. That lets two columns
// swap names, and tells whose column it is whenever the loader is killed.
std::string NameWhileMoving(const ColumnEntry& entry);

absl::Status ColumnObstacle(const absl::Status& status, std::string_view verb,
                            const sql::TableName& table,
                            const std::string& column);

}  // namespace deltaq::load
