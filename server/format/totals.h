#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "server/format/stored.pb.h"

namespace deltaq::server {

// Moves the running totals of `source` past one of its LUWs, or back before it.
void Count(const stored::Luw& luw, const std::string& source,
           stored::Totals& totals);
void Uncount(const stored::Luw& luw, const std::string& source,
             stored::Totals& totals);

// Adds to `sum` what one DataSource queued between two of its running totals. A
// LUW that went to several of `together` is added for the first of them only.
// REQUIRES: `together` is sorted.
void AddBetween(const stored::Totals& start, const stored::Totals& end,
                stored::Totals& sum,
                std::span<const std::string> together = {});

}  // namespace deltaq::server
