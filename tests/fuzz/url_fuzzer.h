#pragma once

#include <string_view>

namespace deltaq {

// Takes a path or a query of the gateway, with OData's filters and links.
void FuzzUrls(std::string_view input);

}  // namespace deltaq
