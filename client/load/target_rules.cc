#include "deltaq/target_rules.h"

#include <algorithm>
#include <array>

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

constexpr std::array<std::string_view, 5> kKindNames = {
    "dso", "dso-sum", "cube", "psa", "history"};

struct ImageRule {
  char image;
  std::array<Effect, kKindNames.size()> effects;
};

constexpr std::array<ImageRule, 6> ImageRules() {
  using enum Effect;
  // clang-format off
  return {{
      //     dso      dso-sum  cube     psa      history
      {'N', {kUpsert, kAdd,    kAppend, kAppend, kUpsert}},
      {' ', {kUpsert, kAdd,    kAppend, kAppend, kUpsert}},
      {'X', {kIgnore, kAdd,    kAppend, kAppend, kIgnore}},
      {'A', {kRefuse, kAdd,    kAppend, kAppend, kRefuse}},
      {'R', {kDelete, kDelete, kAppend, kAppend, kDelete}},
      {'D', {kDelete, kDelete, kRefuse, kAppend, kDelete}},
  }};
  // clang-format on
}

// Why the images do not fit the target. Empty if they do.
std::string WhyPairingFails(const v1::SourceView& view, TargetKind kind) {
  const bool adds = kind == TargetKind::kDsoSum || kind == TargetKind::kCube;
  const std::string_view needs_state =
      view.has_state() ? "" : ", which may need keep_state on the DataSource";
  if (view.images() == v1::IMAGE_FORM_AFTER && adds) {
    return fmt::format(
        "after images would count a changed row twice. Subscribe with "
        "--images full or --images additive{}; or load as dso or psa",
        needs_state);
  }
  if (view.images() == v1::IMAGE_FORM_ADDITIVE &&
      EffectOf(RecordMode::kAdditive, kind) == Effect::kRefuse) {
    return fmt::format(
        "additive images would overwrite totals with differences. Subscribe "
        "with --images after or --images full{}; or load as dso-sum",
        needs_state);
  }
  if (HasKey(kind) && !view.whole_key()) {
    return "that needs a key, and every key field among the subscription's "
           "fields";
  }
  return "";
}

}  // namespace

std::string_view KindName(TargetKind kind) {
  return kKindNames[static_cast<size_t>(kind)];
}

std::optional<TargetKind> ParseKind(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) {
    return std::nullopt;
  }
  return static_cast<TargetKind>(found - kKindNames.begin());
}

Effect EffectOf(RecordMode image, TargetKind kind) {
  static constexpr auto kRules = ImageRules();
  const auto* rule =
      std::ranges::find(kRules, static_cast<char>(image), &ImageRule::image);
  return rule == kRules.end() ? Effect::kRefuse
                              : rule->effects[static_cast<size_t>(kind)];
}

absl::Status CheckPairing(const v1::SourceView& view, TargetKind kind) {
  const std::string problem = WhyPairingFails(view, kind);
  if (problem.empty()) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidArgument,
               fmt::format("{} cannot load as {}: {}", view.source(),
                           KindName(kind), problem));
}

}  // namespace deltaq
