#include "client/pipeline/column_history.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/match.h"

namespace deltaq::pipeline {

bool RevealsRenames(const TableMemo& memo, const SourceTable& source) {
  return !source.identity.empty() && source.identity == memo.identity();
}

const SourceColumn* FindSuccessor(const TableMemo& memo,
                                  const ColumnMemo& former,
                                  const SourceTable& source) {
  const auto& columns = source.columns;
  const std::string& name =
      former.field().empty() ? former.present_name() : former.name();
  auto found = RevealsRenames(memo, source)
                   ? std::ranges::find(columns, former.id(), &SourceColumn::id)
                   : std::ranges::find(columns, name, &SourceColumn::name);
  // Most databases without an identity take "a" for "A".
  if (found == columns.end() && source.identity.empty()) {
    found = std::ranges::find_if(columns, [&](const SourceColumn& column) {
      return absl::EqualsIgnoreCase(column.name, name);
    });
  }
  return found == columns.end() ? nullptr : &*found;
}

std::vector<const ColumnMemo*> FindPredecessors(
    const TableMemo& memo, const SourceTable& source,
    const std::vector<SourceColumn>& columns) {
  std::map<std::string, const ColumnMemo*> by_present_name;
  for (const ColumnMemo& former : memo.columns()) {
    if (const SourceColumn* column = FindSuccessor(memo, former, source)) {
      by_present_name.emplace(column->name, &former);
    }
  }
  std::vector<const ColumnMemo*> predecessors;
  predecessors.reserve(columns.size());
  for (const SourceColumn& column : columns) {
    predecessors.push_back(by_present_name[column.name]);
  }
  return predecessors;
}

void GuessRenames(const TableMemo& memo,
                  const std::vector<SourceColumn>& columns,
                  std::vector<const ColumnMemo*>& predecessors) {
  for (int i = 0; i < memo.columns_size() && std::cmp_less(i, columns.size());
       ++i) {
    const ColumnMemo* former = &memo.columns(i);
    if (predecessors[i] == nullptr && former->type() == columns[i].type &&
        std::ranges::count(predecessors, former) == 0) {
      predecessors[i] = former;
    }
  }
}

}  // namespace deltaq::pipeline
