#include "server/monitor/web_files.h"

namespace deltaq::server {

const WebFile* FindWebFile(std::string_view path) {
  using std::string_view_literals::operator""sv;
  static constexpr WebFile kFiles[] = {
#include "server/monitor/web_files.inc"
  };
  for (const WebFile& file : kFiles) {
    if (file.path == path) {
      return &file;
    }
  }
  return nullptr;
}

}  // namespace deltaq::server
