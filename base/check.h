#pragma once

#include <string_view>

// Ends the process unless `condition` holds, in release builds too. It is for
// invariants whose breach would corrupt data, and never for a user's input:
//   DQ_CHECK(position > head, "positions only rise");
#define DQ_CHECK(condition, invariant) \
  ((condition)                         \
       ? static_cast<void>(0)          \
       : ::deltaq::FailCheck(__FILE__, __LINE__, #condition, invariant))

namespace deltaq {

[[noreturn]] void FailCheck(const char* file, int line, const char* condition,
                            std::string_view invariant);

}  // namespace deltaq
