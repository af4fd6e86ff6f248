#pragma once

// Parses the JSON that an OData v2 service returns. Safe on any bytes.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "model/text/json_splitter.h"

namespace deltaq::odata {

// The members of one entity. They are valid only during the visitor's call.
using Entity = std::span<const text::JsonMember>;
using EntityVisitor = std::function<absl::Status(Entity)>;

// A link that the page lacks is empty.
struct PageLinks {
  std::string next;
  std::string delta;
};

// Visits the entities of {"d":{"results":[...]}}. It may fail after it has
// visited some.
absl::StatusOr<PageLinks> ParsePage(std::string body,
                                    const EntityVisitor& visit);

// Returns "CODE: text" from an error's body, on one line, or an empty string.
std::string ParseErrorText(const std::string& body);

// Returns the boolean `flag` in the result of the function `function`.
std::optional<bool> ParseFlag(const std::string& body,
                              std::string_view function, std::string_view flag);

}  // namespace deltaq::odata
