#include "model/rules/luw_check.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/column_check.h"
#include "model/batch/key.h"
#include "model/batch/unchanged.h"
#include "model/codec/package.h"
#include "model/rules/images.h"

namespace deltaq {
namespace {

// What the map of held images spends on each, beyond its key and package.
constexpr size_t kHeldOverheadBytes = 128;

std::string_view SpokenMode(RecordMode mode) {
  return mode == RecordMode::kAfter ? "blank" : ModeName(mode);
}

std::string WhyNotAccepted(const Process& process, RecordMode mode) {
  if (process.modes.empty()) {
    return fmt::format("process {} takes only snapshots", process.name);
  }
  std::vector<std::string_view> accepted;
  for (const char each : process.modes) {
    accepted.push_back(SpokenMode(static_cast<RecordMode>(each)));
  }
  return fmt::format("process {} does not accept record mode {}, only {}",
                     process.name, SpokenMode(mode), fmt::join(accepted, ", "));
}

std::string WhyModeIsWrong(const LuwCheck::Options& options,
                           const Schema& schema, RecordMode mode) {
  if (options.whole_content) {
    return mode == RecordMode::kAfter || mode == RecordMode::kNew
               ? ""
               : fmt::format(
                     "a snapshot or setup holds only after images (blank or "
                     "N), not record mode {}",
                     SpokenMode(mode));
  }
  if (!options.process->Accepts(mode)) {
    return WhyNotAccepted(*options.process, mode);
  }
  if (DeliveredMode(mode) != mode &&
      std::ranges::none_of(schema.fields(), &Field::inversion)) {
    return fmt::format(
        "record mode {} needs a key figure with inversion = true",
        SpokenMode(mode));
  }
  return {};
}

std::string NotAnAfterImage(const RecordBatch& batch, size_t index,
                            uint64_t before) {
  return fmt::format(
      "record {} is a before image (X or W) of {}, so this one must be its "
      "after image, not {}",
      before, DescribeKey(batch, index), SpokenMode(batch.mode(index)));
}

bool IsAfterImage(RecordMode mode) {
  return DeliveredMode(mode) == RecordMode::kAfter;
}

}  // namespace

LuwCheck::LuwCheck(Options options) : options_(std::move(options)) {}

absl::StatusOr<bool> LuwCheck::Add(RecordBatch& batch) {
  const size_t count = batch.size();
  DQ_ASSIGN(const bool filled, CheckModes(batch));
  DQ_TRY(CheckSizes(batch));
  DQ_TRY(CheckValues(batch));
  DQ_TRY(CheckUnchangedValues(batch));
  if (count != 0) {
    ends_with_deletion_ = IsDeletion(batch.mode(count - 1));
  }
  DQ_ASSIGN(const bool moved, JoinPairs(batch));
  records_ += count;
  return filled || moved;
}

absl::Status LuwCheck::Finish() const {
  if (held_.empty()) {
    return absl::OkStatus();
  }
  uint64_t first = records_;
  for (const auto& [key, held] : held_) {
    first = std::min(first, held.record);
  }
  return RecordError(Reason::kInvalidRecord, {options_.source, first, ""},
                     "a before image (X or W) must be followed by the after "
                     "image of its key; a deletion is R");
}

absl::Status LuwCheck::Refuse(size_t index, std::string_view field,
                              std::string_view problem) const {
  return RecordError(
      Reason::kInvalidRecord,
      {options_.source, records_ + index + 1, std::string(field)}, problem);
}

absl::StatusOr<bool> LuwCheck::CheckModes(RecordBatch& batch) const {
  const std::string_view modes = options_.process->modes;
  const bool fills =
      !options_.whole_content && modes.size() == 1 && modes != " ";
  bool filled = false;
  // Bit n: the mode whose letter is ' ' + n has passed.
  uint64_t passed = 0;
  for (size_t index = 0; index < batch.size(); ++index) {
    if (fills && batch.mode(index) == RecordMode::kAfter) {
      batch.set_mode(index, static_cast<RecordMode>(modes[0]));
      filled = true;
    }
    const RecordMode mode = batch.mode(index);
    const uint64_t bit = uint64_t{1} << ((static_cast<char>(mode) - ' ') & 63);
    if ((passed & bit) == 0) {
      const std::string why = WhyModeIsWrong(options_, batch.schema(), mode);
      if (!why.empty()) {
        return Refuse(index, "", why);
      }
      passed |= bit;
    }
  }
  return filled;
}

absl::Status LuwCheck::CheckSizes(const RecordBatch& batch) const {
  const size_t limit = options_.max_record_bytes;
  if (limit == 0 || batch.bytes() <= limit) {
    return absl::OkStatus();
  }
  for (size_t index = 0; index < batch.size(); ++index) {
    if (const size_t bytes = batch.RecordBytes(index); bytes > limit) {
      return RecordError(Reason::kLimitExceeded,
                         {options_.source, records_ + index + 1, ""},
                         fmt::format("the record has {} bytes, over the limit "
                                     "of {} (max_record_bytes)",
                                     bytes, limit));
    }
  }
  return absl::OkStatus();
}

absl::Status LuwCheck::CheckValues(const RecordBatch& batch) const {
  std::optional<ValueFault> first;
  std::string_view first_field;
  for (size_t index = 0; index < batch.schema().size(); ++index) {
    const Field& field = batch.schema()[index];
    std::optional<ValueFault> fault = FindFault(field, batch.column(index));
    if (fault && (!first || fault->record < first->record)) {
      first = std::move(fault);
      first_field = field.name;
    }
  }
  return first ? Refuse(first->record, first_field, first->problem)
               : absl::OkStatus();
}

absl::Status LuwCheck::CheckUnchangedValues(const RecordBatch& batch) const {
  const std::vector<size_t> fields = FieldsWithUnchangedValues(batch);
  for (size_t index = 0; !fields.empty() && index < batch.size(); ++index) {
    for (const size_t field : fields) {
      DQ_TRY(CheckUnchangedValue(batch, index, field));
    }
  }
  return absl::OkStatus();
}

absl::Status LuwCheck::CheckUnchangedValue(const RecordBatch& batch,
                                           size_t index, size_t field) const {
  const ValueSource source = SourceOfValue(batch, index, field);
  if (source == ValueSource::kRecord) {
    return absl::OkStatus();
  }
  const std::string& name = batch.schema()[field].name;
  if (options_.whole_content) {
    return Refuse(index, name,
                  "a snapshot or setup cannot mark a value as unchanged; send "
                  "the value");
  }
  if (batch.mode(index) != RecordMode::kAfter) {
    return Refuse(index, name,
                  fmt::format("only a blank after image can mark a value as "
                              "unchanged, not record mode {}; send the value",
                              SpokenMode(batch.mode(index))));
  }
  if (!options_.keeps_state) {
    return RecordError(Reason::kNeedsState,
                       {options_.source, records_ + index + 1, name},
                       "there is no state to take an unchanged value from; "
                       "send the value, or set keep_state = true");
  }
  if (source == ValueSource::kDeletedRow &&
      !(index == 0 ? ends_with_deletion_ : IsDeletion(batch.mode(index - 1)))) {
    return Refuse(index, name,
                  "a moved row with unchanged values must directly follow the "
                  "deletion of its old key");
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> LuwCheck::JoinPairs(RecordBatch& batch) {
  const std::vector<size_t> partners = FindPartners(batch);
  if (partners.empty() && held_.empty()) {
    return false;
  }
  RecordBatch joined(batch.schema_ptr());
  std::vector<size_t> unpaired;
  std::string key;
  for (size_t index = 0; index < batch.size(); ++index) {
    const RecordMode mode = batch.mode(index);
    const size_t partner = partners.empty() ? kUnpaired : partners[index];
    if (partner < index && !IsAfterImage(mode)) {
      return Refuse(index, "",
                    NotAnAfterImage(batch, index, records_ + partner + 1));
    }
    if (partner == kUnpaired && IsBeforeImage(mode)) {
      unpaired.push_back(index);
    }
    if (held_.empty()) {
      continue;
    }
    key.clear();
    AppendKey(batch, index, key);
    if (const auto node = held_.extract(key)) {
      const Held& before = node.mapped();
      if (!IsAfterImage(mode)) {
        return Refuse(index, "", NotAnAfterImage(batch, index, before.record));
      }
      held_bytes_ -= key.size() + before.package.size() + kHeldOverheadBytes;
      DQ_TRY(DecodePackage(before.package, joined));
    }
  }
  if (joined.empty() && unpaired.empty()) {
    return false;
  }
  size_t begin = 0;
  for (const size_t index : unpaired) {
    DQ_TRY(Hold(batch, index));
    joined.Append(batch, begin, index);
    begin = index + 1;
  }
  joined.Append(batch, begin, batch.size());
  batch = std::move(joined);
  return true;
}

absl::Status LuwCheck::Hold(const RecordBatch& batch, size_t index) {
  RecordBatch image(batch.schema_ptr());
  image.Append(batch, index, index + 1);
  std::string key;
  AppendKey(batch, index, key);
  Held held{records_ + index + 1, EncodePackage(image)};
  held_bytes_ += key.size() + held.package.size() + kHeldOverheadBytes;
  if (options_.max_held_bytes != 0 && held_bytes_ > options_.max_held_bytes) {
    return RecordError(
        Reason::kLimitExceeded, {options_.source, held.record, ""},
        fmt::format("over {} bytes of before images wait for their after "
                    "images; put each after image close to its before image",
                    options_.max_held_bytes));
  }
  held_.emplace(std::move(key), std::move(held));
  return absl::OkStatus();
}

}  // namespace deltaq
