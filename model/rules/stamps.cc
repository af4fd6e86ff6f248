#include "model/rules/stamps.h"

#include "base/check.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/internals.h"

namespace deltaq {

Int128 TicksOfStamp(int64_t commit_microseconds) {
  return Int128{commit_microseconds} * (kTicksPerSecond / 1'000'000);
}

SchemaPtr WithStampFields(const Schema& schema) {
  std::vector<Field> fields = schema.fields();
  fields.push_back({std::string(kPositionField), {Kind::kInt}});
  fields.push_back({std::string(kCommitTimeField),
                    {.kind = Kind::kTimestamp, .precision = 6}});
  return std::make_shared<const Schema>(std::move(fields));
}

absl::Status CheckRoomForStamps(std::string_view source, const Schema& schema) {
  for (const std::string_view name : {kPositionField, kCommitTimeField}) {
    if (schema.Find(name)) {
      return Error(Reason::kUnsupported,
                   fmt::format("{} has a field {}, which a stamp needs; rename "
                               "it, or leave it out of the subscription",
                               source, name));
    }
  }
  return absl::OkStatus();
}

void AppendStamped(const RecordBatch& records, Stamp stamp, RecordBatch& out) {
  const size_t fields = records.schema().size();
  DQ_CHECK(out.schema().size() == fields + kStampFields,
           "a stamp follows the record's own fields");
  auto& columns = Internals::columns(out);
  for (size_t field = 0; field < fields; ++field) {
    Internals::Append(columns[field], records.column(field), 0, records.size());
  }
  const Int128 ticks = TicksOfStamp(stamp.commit_microseconds);
  for (size_t record = 0; record < records.size(); ++record) {
    Internals::modes(out).push_back(records.mode(record));
    Internals::Add(columns[fields], Int128{stamp.position});
    Internals::Add(columns[fields + 1], ticks);
  }
}

RecordBatch WithoutStamps(const RecordBatch& records) {
  std::vector<Field> fields = records.schema().fields();
  DQ_CHECK(fields.back().name == kCommitTimeField, "the records have stamps");
  fields.resize(fields.size() - kStampFields);
  RecordBatch out(std::make_shared<const Schema>(std::move(fields)));
  for (size_t field = 0; field < out.schema().size(); ++field) {
    Internals::Append(Internals::columns(out)[field], records.column(field), 0,
                      records.size());
  }
  for (size_t record = 0; record < records.size(); ++record) {
    Internals::modes(out).push_back(records.mode(record));
  }
  return out;
}

}  // namespace deltaq
