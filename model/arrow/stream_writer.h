#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "deltaq/batch.h"

namespace deltaq::arrow {

// Writes records as an Arrow IPC stream: RECORDMODE, and then the fields, with
// the types of docs/arrow.md. A stream is its schema, any number of batches,
// and its end.
class StreamWriter {
 public:
  // The fields named in `as_text` are written in their canonical spelling.
  // Names that the schema lacks are ignored. `source` is for errors.
  StreamWriter(std::string source, SchemaPtr schema,
               std::span<const std::string> as_text = {});

  void AppendSchema(std::string& out) const;
  // Fails at a value that its Arrow type cannot hold, and appends nothing then.
  absl::Status AppendBatch(const RecordBatch& records, std::string& out) const;
  static void AppendEnd(std::string& out);

 private:
  absl::Status CheckValues(const RecordBatch& records) const;

  std::string source_;
  SchemaPtr schema_;
  std::vector<bool> as_text_;
};

}  // namespace deltaq::arrow
