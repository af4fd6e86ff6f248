#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// Returns the status from the enclosing function unless it is OK.
#define DQ_TRY(expression)                                        \
  do {                                                            \
    if (absl::Status dq_status = (expression); !dq_status.ok()) { \
      return dq_status;                                           \
    }                                                             \
  } while (false)

// Assigns a StatusOr's value, or returns its error:
//   DQ_ASSIGN(const Entry entry, ReadEntry(position));
#define DQ_ASSIGN(target, ...) \
  DQ_ASSIGN_VIA(DQ_JOIN(dq_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define DQ_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);             \
  if (!result.ok()) {                      \
    return std::move(result).status();     \
  }                                        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define DQ_JOIN(a, b) DQ_JOIN_EXPANDED(a, b)
#define DQ_JOIN_EXPANDED(a, b) a##b
