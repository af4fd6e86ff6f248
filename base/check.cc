#include "base/check.h"

#include <cstdio>
#include <cstdlib>

#include "fmt/format.h"

namespace deltaq {

void FailCheck(const char* file, int line, const char* condition,
               std::string_view invariant) {
  fmt::print(stderr, "{}:{}: a bug in deltaq broke the invariant \"{}\" ({})\n",
             file, line, invariant, condition);
  std::abort();
}

}  // namespace deltaq
