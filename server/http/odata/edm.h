#pragma once

// How names, types and values are written in OData v2.

#include <string>
#include <string_view>

#include "deltaq/batch.h"

namespace deltaq::server::odata {

inline constexpr std::string_view kChangeMode = "ODQ_CHANGEMODE";
inline constexpr std::string_view kEntityCounter = "ODQ_ENTITYCNTR";

// Returns the name with each character that an identifier cannot have written
// as XML tools do it: _x002F_ for a slash. No two names give the same result.
std::string Escaped(std::string_view name);
std::string Unescaped(std::string_view identifier);

// Like Escaped, but the result starts with no digit, and is neither of the two
// properties above.
std::string PropertyName(std::string_view field);

// Returns a name such as "Edm.Decimal".
std::string_view EdmTypeOf(const FieldType& type);

// Appends a value as JSON. Nothing is rounded: a date or a timestamp that
// /Date(milliseconds)/ cannot hold is written in its canonical spelling.
void AppendValue(const FieldType& type, const Value& value, std::string& out);

// Appends the members kChangeMode and kEntityCounter of an image.
void AppendImage(RecordMode mode, std::string& out);

}  // namespace deltaq::server::odata
