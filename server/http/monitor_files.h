#pragma once

#include <string_view>

namespace deltaq::server {

// A file of server/http/monitor, built into the program.
struct MonitorFile {
  std::string_view path;
  std::string_view content_type;
  std::string_view content;
};

// Takes a path such as /index.html. Returns null if there is no such file.
const MonitorFile* FindMonitorFile(std::string_view path);

}  // namespace deltaq::server
