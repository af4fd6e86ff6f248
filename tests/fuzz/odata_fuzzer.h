#pragma once

#include <string_view>

#include "deltaq/schema.h"

namespace deltaq {

// A field of each type, named after it. The first is the key.
SchemaPtr SchemaOfAllTypes();

// Takes a URL, a $metadata document or a page of entities.
void FuzzOData(std::string_view input);

}  // namespace deltaq
