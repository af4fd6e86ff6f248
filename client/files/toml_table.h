#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace deltaq::files {

// A table of a TOML file, read strictly. Errors name the file, line and key.
// Cheap to copy.
class TomlTable {
 public:
  // "-" is standard input.
  static absl::StatusOr<TomlTable> Read(const std::string& path);

  // Refuses any other key.
  absl::Status AllowOnly(const std::vector<std::string_view>& keys) const;
  bool Has(std::string_view key) const;

  // Without a fallback, the key is required.
  absl::StatusOr<std::string> Text(
      std::string_view key,
      std::optional<std::string_view> fallback = std::nullopt) const;
  // A string, an integer or a boolean, as text.
  absl::StatusOr<std::string> Scalar(std::string_view key) const;
  absl::StatusOr<absl::Duration> Duration(std::string_view key,
                                          absl::Duration fallback) const;
  absl::StatusOr<TomlTable> Table(std::string_view key) const;
  // The index of the key's value in `choices`.
  absl::StatusOr<size_t> Choice(
      std::string_view key, const std::vector<std::string_view>& choices,
      std::optional<size_t> fallback = std::nullopt) const;

  // These are false or empty if the key is absent.
  absl::StatusOr<bool> Switch(std::string_view key) const;
  absl::StatusOr<std::vector<std::string>> Texts(std::string_view key) const;
  absl::StatusOr<std::vector<TomlTable>> Tables(std::string_view key) const;

  // An error at the line of `key` or, if that is absent, of the table.
  absl::Status Problem(std::string_view key, std::string_view problem) const;

 private:
  struct Node;
  explicit TomlTable(std::shared_ptr<const Node> node);

  std::shared_ptr<const Node> node_;
};

}  // namespace deltaq::files
