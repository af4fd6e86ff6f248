#pragma once

// What can be told from the text of a user's SQL expression. Its meaning is
// left to the database.

#include <optional>
#include <string>
#include <string_view>

#include "deltaq/schema.h"

namespace deltaq::load {

// Returns why the text could reach beyond parentheses around it, or "".
std::string_view WhyNotOneExpression(std::string_view sql);

// Returns the expression in parentheses, which no comment in it can hide.
std::string Enclosed(std::string_view sql);

// Whether the expression may use the field. In doubt, it does.
bool Mentions(std::string_view sql, std::string_view field);

// Returns a word by which the expression's result depends on more than the
// record, such as "random" or "select".
std::optional<std::string> FindUnsteadyWord(std::string_view sql,
                                            const Schema& schema);

// Returns a name in double quotes that is no field. SQLite takes it for text.
// An expression with a subquery gives nullopt, since it may name other tables.
std::optional<std::string> FindUnknownQuotedName(std::string_view sql,
                                                 const Schema& schema);

}  // namespace deltaq::load
