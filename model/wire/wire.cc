#include "model/wire/wire.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// Every enum runs from 1 to `last` on both sides, and unspecified means 1.
template <typename Enum>
absl::StatusOr<Enum> EnumFromWire(std::string_view what, int number,
                                  Enum last) {
  if (number < 0 || number > static_cast<int>(last)) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is not a known {}", number, what));
  }
  return static_cast<Enum>(std::max(number, 1));
}

}  // namespace

v1::Field ToWire(const Field& field) {
  v1::Field wire;
  wire.set_name(field.name);
  wire.set_type(field.type.ToString());
  wire.set_key(field.key);
  wire.set_key_figure(field.key_figure);
  wire.set_selection(field.selection);
  wire.set_hidden(field.hidden);
  wire.set_inversion(field.inversion);
  wire.set_unit(field.unit);
  wire.mutable_aliases()->Add(field.aliases.begin(), field.aliases.end());
  wire.set_description(field.description);
  wire.set_renamed_from(field.renamed_from);
  wire.set_native_type(field.native_type);
  return wire;
}

absl::StatusOr<std::vector<Field>> FromWire(
    const google::protobuf::RepeatedPtrField<v1::Field>& fields) {
  std::vector<Field> result;
  for (const v1::Field& wire : fields) {
    const absl::StatusOr<FieldType> type = FieldType::Parse(wire.type());
    if (!type.ok()) {
      return Error(Reason::kInvalidDefinition,
                   fmt::format("field {}: {}", Quoted(wire.name()),
                               MessageOf(type.status())));
    }
    result.push_back({.name = wire.name(),
                      .type = *type,
                      .key = wire.key(),
                      .key_figure = wire.key_figure(),
                      .selection = wire.selection(),
                      .hidden = wire.hidden(),
                      .inversion = wire.inversion(),
                      .unit = wire.unit(),
                      .aliases = {wire.aliases().begin(), wire.aliases().end()},
                      .description = wire.description(),
                      .renamed_from = wire.renamed_from(),
                      .native_type = wire.native_type()});
  }
  return result;
}

v1::DataSource ToWire(const DataSource& source) {
  v1::DataSource wire;
  wire.set_name(source.name);
  wire.set_description(source.description);
  wire.set_kind(static_cast<v1::SourceKind>(source.kind));
  wire.set_process(source.process);
  for (const Field& field : source.fields) {
    *wire.add_fields() = ToWire(field);
  }
  wire.set_keep_state(source.keep_state);
  wire.set_awaits_setup(source.awaits_setup);
  wire.set_update_mode(static_cast<v1::UpdateMode>(source.update_mode));
  if (source.collect_every != absl::ZeroDuration()) {
    *wire.mutable_collect_every() = ToWire(source.collect_every);
  }
  wire.set_on_repeated_key(
      static_cast<v1::OnRepeatedKey>(source.on_repeated_key));
  wire.set_on_mismatch(static_cast<v1::OnMismatch>(source.on_mismatch));
  *wire.mutable_retention() = ToWire(source.retention);
  wire.set_max_delete_percent(source.max_delete_percent);
  wire.mutable_file()->insert(source.file.begin(), source.file.end());
  return wire;
}

absl::StatusOr<DataSource> FromWire(const v1::DataSource& source) {
  DataSource result;
  result.name = source.name();
  result.description = source.description();
  DQ_ASSIGN(result.kind,
            EnumFromWire("kind", source.kind(), SourceKind::kTexts));
  result.process = source.process();
  DQ_ASSIGN(result.fields, FromWire(source.fields()));
  result.keep_state = source.keep_state();
  result.awaits_setup = source.awaits_setup();
  DQ_ASSIGN(
      result.update_mode,
      EnumFromWire("update mode", source.update_mode(), UpdateMode::kQueued));
  result.collect_every = FromWire(source.collect_every());
  DQ_ASSIGN(
      result.on_mismatch,
      EnumFromWire("on_mismatch", source.on_mismatch(), OnMismatch::kCorrect));
  DQ_ASSIGN(result.on_repeated_key,
            EnumFromWire("on_repeated_key", source.on_repeated_key(),
                         OnRepeatedKey::kRefuse));
  if (source.has_retention()) {
    result.retention = FromWire(source.retention());
  }
  if (source.has_max_delete_percent()) {
    result.max_delete_percent = source.max_delete_percent();
  }
  for (const auto& setting : source.file()) {
    result.file.emplace(setting.first, setting.second);
  }
  return result;
}

v1::Range ToWire(const Range& range) {
  v1::Range wire;
  wire.set_field(range.field);
  wire.set_sign(static_cast<v1::Range::Sign>(range.sign));
  wire.set_option(static_cast<v1::Range::Option>(range.option));
  wire.set_low(range.low);
  wire.set_high(range.high);
  return wire;
}

absl::StatusOr<std::vector<Range>> FromWire(
    const google::protobuf::RepeatedPtrField<v1::Range>& ranges) {
  std::vector<Range> result;
  for (const v1::Range& wire : ranges) {
    Range range{.field = wire.field(), .low = wire.low(), .high = wire.high()};
    DQ_ASSIGN(range.sign,
              EnumFromWire("sign", wire.sign(), Range::Sign::kExclude));
    DQ_ASSIGN(range.option,
              EnumFromWire("option", wire.option(), Range::Option::kNp));
    result.push_back(std::move(range));
  }
  return result;
}

v1::Subscription ToWire(const Subscription& subscription) {
  v1::Subscription wire;
  wire.set_name(subscription.name);
  for (const SubscribedSource& subscribed : subscription.sources) {
    v1::SubscribedSource& source = *wire.add_sources();
    source.set_source(subscribed.source);
    source.set_images(static_cast<v1::ImageForm>(subscribed.images));
    source.mutable_fields()->Add(subscribed.fields.begin(),
                                 subscribed.fields.end());
    source.mutable_hashed_fields()->Add(subscribed.hashed_fields.begin(),
                                        subscribed.hashed_fields.end());
    for (const Range& range : subscribed.selections) {
      *source.add_selections() = ToWire(range);
    }
  }
  return wire;
}

absl::StatusOr<Subscription> FromWire(const v1::Subscription& subscription) {
  Subscription result{subscription.name()};
  for (const v1::SubscribedSource& wire : subscription.sources()) {
    SubscribedSource& source = result.sources.emplace_back();
    source.source = wire.source();
    DQ_ASSIGN(source.images,
              EnumFromWire("image form", wire.images(), ImageForm::kAdditive));
    source.fields.assign(wire.fields().begin(), wire.fields().end());
    source.hashed_fields.assign(wire.hashed_fields().begin(),
                                wire.hashed_fields().end());
    source.hash_key = wire.hash_key();
    DQ_ASSIGN(source.selections, FromWire(wire.selections()));
  }
  return result;
}

google::protobuf::Timestamp ToWire(absl::Time time) {
  // What a Timestamp can hold: the years 1 to 9999.
  time = std::clamp(time, absl::UniversalEpoch(),
                    absl::FromUnixSeconds(253'402'300'799));
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Timestamp wire;
  wire.set_seconds(parts.tv_sec);
  wire.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return wire;
}

absl::Time FromWire(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) +
         absl::Nanoseconds(time.nanos());
}

google::protobuf::Duration ToWire(absl::Duration duration) {
  // What a Duration can hold: 10,000 years.
  constexpr absl::Duration kLongest = absl::Seconds(315'576'000'000);
  absl::Duration rest;
  google::protobuf::Duration wire;
  wire.set_seconds(absl::IDivDuration(std::clamp(duration, -kLongest, kLongest),
                                      absl::Seconds(1), &rest));
  wire.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(rest)));
  return wire;
}

absl::Duration FromWire(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) +
         absl::Nanoseconds(duration.nanos());
}

}  // namespace deltaq
