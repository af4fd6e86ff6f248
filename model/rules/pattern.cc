#include "model/rules/pattern.h"

#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

constexpr int16_t kAnyRun = -1;
constexpr int16_t kAnyCharacter = -2;
constexpr size_t kMaxPatternBytes = 255;

size_t NextCharacter(std::string_view text, size_t at) {
  do {
    ++at;
  } while (at < text.size() && utf8::IsContinuation(text[at]));
  return at;
}

}  // namespace

absl::StatusOr<Pattern> Pattern::Compile(std::string_view text) {
  if (text.size() > kMaxPatternBytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the pattern has {} bytes, over the limit of {}",
                             text.size(), kMaxPatternBytes));
  }
  if (const std::string why = WhyNotHeld({}, false, text); !why.empty()) {
    return Error(Reason::kInvalidArgument, why);
  }
  Pattern pattern;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '*' || text[i] == '+') {
      pattern.steps_.push_back(text[i] == '*' ? kAnyRun : kAnyCharacter);
      continue;
    }
    if (text[i] == '#' && ++i == text.size()) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("the pattern {} ends in the escape #; write ## "
                               "for the character",
                               Quoted(text)));
    }
    pattern.steps_.push_back(static_cast<uint8_t>(text[i]));
  }
  return pattern;
}

bool Pattern::Matches(std::string_view text) const {
  size_t step = 0;
  size_t at = 0;
  // Only the latest * ever needs to take more. Zero: there has been none.
  size_t step_after_run = 0;
  size_t run_end = 0;
  while (at < text.size()) {
    const bool more = step < steps_.size();
    if (more && steps_[step] == kAnyRun) {
      step_after_run = ++step;
      run_end = at;
    } else if (more && steps_[step] == kAnyCharacter) {
      ++step;
      at = NextCharacter(text, at);
    } else if (more && steps_[step] == static_cast<uint8_t>(text[at])) {
      ++step;
      ++at;
    } else if (step_after_run != 0) {
      step = step_after_run;
      at = run_end = NextCharacter(text, run_end);
    } else {
      return false;
    }
  }
  while (step < steps_.size() && steps_[step] == kAnyRun) {
    ++step;
  }
  return step == steps_.size();
}

}  // namespace deltaq
