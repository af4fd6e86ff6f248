#pragma once

#include <functional>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "client/pipeline/pipeline.h"
#include "client/pipeline/vital_signs.h"
#include "deltaq/client.h"

namespace deltaq::pipeline {

// What every command on a pipeline works with.
struct Context {
  // Passes `text` to on_notice, unless it has done so before. Not thread-safe.
  void NoticeOnce(const std::string& text) const {
    if (given_notices.insert(text).second) {
      on_notice(text);
    }
  }

  Pipeline pipeline;
  Client client;
  // The client's source system.
  std::string system = "default";
  // Ends the command.
  std::stop_token stop;
  // Receives progress, warnings, and the errors after which a run goes on. It
  // is called from several threads.
  std::function<void(std::string_view)> on_notice = [](std::string_view) {};
  mutable std::set<std::string> given_notices;
  // Never null. Copies of a context share it.
  std::shared_ptr<VitalSigns> vital_signs = std::make_shared<VitalSigns>();
};

}  // namespace deltaq::pipeline
