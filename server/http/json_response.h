#pragma once

#include "nlohmann/json.hpp"
#include "server/http/exchange.h"

namespace deltaq::server {

using Json = nlohmann::ordered_json;

inline constexpr const char* kJsonType = "application/json; charset=utf-8";

inline std::string ToText(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false,
                   Json::error_handler_t::replace);
}

inline HttpResponse JsonResponse(const Json& json, unsigned status = 200) {
  return {status, ToText(json) + "\n", kJsonType};
}

}  // namespace deltaq::server
