#include "client/cli/sifted_file.h"

#include <utility>
#include <vector>

#include "base/try.h"
#include "client/cli/command.h"
#include "client/cli/terminal.h"
#include "files/reject_format.h"
#include "fmt/format.h"

namespace deltaq::cli {

SiftedFile::SiftedFile(std::string source, files::RecordReader& reader,
                       files::RowRules rules, std::string reject_path)
    : source_(std::move(source)),
      reader_(reader),
      rules_(rules),
      reject_file_(std::move(reject_path)) {}

absl::Status SiftedFile::Open() {
  if (!reader_.has_rows()) {
    return UsageError(fmt::format(
        "--reject takes CSV, JSON and workbooks, but {} is Arrow data",
        reader_.name()));
  }
  if (rules_.process == nullptr) {
    return Error(Reason::kUnsupported,
                 fmt::format("this program does not know the process of {}; "
                             "upgrade it, or push without --reject",
                             source_));
  }
  for (const auto title :
       {files::kRejectLineTitle, files::kRejectReasonTitle}) {
    if (reader_.schema()->Find(title)) {
      return UsageError(
          fmt::format("--reject needs the column {}, which is a field of {}",
                      title, source_));
    }
  }
  DQ_TRY(reject_file_.Open());
  DQ_ASSIGN(rejections_, files::FindRejections(reader_, rules_, refused_));
  return absl::OkStatus();
}

absl::Status SiftedFile::Send(LuwWriter& writer, KeptKeysBudget& budget) {
  constexpr size_t kBufferBytes = 1 << 20;
  const SchemaPtr& schema = reader_.schema();
  Buffers buffers{RecordBatch(schema), RecordBatch(schema),
                  rejections_.empty() ? "" : files::RejectHeader(*schema)};
  Progress progress("pushing " + source_, reader_.total_bytes());
  reject_file_.Begin();
  reader_.Rewind();
  for (files::FileRow row;;) {
    DQ_ASSIGN(const bool more, reader_.NextRow(row));
    if (!more) {
      break;
    }
    const auto rejection = rejections_.find(reader_.records());
    if (rejection != rejections_.end()) {
      files::AppendRejectedRow(*schema, row, rejection->second,
                               buffers.rejected);
      KeepKey(row, budget, buffers.kept_keys);
    } else if (row.problems.empty() && row.mode) {
      buffers.good.Add(*row.mode, row.values);
    } else {
      return Error(Reason::kInvalidRecord,
                   fmt::format("{}, line {}: the row changed while it was read",
                               reader_.name(), row.line));
    }
    if (buffers.good.bytes() + buffers.kept_keys.bytes() +
            buffers.rejected.size() >=
        kBufferBytes) {
      DQ_TRY(Flush(buffers, writer));
      progress.Update(reader_.bytes_read(), reader_.records());
    }
  }
  DQ_TRY(Flush(buffers, writer));
  if (!why_all_are_kept_.empty()) {
    DQ_TRY(writer.KeepAllRows(source_));
  }
  return reject_file_.Publish();
}

void SiftedFile::KeepKey(const files::FileRow& row, KeptKeysBudget& budget,
                         RecordBatch& keys) {
  if (!rules_.whole_content || !why_all_are_kept_.empty()) {
    return;
  }
  const Schema& schema = keys.schema();
  if (!files::HasReadableKey(schema, row)) {
    why_all_are_kept_ = fmt::format("the key in line {} of {} is not certain",
                                    row.line, reader_.name());
    return;
  }
  std::vector<Value> values(schema.size());
  for (const size_t field : schema.keys()) {
    values[field] = row.values[field];
    const auto* text = std::get_if<std::string_view>(&values[field]);
    budget.bytes -= text == nullptr ? 16 : std::ssize(*text) + 1;
  }
  if (--budget.rows < 0 || budget.bytes < 0) {
    why_all_are_kept_ = "the rejected rows are too many to name their keys";
    return;
  }
  keys.Add(RecordMode::kAfter, values);
}

absl::Status SiftedFile::Flush(Buffers& buffers, LuwWriter& writer) {
  DQ_TRY(reject_file_.Write(buffers.rejected));
  DQ_TRY(writer.Add(source_, buffers.good));
  if (!buffers.kept_keys.empty()) {
    DQ_TRY(writer.KeepRows(source_, buffers.kept_keys));
  }
  buffers.rejected.clear();
  buffers.good.Clear();
  buffers.kept_keys.Clear();
  return absl::OkStatus();
}

uint64_t SiftedFile::RowOfRecord(uint64_t record) const {
  uint64_t row = record;
  for (const auto& [rejected, reason] : rejections_) {
    row += rejected <= row ? 1 : 0;
  }
  return row;
}

absl::Status SiftedFile::Reject(const absl::Status& refusal) {
  const RecordPlace place = PlaceOf(refusal).value_or(RecordPlace());
  refused_[RowOfRecord(place.record)] =
      place.field.empty()
          ? std::string(ProblemOf(refusal))
          : fmt::format("field {}: {}", place.field, ProblemOf(refusal));
  DQ_ASSIGN(rejections_, files::FindRejections(reader_, rules_, refused_));
  return absl::OkStatus();
}

absl::Status SiftedFile::Locate(const absl::Status& refusal) const {
  std::optional<RecordPlace> place = PlaceOf(refusal);
  if (!place) {
    return refusal;
  }
  place->record = RowOfRecord(place->record);
  return reader_.Locate(
      RecordError(ReasonOf(refusal), *place, ProblemOf(refusal)));
}

void SiftedFile::WarnOfRejections() const {
  if (!rejections_.empty()) {
    Warn(fmt::format("{} of {} rejected; see {}",
                     Count(rejections_.size(), "row"), reader_.name(),
                     reject_file_.path()));
  }
  if (!why_all_are_kept_.empty()) {
    Warn(fmt::format("the snapshot has deleted no row of {}, since {}", source_,
                     why_all_are_kept_));
  }
}

}  // namespace deltaq::cli
