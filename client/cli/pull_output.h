#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cli/pending_file.h"
#include "deltaq/batch.h"
#include "deltaq/v1/requests.pb.h"
#include "model/arrow/stream_writer.h"
#include "model/text/record_writer.h"

namespace deltaq::cli {

using SourceViews = google::protobuf::RepeatedPtrField<v1::SourceView>;

// Writes requests to standard output or, with --out, to a file a DataSource.
class PullOutput {
 public:
  explicit PullOutput(const Invocation& call);

  bool has_stamps() const { return has_stamps_; }

  // Begins a request.
  absl::Status Begin(const SourceViews& views, const std::string& subfolder);
  // Writes changes.json for a change request. For any other, it removes the
  // file that an earlier one left.
  absl::Status DescribeChanges(const v1::Request& request,
                               const std::string& subfolder);
  absl::Status Write(const std::string& source, const RecordBatch& records);
  // Ends the request, and makes what was written durable.
  absl::Status End();
  // Ends standard output, which with --follow holds many requests.
  absl::Status Close();

 private:
  // What ends a file, or the records under one header.
  std::string Footer() const;

  const text::OutputFormat text_format_;
  const bool is_arrow_;
  const std::vector<std::string> as_text_;
  const std::filesystem::path folder_;
  const std::string extension_;
  const bool accepts_changes_;
  const bool follows_;
  const bool has_stamps_;
  // These two are by DataSource.
  std::map<std::string, PendingFile> files_;
  std::map<std::string, arrow::StreamWriter> arrow_writers_;
  std::optional<PendingFile> changes_file_;
  // With --follow, it is printed again only when the fields have changed.
  std::string printed_header_;
  std::string bytes_;
};

}  // namespace deltaq::cli
