#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "files/input_file.h"

namespace deltaq::files {

// The size to which the content of a packed file may expand.
class ExpansionLimit {
 public:
  explicit ExpansionLimit(const InputFile& packed);

  absl::Status Check(uint64_t expanded_bytes) const;

 private:
  std::string name_;
  uint64_t bytes_;
};

// Fills a temporary file with many small pieces, up to a limit.
class Expansion {
 public:
  static absl::StatusOr<Expansion> Start(std::string name,
                                         ExpansionLimit limit);

  absl::Status Append(std::string_view bytes);
  uint64_t size() const { return file_.size() + pending_.size(); }

  absl::StatusOr<InputFile> Finish() &&;

 private:
  Expansion(InputFile file, ExpansionLimit limit)
      : file_(std::move(file)), limit_(std::move(limit)) {}

  InputFile file_;
  ExpansionLimit limit_;
  std::string pending_;
};

// Reads "orders.zip is damaged or cut short: <cause>".
absl::Status DamageError(std::string_view name, std::string_view cause);

}  // namespace deltaq::files
