#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/errors.h"

namespace deltaq::server {

inline absl::Status Damaged(std::string_view what) {
  return Error(Reason::kDamaged,
               "the store is damaged: " + std::string(what) +
                   "; restore a backup, or start deltaqd with --salvage");
}

template <typename Message>
absl::StatusOr<Message> Parse(const std::string& value) {
  Message message;
  if (!message.ParseFromString(value)) {
    return Damaged("a " + message.GetTypeName() + " cannot be read");
  }
  return message;
}

}  // namespace deltaq::server
