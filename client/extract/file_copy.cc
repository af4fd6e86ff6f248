#include "client/extract/file_copy.h"

#include <algorithm>

#include "base/try.h"
#include "files/bad_rows.h"
#include "files/record_reader.h"
#include "fmt/format.h"
#include "model/text/column_map.h"
#include "model/types/type_ranges.h"

namespace deltaq::extract {
namespace {

// Selects the records that lie within a run's window.
class WindowFilter {
 public:
  WindowFilter(Run& run, size_t field) : run_(run), field_(field) {}

  // Calls `keep(record)` for each that is selected. `earlier` records of the
  // file came before these.
  template <typename Keep>
  absl::Status Select(const RecordBatch& batch, uint64_t earlier,
                      const Keep& keep) {
    for (size_t record = 0; record < batch.size(); ++record) {
      const absl::StatusOr<bool> selected =
          run_.Admit(Spell(batch, record), /*utc=*/false);
      if (!selected.ok()) {
        return RecordError(Reason::kInvalidRecord,
                           {run_.job().source, earlier + record + 1,
                            batch.schema()[field_].name},
                           MessageOf(selected.status()));
      }
      if (*selected) {
        keep(record);
      }
    }
    return absl::OkStatus();
  }

 private:
  std::string Spell(const RecordBatch& batch, size_t record) const {
    const FieldType& type = batch.schema()[field_].type;
    const Value value = batch.value(record, field_);
    const absl::TimeZone zone = run_.job().generic_delta->time_zone;
    if (type.kind != FieldType::Kind::kTimestamp || IsNull(value) ||
        type.local || IsExtendedValue(type, value) ||
        zone == absl::UTCTimeZone()) {
      return FormatValue(type, value);
    }
    // Local again, so that the window sees both meanings of the repeated hour.
    const auto ticks = static_cast<int64_t>(std::get<Int128>(value));
    return absl::FormatTime("%E4Y-%m-%d %H:%M:%E*S",
                            absl::UnixEpoch() + absl::Nanoseconds(100) * ticks,
                            zone);
  }

  Run& run_;
  size_t field_;
};

class FileCopy {
 public:
  FileCopy(Run& run, files::RecordReader reader, std::optional<size_t> field)
      : run_(run), reader_(std::move(reader)) {
    if (field) {
      filter_.emplace(run, *field);
    }
  }

  absl::Status AddAll() {
    // The filter numbers the file's records, and the server the selected ones.
    bool filter_failed = false;
    const absl::Status status =
        reader_.ReadAll([&](const RecordBatch& batch, const auto& place) {
          if (!filter_) {
            run_.report().read += batch.size();
            return run_.Add(batch);
          }
          RecordBatch selected(batch.schema_ptr());
          absl::Status filtered =
              filter_->Select(batch, place.records_before, [&](size_t record) {
                selected.Append(batch, record, record + 1);
              });
          filter_failed = !filtered.ok();
          return filter_failed ? filtered : run_.Add(selected);
        });
    if (!status.ok()) {
      return filter_failed ? reader_.Locate(status) : Locate(status);
    }
    std::ranges::for_each(reader_.Warnings(), run_.context().options.on_notice);
    return absl::OkStatus();
  }

  // Adds the file's line to an error about a record. The server numbers only
  // the selected records, so this reads the file again to find the line.
  absl::Status Locate(const absl::Status& error) {
    std::optional<RecordPlace> place = PlaceOf(error);
    if (!place || !filter_) {
      return reader_.Locate(error);
    }
    reader_.Rewind();
    for (uint64_t left = place->record; left > 0;) {
      const uint64_t earlier = reader_.records();
      const auto batch = reader_.Next();
      if (!batch.ok() || !*batch) {
        return error;
      }
      DQ_TRY(filter_->Select(**batch, earlier, [&](size_t record) {
        if (left > 0 && --left == 0) {
          place->record = earlier + record + 1;
        }
      }));
    }
    return reader_.Locate(
        RecordError(ReasonOf(error), *place, ProblemOf(error)));
  }

  // With a filter, a problem outside the window need not refuse the file.
  absl::Status WithFurtherProblems(const absl::Status& error) {
    if (error.ok() || filter_) {
      return error;
    }
    return files::WithFurtherProblems(
        error, reader_,
        {FindProcess(run_.source().definition.process), run_.snapshot()});
  }

 private:
  Run& run_;
  files::RecordReader reader_;
  std::optional<WindowFilter> filter_;
};

// Returns nullopt if the records are not filtered.
absl::StatusOr<std::optional<size_t>> FindDeltaField(const Run& run) {
  const std::optional<GenericDelta>& delta = run.job().generic_delta;
  if (!delta) {
    return std::nullopt;
  }
  const size_t field = text::ColumnMap(*run.source().schema).Find(delta->field);
  if (field < run.source().schema->size()) {
    return field;
  }
  // A command applies the window itself, and a pointer that is a time moves
  // without any row's value.
  if (run.job().origin == Job::Origin::kCommand &&
      delta->type != GenericDelta::Type::kNumber) {
    return std::nullopt;
  }
  return Error(
      Reason::kInvalidArgument,
      fmt::format("the delta field {} must be a field of {}; it may be "
                  "a hidden one",
                  delta->field, run.job().source));
}

}  // namespace

absl::Status CopyFile(Run& run, files::InputFile file,
                      const std::function<std::string()>& ledger_entry) {
  const Job& job = run.job();
  files::FileSettings overrides = job.file;
  if (job.generic_delta &&
      job.generic_delta->time_zone != absl::UTCTimeZone()) {
    overrides.emplace("time_zone", job.generic_delta->time_zone.name());
  }
  // A command that succeeds and prints nothing has no records.
  if (job.origin == Job::Origin::kCommand && file.size() == 0) {
    overrides["format"] = "jsonl";
    overrides["skip_footer"] = "0";
  }
  DQ_ASSIGN(const files::FileFormat format,
            files::ParseFileFormat(run.source().definition.file, overrides));
  DQ_ASSIGN(const std::optional<size_t> field, FindDeltaField(run));
  DQ_ASSIGN(
      files::RecordReader reader,
      files::RecordReader::Open(std::move(file), run.source().schema, format));
  FileCopy copy(run, std::move(reader), field);
  DQ_TRY(run.Begin());
  DQ_TRY(copy.WithFurtherProblems(copy.AddAll()));
  const std::string entry = ledger_entry();
  const bool snapshot_file = run.snapshot() && !entry.empty();
  return copy.WithFurtherProblems(copy.Locate(
      run.Commit(snapshot_file ? std::optional(entry) : std::nullopt, entry)));
}

}  // namespace deltaq::extract
