#include "client/cli/pull_output.h"

#include <utility>

#include "base/try.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/rules/stamps.h"

namespace deltaq::cli {
namespace {

// What a consumer must do before it applies the records of a change request.
Json ChangesJson(const v1::Request& request) {
  std::vector<Json> changed;
  for (const v1::SourceView& view : request.sources()) {
    if (!view.has_change()) {
      continue;
    }
    const v1::ViewChange& change = view.change();
    const std::map<std::string, std::string> renamed(
        change.renamed_fields().begin(), change.renamed_fields().end());
    const auto describe = [](const v1::Field& field) {
      return Json::Object({{"name", field.name()}, {"type", field.type()}});
    };
    changed.push_back(Json::Object(
        {{"name", view.source()},
         {"removed_fields", Json::ArrayOf(change.removed_fields())},
         {"renamed_fields", Json::Object({renamed.begin(), renamed.end()})},
         {"cleared_fields", Json::ArrayOf(change.cleared_fields())},
         {"replaces_rows", change.replaces_rows()},
         {"fields", Json::Array(view.fields(), describe)}}));
  }
  return Json::Object(
      {{"request", request.id()},
       {"removed_sources", Json::ArrayOf(request.removed_sources())},
       {"sources", Json::Array(changed)}});
}

}  // namespace

PullOutput::PullOutput(const Invocation& call)
    : text_format_(call.Has("--spreadsheet") ? text::OutputFormat::kSpreadsheet
                   : call.Text("--format") == "jsonl"
                       ? text::OutputFormat::kJsonLines
                       : text::OutputFormat::kCsv),
      is_arrow_(call.Text("--format") == "arrow"),
      as_text_(call.Texts("--as-text")),
      folder_(call.Text("--out")),
      extension_("." + call.Text("--format", "csv")),
      accepts_changes_(call.Has("--accept-changes")),
      follows_(call.Has("--follow")),
      has_stamps_(call.Has("--stamps")) {}

absl::Status PullOutput::Begin(const SourceViews& views,
                               const std::string& subfolder) {
  arrow_writers_.clear();
  for (const v1::SourceView& view : views) {
    const std::string& source = view.source();
    DQ_ASSIGN(SchemaPtr schema, SchemaOf(view));
    schema = has_stamps_ ? WithStampFields(*schema) : schema;
    std::string header;
    if (is_arrow_) {
      arrow_writers_.try_emplace(source, source, schema, as_text_)
          .first->second.AppendSchema(header);
    } else {
      text::AppendHeader(text_format_, *schema, header);
    }
    if (!folder_.empty()) {
      const auto path = folder_ / subfolder / (FileNameOf(source) + extension_);
      PendingFile& file = files_.try_emplace(source, path).first->second;
      DQ_TRY(file.Create());
      DQ_TRY(file.Write(header));
    } else if (printed_header_ != header) {
      DQ_TRY(Close());
      DQ_TRY(Print(header));
      printed_header_ = header;
    }
  }
  return absl::OkStatus();
}

absl::Status PullOutput::DescribeChanges(const v1::Request& request,
                                         const std::string& subfolder) {
  if (!accepts_changes_) {
    return absl::OkStatus();
  }
  const std::filesystem::path path = folder_ / subfolder / "changes.json";
  if (request.changes()) {
    PendingFile& file = changes_file_.emplace(path);
    DQ_TRY(file.Create());
    return file.Write(ChangesJson(request).ToString() + "\n");
  }
  std::error_code error;
  std::filesystem::remove(path, error);
  return error ? absl::DataLossError(fmt::format(
                     "cannot remove {}: {}", path.string(), error.message()))
               : absl::OkStatus();
}

absl::Status PullOutput::Write(const std::string& source,
                               const RecordBatch& records) {
  bytes_.clear();
  if (is_arrow_) {
    DQ_TRY(arrow_writers_.at(source).AppendBatch(records, bytes_));
  } else {
    text::AppendRecords(text_format_, records, bytes_);
  }
  return folder_.empty() ? Print(bytes_) : files_.at(source).Write(bytes_);
}

absl::Status PullOutput::End() {
  if (changes_file_) {
    DQ_TRY(changes_file_->Publish());
    changes_file_.reset();
  }
  for (auto& [source, file] : files_) {
    DQ_TRY(file.Write(Footer()));
    DQ_TRY(file.Publish());
  }
  files_.clear();
  if (!follows_) {
    DQ_TRY(Close());
  }
  return folder_.empty() ? SyncStandardOutput() : absl::OkStatus();
}

absl::Status PullOutput::Close() {
  return std::exchange(printed_header_, "").empty() ? absl::OkStatus()
                                                    : Print(Footer());
}

std::string PullOutput::Footer() const {
  std::string footer;
  if (is_arrow_) {
    arrow::StreamWriter::AppendEnd(footer);
  }
  return footer;
}

}  // namespace deltaq::cli
