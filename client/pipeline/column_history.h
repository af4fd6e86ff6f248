#pragma once

// Finds out what has become of the columns that a table had at its last copy.

#include <vector>

#include "client/pipeline/table.h"

namespace deltaq::pipeline {

// Whether the source's catalog shows which of the table's columns were renamed.
bool RevealsRenames(const TableMemo& memo, const SourceTable& source);

// Returns the column of `source` that `former` has become, or null. `former` is
// one of the memo's columns, excluded or not.
const SourceColumn* FindSuccessor(const TableMemo& memo,
                                  const ColumnMemo& former,
                                  const SourceTable& source);

// Returns the memo's entry for each of `columns`, or null for a new column.
// They are the columns of `source` that are not excluded.
std::vector<const ColumnMemo*> FindPredecessors(
    const TableMemo& memo, const SourceTable& source,
    const std::vector<SourceColumn>& columns);

// Takes a new column for a renamed one, if a column of its type has vanished
// from its place. That may be wrong, so it is only for targets whose values are
// all replaced anyway.
void GuessRenames(const TableMemo& memo,
                  const std::vector<SourceColumn>& columns,
                  std::vector<const ColumnMemo*>& predecessors);

}  // namespace deltaq::pipeline
