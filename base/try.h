#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns the status from the enclosing function unless it is OK.
#define DQ_TRY(expression) DQ_TRY_VIA(DQ_UNIQUE(dq_status_), expression)

// Assigns a StatusOr's value, or returns its error:
//   DQ_ASSIGN(const Entry entry, ReadEntry(position));
#define DQ_ASSIGN(target, ...) \
  DQ_ASSIGN_VIA(DQ_UNIQUE(dq_result_), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define DQ_TRY_VIA(status, ...)                              \
  do {                                                       \
    if (absl::Status status = (__VA_ARGS__); !status.ok()) { \
      return status;                                         \
    }                                                        \
  } while (false)
#define DQ_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);             \
  if (!result.ok()) {                      \
    return std::move(result).status();     \
  }                                        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

// An argument may hold a lambda that uses these macros too.
#define DQ_UNIQUE(prefix) DQ_JOIN(prefix, __COUNTER__)
#define DQ_JOIN(a, b) DQ_JOIN_EXPANDED(a, b)
#define DQ_JOIN_EXPANDED(a, b) a##b
