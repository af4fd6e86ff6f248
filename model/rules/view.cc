#include "model/rules/view.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/internals.h"
#include "model/rules/image_conversion.h"
#include "model/rules/images.h"
#include "model/rules/keyed_hash.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

ImageForm NativeForm(const Process& process) {
  switch (process.images) {
    case Process::Images::kAfter:
      return ImageForm::kAfter;
    case Process::Images::kAdditive:
      return ImageForm::kAdditive;
    default:
      return ImageForm::kFull;
  }
}

absl::Status Impossible(const SubscribedSource& subscribed,
                        std::string_view problem) {
  return Error(Reason::kImpossibleSubscription,
               fmt::format("{}: {}", subscribed.source, problem));
}

absl::Status CheckForm(const SubscribedSource& subscribed,
                       const Process& process, bool has_state) {
  const ImageForm native = NativeForm(process);
  if (has_state || native == ImageForm::kFull ||
      subscribed.images == ImageForm::kNative || subscribed.images == native) {
    return absl::OkStatus();
  }
  return Impossible(
      subscribed,
      native == ImageForm::kAfter
          ? fmt::format("process {} has no before images, so full and additive "
                        "images need state; subscribe to after images, or "
                        "set keep_state = true and push a setup",
                        process.name)
          : fmt::format("process {} has only differences, so full and after "
                        "images need state; subscribe to additive images, "
                        "or create the DataSource with keep_state = true",
                        process.name));
}

absl::StatusOr<size_t> FindVisible(const SubscribedSource& subscribed,
                                   const Schema& schema,
                                   const std::string& name) {
  const std::optional<size_t> index = schema.Find(name);
  if (!index) {
    return Impossible(subscribed,
                      fmt::format("there is no field {}", Quoted(name)));
  }
  if (schema[*index].hidden) {
    return Impossible(subscribed,
                      fmt::format("field {} is hidden, and a hidden field can "
                                  "be neither delivered nor selected on",
                                  schema[*index].name));
  }
  return *index;
}

absl::Status CheckSelectable(const SubscribedSource& subscribed,
                             const Schema& schema,
                             std::span<const Range> ranges, bool keys_only) {
  for (const Range& range : ranges) {
    DQ_ASSIGN(const size_t index, FindVisible(subscribed, schema, range.field));
    const Field& field = schema[index];
    if (IsHashed(subscribed, field.name)) {
      return Impossible(
          subscribed,
          fmt::format("field {} is hashed, and a selection on it would give "
                      "its values away; select on another field",
                      field.name));
    }
    if (!field.key && !field.selection) {
      return Impossible(
          subscribed,
          fmt::format("field {} cannot be selected on; that takes a key, or a "
                      "characteristic with selection = true",
                      field.name));
    }
    if (!field.key && keys_only) {
      return Impossible(
          subscribed,
          fmt::format("without before images, a row whose {} leaves the "
                      "selection would stay in the target; select on key "
                      "fields, or set keep_state = true",
                      field.name));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckHashable(const SubscribedSource& subscribed,
                           const Schema& schema) {
  constexpr size_t kMinKeyBytes = 16;
  constexpr size_t kMaxKeyBytes = 1024;
  const size_t key_bytes = subscribed.hash_key.size();
  if (subscribed.hashed_fields.empty()) {
    return key_bytes == 0
               ? absl::OkStatus()
               : Impossible(subscribed,
                            "there is a hash key, but no field to hash");
  }
  if (key_bytes < kMinKeyBytes || key_bytes > kMaxKeyBytes) {
    return Impossible(
        subscribed,
        fmt::format("hashed fields need a key of {} to {} bytes, not {}; "
                    "`openssl rand -hex 32` makes one",
                    kMinKeyBytes, kMaxKeyBytes, key_bytes));
  }
  for (const size_t index : schema.key_figures()) {
    if (IsHashed(subscribed, schema[index].name)) {
      return Impossible(
          subscribed,
          fmt::format("field {} is a key figure, and hashes cannot be added "
                      "up; leave it out of the delivered fields instead",
                      schema[index].name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsHashed(const SubscribedSource& subscribed, std::string_view field) {
  return std::ranges::any_of(
      subscribed.hashed_fields, [&](const std::string& name) {
        return absl::EqualsIgnoreCase(name, {field.data(), field.size()});
      });
}

ImageForm DeliveredImages(const SubscribedSource& subscribed,
                          const Process& process) {
  return subscribed.images == ImageForm::kNative ? NativeForm(process)
                                                 : subscribed.images;
}

std::vector<size_t> DeliveredFields(const SubscribedSource& subscribed,
                                    const Schema& schema) {
  std::vector<size_t> fields;
  std::vector<bool> taken(schema.size());
  const auto take = [&](std::optional<size_t> index) {
    if (index && !schema[*index].hidden && !taken[*index]) {
      taken[*index] = true;
      fields.push_back(*index);
    }
  };
  for (size_t i = 0; subscribed.fields.empty() && i < schema.size(); ++i) {
    take(i);
  }
  for (const std::string& name : subscribed.fields) {
    take(schema.Find(name));
  }
  for (const auto listed = fields; const size_t field : listed) {
    if (const std::string& unit = schema[field].unit; !unit.empty()) {
      take(schema.Find(unit));
    }
  }
  return fields;
}

absl::Status CheckSubscribed(const SubscribedSource& subscribed,
                             const Schema& schema, const Process& process,
                             bool has_state) {
  DQ_TRY(CheckForm(subscribed, process, has_state));
  DQ_TRY(CheckHashable(subscribed, schema));
  std::vector<bool> listed(schema.size());
  for (const std::string& name : subscribed.fields) {
    DQ_ASSIGN(const size_t index, FindVisible(subscribed, schema, name));
    if (listed[index]) {
      return Impossible(subscribed,
                        fmt::format("field {} is listed twice", name));
    }
    listed[index] = true;
  }
  DQ_TRY(CheckSelectable(
      subscribed, schema, subscribed.selections,
      /*keys_only=*/!has_state && process.images == Process::Images::kAfter));
  return Selection::Compile(schema, subscribed.selections).status();
}

absl::StatusOr<View> View::Make(const SubscribedSource& subscribed,
                                SchemaPtr schema, const Process& process,
                                std::span<const Range> further) {
  View view;
  DQ_TRY(CheckSelectable(subscribed, *schema, further, /*keys_only=*/false));
  DQ_ASSIGN(view.selection_,
            Selection::Compile(*schema, subscribed.selections));
  DQ_ASSIGN(Selection narrower, Selection::Compile(*schema, further));
  view.selection_.Narrow(std::move(narrower));

  view.native_ = NativeForm(process);
  view.images_ = DeliveredImages(subscribed, process);
  view.origins_ = DeliveredFields(subscribed, *schema);
  const size_t keys = schema->keys().size();
  if (view.origins_.size() == schema->size() &&
      std::ranges::is_sorted(view.origins_) &&
      std::ranges::none_of(schema->fields(), &Field::inversion)) {
    view.verbatim_ = view.selection_.passes_all();
    view.schema_ = std::move(schema);
  } else {
    std::vector<Field> fields;
    for (const size_t origin : view.origins_) {
      // Consumers get the signs already set.
      fields.emplace_back((*schema)[origin]).inversion = false;
    }
    view.schema_ = std::make_shared<const Schema>(std::move(fields));
  }
  view.whole_key_ = keys > 0 && view.schema_->keys().size() == keys;
  view.HashFields(subscribed);
  return view;
}

void View::HashFields(const SubscribedSource& subscribed) {
  for (size_t index = 0; index < schema_->size(); ++index) {
    if (IsHashed(subscribed, (*schema_)[index].name)) {
      hashed_.push_back(index);
    }
  }
  if (hashed_.empty()) {
    return;
  }
  std::vector<Field> fields = schema_->fields();
  for (const size_t index : hashed_) {
    fields[index].type = {.kind = FieldType::Kind::kText,
                          .length = kKeyedHashDigits};
    fields[index].native_type.clear();
    fields[index].selection = false;
  }
  clear_schema_ =
      std::exchange(schema_, std::make_shared<const Schema>(std::move(fields)));
  hash_key_ = subscribed.hash_key;
  verbatim_ = false;
}

void View::Withhold(size_t field) {
  withheld_.push_back(field);
  verbatim_ = false;
}

void View::Convert(RecordBatch queued, bool completed, RecordBatch& out) const {
  ApplyFactors(queued);
  const ImageConversion conversion{queued,     completed, native_,  images_,
                                   selection_, origins_,  withheld_};
  if (hashed_.empty()) {
    ConvertImages(conversion, out);
    return;
  }
  RecordBatch clear(clear_schema_);
  ConvertImages(conversion, clear);
  AppendHashed(clear, out);
}

void View::AppendHashed(const RecordBatch& clear, RecordBatch& out) const {
  for (size_t record = 0; record < clear.size(); ++record) {
    Internals::modes(out).push_back(clear.mode(record));
  }
  for (size_t index = 0; index < schema_->size(); ++index) {
    Column& column = Internals::columns(out)[index];
    if (std::ranges::binary_search(hashed_, index)) {
      AppendKeyedHashes(hash_key_, clear.schema()[index].type,
                        clear.column(index), column);
    } else if (!clear.empty()) {
      Internals::Append(column, clear.column(index), 0, clear.size());
    }
  }
}

bool View::PassesThrough(bool completed, bool has_deletes) const {
  return verbatim_ && !has_deletes &&
         images_ == (completed ? ImageForm::kFull : native_);
}

}  // namespace deltaq
