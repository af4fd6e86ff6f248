#include "server/http/monitor_files.h"

namespace deltaq::server {

const MonitorFile* FindMonitorFile(std::string_view path) {
  using std::string_view_literals::operator""sv;
  static constexpr MonitorFile kFiles[] = {
#include "server/http/monitor_files.inc"
  };
  for (const MonitorFile& file : kFiles) {
    if (file.path == path) {
      return &file;
    }
  }
  return nullptr;
}

}  // namespace deltaq::server
