#pragma once

// Finds the rows of a text file that a server would refuse, and those that
// cannot be stored without them. Each function reads the file from its start.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/process.h"
#include "files/record_reader.h"

namespace deltaq::files {

// What the rows are checked against, beside their fields' types.
struct RowRules {
  const Process* process = nullptr;
  // The file is a snapshot or a setup.
  bool whole_content = false;
};

// Why each row is rejected, by its number among the file's rows, from 1.
using Rejections = std::map<uint64_t, std::string>;

// Rejects each bad row, its partner image and the later rows of its key. The
// rows in `refused` count as bad too. A problem of the whole file is an error,
// and so are over 100,000 rejections.
// REQUIRES: reader.has_rows(), and the rules have a process.
absl::StatusOr<Rejections> FindRejections(RecordReader& reader,
                                          const RowRules& rules,
                                          const Rejections& refused);

// Whether the row's key is certain, and one that a stored row could have.
bool HasReadableKey(const Schema& schema, const FileRow& row);

// If `refusal` is about a line of this file, this attaches the file's other
// problems to it, up to twenty in all. Its message stays as it is.
absl::Status WithFurtherProblems(absl::Status refusal, RecordReader& reader,
                                 const RowRules& rules);
// Returns them as lines to print.
std::vector<std::string> FurtherProblemsOf(const absl::Status& refusal);

}  // namespace deltaq::files
