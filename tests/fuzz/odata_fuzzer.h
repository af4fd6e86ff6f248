#pragma once

#include <string_view>

namespace deltaq {

// Takes a URL, a $metadata document or a page of entities.
void FuzzOData(std::string_view input);

}  // namespace deltaq
