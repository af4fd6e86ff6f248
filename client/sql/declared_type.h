#pragma once

#include <string>
#include <string_view>

#include "client/sql/connection.h"

namespace deltaq::sql {

// Describes a column whose type a database spells as `declared_type`.
ResultColumn DeclaredColumn(std::string name, std::string_view declared_type);

}  // namespace deltaq::sql
