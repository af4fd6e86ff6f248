#include "client/odata/record_decoder.h"

#include <algorithm>
#include <array>

#include "base/try.h"
#include "client/odata/metadata.h"
#include "client/odata/values.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "model/types/arithmetic.h"

namespace deltaq::odata {
namespace {

constexpr size_t kIgnored = std::string::npos;
constexpr size_t kMostUnpairedKeys = 1'000'000;

// In the order of Image.
constexpr auto kImageNames = std::to_array<std::string_view>(
    {"a new row", "an after image", "a before image", "a deletion",
     "an additive image"});

constexpr std::string_view kUseAfterImages =
    "Use the process AIMD with keep_state = true";

bool IsAbsent(const text::TextCell& cell) {
  return cell.kind == text::TextCell::Kind::kAbsent;
}

// Whether the value is what ABAP has in a field that nobody has filled.
bool IsInitial(const FieldType& type, const Value& value) {
  if (const auto* bytes = std::get_if<std::string_view>(&value)) {
    const char filler = type.kind == FieldType::Kind::kNumc ? '0' : ' ';
    return bytes->find_first_not_of(filler) == std::string_view::npos;
  }
  return IsNull(value) || value == Value(Int128{0}) || value == Value(0.0);
}

}  // namespace

RecordDecoder::RecordDecoder(Options options, RecordVisitor visit)
    : options_(std::move(options)),
      visit_(std::move(visit)),
      columns_(*options_.schema),
      buffers_(options_.schema->size()),
      values_(options_.schema->size()) {}

absl::Status RecordDecoder::Add(Entity entity) {
  ++entities_;
  DQ_TRY(SortMembers(entity));
  DQ_ASSIGN(const Image image, ReadImage());
  const Process* process = options_.process;
  const bool is_row = image == Image::kNew || image == Image::kAfter;
  if (process == nullptr) {
    if (!is_row) {
      return Refuse(fmt::format(
          "it is {}, but a snapshot needs the source's rows. This service "
          "sends its history, which only a DataSource without state can take",
          kImageNames[static_cast<size_t>(image)]));
    }
    DQ_TRY(ReadValues(/*only_key=*/false));
    return visit_(RecordMode::kAfter, values_);
  }
  const bool overwrites = process->images == Process::Images::kAfter;
  DQ_TRY(ReadValues(/*only_key=*/overwrites && !is_row));
  DQ_ASSIGN(const bool follows_before_image, Pair(image));
  if (process->images == Process::Images::kInsert) {
    return image == Image::kNew ? visit_(RecordMode::kNew, values_)
                                : CannotTake(image, kUseAfterImages);
  }
  if (image == Image::kDifference) {
    return process->Accepts(RecordMode::kAdditive)
               ? visit_(RecordMode::kAdditive, values_)
               : CannotTake(image, "Use the process ADD");
  }
  if (!overwrites) {
    return AddSigned(image, follows_before_image);
  }
  if (image == Image::kDeletion) {
    return process->Accepts(RecordMode::kDelete)
               ? visit_(RecordMode::kDelete, values_)
               : CannotTake(image, kUseAfterImages);
  }
  return is_row ? visit_(RecordMode::kAfter, values_) : absl::OkStatus();
}

absl::Status RecordDecoder::Finish() const {
  if (unpaired_keys_.empty()) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kMismatch,
      fmt::format("{} has sent a before image for {}, and no after image. If "
                  "that key can change, name one that cannot",
                  options_.set, *unpaired_keys_.begin()));
}

absl::Status RecordDecoder::SortMembers(Entity entity) {
  const size_t fields = values_.size();
  cells_.assign(fields + 2, {});
  places_.resize(std::max(places_.size(), entity.size()), {"", kIgnored});
  for (size_t i = 0; i < entity.size(); ++i) {
    const auto& [name, cell] = entity[i];
    auto& [known_name, place] = places_[i];
    if (name != known_name) {
      known_name = name;
      place = columns_.Find(name);
      place = place < fields ? place : kIgnored;
    }
    if (name == kChangeMode || name == kEntityCounter) {
      cells_[name == kChangeMode ? fields : fields + 1] = cell;
    }
    if (place != kIgnored && !IsAbsent(std::exchange(cells_[place], cell))) {
      return Refuse(fmt::format("two of its properties match the field {}",
                                (*options_.schema)[place].name));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<RecordDecoder::Image> RecordDecoder::ReadImage() const {
  const text::TextCell& counter_cell = cells_.back();
  const std::string_view mode = text::Trim(cells_[values_.size()].text);
  if (mode == "D") {
    return Image::kDeletion;
  }
  if (mode.empty() && !options_.is_delta) {
    return Image::kNew;
  }
  std::string unused;
  const Value counter =
      ReadValue({FieldType::Kind::kInt}, counter_cell, unused).value_or(Null{});
  const bool counts_one = IsAbsent(counter_cell) || counter == Value(Int128{1});
  if (mode == "C" && (counts_one || counter == Value(Int128{0}))) {
    return Image::kNew;
  }
  if (mode == "U" && counts_one) {
    return Image::kAfter;
  }
  if (mode == "U" && counter == Value(Int128{-1})) {
    return Image::kBefore;
  }
  if (mode == "U" && counter == Value(Int128{0})) {
    return Image::kDifference;
  }
  return Refuse(fmt::format("{} {} with {} {} is no known image", kChangeMode,
                            text::Excerpt(mode), kEntityCounter,
                            text::Excerpt(counter_cell.text)));
}

absl::Status RecordDecoder::ReadValues(bool only_key) {
  for (size_t i = 0; i < values_.size(); ++i) {
    const Field& field = (*options_.schema)[i];
    if (only_key && !field.key) {
      values_[i] = Null{};
      continue;
    }
    if (IsAbsent(cells_[i])) {
      return Refuse(fmt::format(
          "it has no property {}. If that was renamed or dropped, change the "
          "definition to match",
          field.name));
    }
    const auto value = ReadValue(field.type, cells_[i], buffers_[i]);
    if (!value.ok()) {
      return Refuse(
          fmt::format("{}: {}", field.name, MessageOf(value.status())));
    }
    values_[i] = *value;
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> RecordDecoder::Pair(Image image) {
  if (image != Image::kBefore && unpaired_keys_.empty()) {
    return false;
  }
  std::string key;
  for (const size_t index : options_.schema->keys()) {
    const Field& field = (*options_.schema)[index];
    key += fmt::format("{}{}={}", key.empty() ? "" : ", ", field.name,
                       FormatValue(field.type, values_[index]));
  }
  if (image != Image::kBefore) {
    return unpaired_keys_.erase(key) > 0;
  }
  unpaired_keys_.insert(std::move(key));
  if (unpaired_keys_.size() > kMostUnpairedKeys) {
    return Finish();
  }
  return false;
}

// These processes add figures up, so they need the old values of every change.
absl::Status RecordDecoder::AddSigned(Image image, bool follows_before_image) {
  const bool is_additive = options_.process->Accepts(RecordMode::kAdditive);
  const bool lacks_old_values =
      (image == Image::kAfter && !follows_before_image) ||
      (image == Image::kDeletion && HasOnlyKey());
  if (lacks_old_values && (is_additive || !options_.keeps_state)) {
    return CannotTake(image, fmt::format("The service has not sent the row's "
                                         "former values. {}",
                                         kUseAfterImages));
  }
  if (is_additive) {
    return visit_(RecordMode::kAdditive, values_);
  }
  if (image == Image::kNew || image == Image::kAfter) {
    return visit_(image == Image::kNew ? RecordMode::kNew : RecordMode::kAfter,
                  values_);
  }
  // The service has negated all key figures, and the server will negate these.
  for (const size_t field : options_.schema->key_figures()) {
    if ((*options_.schema)[field].inversion) {
      values_[field] = Negate(values_[field]);
    }
  }
  return visit_(
      image == Image::kBefore ? RecordMode::kBefore : RecordMode::kReverse,
      values_);
}

bool RecordDecoder::HasOnlyKey() const {
  const Schema& schema = *options_.schema;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!schema[i].key && !IsInitial(schema[i].type, values_[i])) {
      return false;
    }
  }
  return schema.keys().size() < schema.size();
}

absl::Status RecordDecoder::Refuse(std::string_view problem) const {
  return Error(Reason::kInvalidRecord,
               fmt::format("{}, row {}: {}", options_.set, entities_, problem));
}

absl::Status RecordDecoder::CannotTake(Image image,
                                       std::string_view advice) const {
  return Refuse(fmt::format("it is {}, which the process {} cannot take. {}",
                            kImageNames[static_cast<size_t>(image)],
                            options_.process->name, advice));
}

}  // namespace deltaq::odata
