#pragma once

#include <string_view>

namespace deltaq::server {

// A file of server/monitor/web, built into the program.
struct WebFile {
  std::string_view path;
  std::string_view content_type;
  std::string_view content;
};

// Takes a path such as /index.html. Null if there is no such file.
const WebFile* FindWebFile(std::string_view path);

}  // namespace deltaq::server
