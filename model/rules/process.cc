#include "deltaq/process.h"

#include <algorithm>
#include <array>

namespace deltaq {
namespace {

using Images = Process::Images;

// clang-format off
constexpr auto kProcesses = std::to_array<Process>({
    // Name  Accepts    Images                   Delta type         State
    {"ABR",  "NX RUVW", Images::kBeforeAndAfter, "push",            false},
    {"ABR1", "NX RUVW", Images::kBeforeAndAfter, "push",            false},
    {"ODS",  "NX R",    Images::kBeforeAndAfter, "pull",            false},
    {"AIM",  " ",       Images::kAfter,          "push",            false},
    {"AIE",  " ",       Images::kAfter,          "pull",            false},
    {"AIMD", " D",      Images::kAfter,          "push",            false},
    {"AIED", " D",      Images::kAfter,          "pull",            false},
    {"ADDD", "A",       Images::kAdditive,       "push",            false},
    {"ADD",  "A",       Images::kAdditive,       "pull",            false},
    {"CUBE", "A",       Images::kAdditive,       "pull",            false},
    {"NEWD", "N",       Images::kInsert,         "push",            false},
    {"NEWE", "N",       Images::kInsert,         "pull",            false},
    {"FIL0", " ",       Images::kAfter,          "file",            false},
    {"FIL1", "A",       Images::kAdditive,       "file",            false},
    {"A",    " D",      Images::kAfter,          "change pointers", true},
    {"FULL", "",        Images::kAfter,          "any",             true},
});
// clang-format on

}  // namespace

std::span<const Process> Processes() { return kProcesses; }

const Process* FindProcess(std::string_view name) {
  const auto* found = std::ranges::find(kProcesses, name, &Process::name);
  return found == kProcesses.end() ? nullptr : found;
}

}  // namespace deltaq
