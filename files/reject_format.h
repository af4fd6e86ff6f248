#pragma once

// A reject file is what `pull` writes as CSV, with two more columns that say
// where each row came from and what is wrong with it. Readers ignore those two.

#include <string>
#include <string_view>

#include "files/file_row.h"

namespace deltaq::files {

inline constexpr std::string_view kRejectLineTitle = "deltaq_line";
inline constexpr std::string_view kRejectReasonTitle = "deltaq_reason";

std::string RejectHeader(const Schema& schema);

// Cells that could not be read stay as they were. A misshapen row gets the
// record mode "?", so that it is refused again until somebody has looked at it.
void AppendRejectedRow(const Schema& schema, const FileRow& row,
                       std::string_view reason, std::string& out);

}  // namespace deltaq::files
