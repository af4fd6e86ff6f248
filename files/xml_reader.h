#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "files/zip_reader.h"

namespace deltaq::files {

// The start or the end of an element. Names come without namespace prefixes.
struct XmlTag {
  // Returns the attribute's value, or nothing if it is absent.
  std::string_view operator[](std::string_view attribute) const;

  bool Opens(std::string_view element) const {
    return attributes != nullptr && name == element;
  }
  bool Closes(std::string_view element) const {
    return attributes == nullptr && name == element;
  }

  std::string_view name;
  // At a start: names and values in turn, up to a null pointer.
  const char** attributes = nullptr;
  // At an end: the text since the tag before.
  std::string_view text;
};

// Gives `take` each tag of the archive's current file, in constant memory. It
// ends early if `take` fails or sets `*stop`. A document type is refused, so no
// entity is ever defined or expanded.
absl::Status ReadXml(ZipReader& zip,
                     absl::FunctionRef<absl::Status(const XmlTag&)> take,
                     const bool* stop = nullptr);

}  // namespace deltaq::files
