#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "deltaq/batch.h"

namespace deltaq {

// A delta process (RODELTAM): which images a DataSource accepts.
struct Process {
  enum class Images : uint8_t {
    kBeforeAndAfter,
    kAfter,
    kAdditive,
    kInsert,
  };

  bool Accepts(RecordMode mode) const {
    return modes.find(static_cast<char>(mode)) != std::string_view::npos;
  }

  std::string_view name;
  // The accepted record modes, with a space for the after image. Empty: it
  // takes snapshots only.
  std::string_view modes;
  Images images;
  // How records normally arrive. It is only shown to users, and is not
  // enforced.
  std::string_view delta_type;
  bool always_keeps_state;
};

std::span<const Process> Processes();

// Returns null if no process has that name.
const Process* FindProcess(std::string_view name);

}  // namespace deltaq
