#include "files/file_place.h"

#include "absl/strings/cord.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr const char* kFilePayload = "deltaq/file";
constexpr const char* kLinePayload = "deltaq/line";
constexpr const char* kFieldPayload = "deltaq/field";

}  // namespace

absl::Status WithFilePlace(absl::Status error, const FilePlace& place) {
  error.SetPayload(kFilePayload, absl::Cord(place.file));
  error.SetPayload(kLinePayload, absl::Cord(std::to_string(place.line)));
  error.SetPayload(kFieldPayload, absl::Cord(place.field));
  return error;
}

std::optional<FilePlace> FilePlaceOf(const absl::Status& error) {
  const auto payload = [&](const char* name) {
    return std::string(error.GetPayload(name).value_or(absl::Cord()));
  };
  const auto line = text::ToInteger<uint64_t>(payload(kLinePayload));
  return line ? std::optional(FilePlace{payload(kFilePayload), *line,
                                        payload(kFieldPayload)})
              : std::nullopt;
}

}  // namespace deltaq::files
