#pragma once

// The page tokens of listings, and the cursors of reads.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::server {

// A page stops growing here, well below what a stock client takes.
inline constexpr size_t kPageBytes = size_t{1} << 20;

// There is no index, so a page that reads records ends, however empty, after
// this many steps' reading.
inline constexpr size_t kStepsPerPage = 32;

inline int PageSize(uint32_t asked) {
  return asked == 0 ? 100 : static_cast<int>(std::min(asked, 1000U));
}

inline absl::Status BadToken() {
  return Error(Reason::kInvalidArgument,
               "the page token or cursor is not one that this call handed out");
}

template <size_t N>
using Token = std::array<uint64_t, N>;

template <size_t N>
std::string FormatToken(const Token<N>& numbers) {
  return absl::StrJoin(numbers, ".");
}

// Returns `start` for an empty text.
template <size_t N>
absl::StatusOr<Token<N>> ParseToken(const std::string& text, Token<N> start) {
  if (text.empty()) {
    return start;
  }
  const std::vector<std::string> parts = absl::StrSplit(text, '.');
  for (size_t i = 0; i < N; ++i) {
    if (parts.size() != N || !absl::SimpleAtoi(parts[i], &start[i])) {
      return BadToken();
    }
  }
  return start;
}

inline absl::StatusOr<std::string> FirstName(const std::string& token) {
  std::string first;
  if (!absl::WebSafeBase64Unescape(token, &first)) {
    return BadToken();
  }
  return first;
}

// Calls `add(name, value)`, which returns a status, for one page of a map.
template <typename Map, typename Request, typename Response, typename Add>
absl::Status ListByName(const Map& all, const Request& request,
                        Response& response, Add add) {
  DQ_ASSIGN(const std::string first, FirstName(request.page_token()));
  int count = 0;
  for (auto next = all.lower_bound(first); next != all.end(); ++next, ++count) {
    // Measuring after every item would take quadratic time.
    const bool measure = count < 16 || count % 16 == 0;
    if (count == PageSize(request.page_size()) ||
        (measure && response.ByteSizeLong() >= kPageBytes)) {
      response.set_next_page_token(absl::WebSafeBase64Escape(next->first));
      break;
    }
    DQ_TRY(add(next->first, next->second));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
