#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/duration.h"

namespace deltaq {

// Returns the whole of a text file of at most 4 MiB. "-" is standard input.
absl::StatusOr<std::string> ReadSettingsFile(const std::string& path);

// One table of a TOML file. No value is converted to another type unasked, and
// every error names the file, the line and the key. It is cheap to copy.
class TomlTable {
 public:
  static constexpr uint64_t kAnyNumber = std::numeric_limits<int64_t>::max();

  enum class Content : uint8_t {
    kPublic,
    // The file may hold passwords, so errors quote nothing from it.
    kSecret,
  };

  // Returns the file's top table. "-" is standard input.
  static absl::StatusOr<TomlTable> Read(const std::string& path,
                                        Content content = Content::kPublic);

  // Fails if the table has any other key.
  absl::Status AllowOnly(const std::vector<std::string_view>& keys) const;
  bool Has(std::string_view key) const;
  std::vector<std::string> Keys() const;
  std::vector<std::string> KeysAsWritten() const;

  // These fail if the key is absent and there is no fallback.
  absl::StatusOr<std::string> Text(
      std::string_view key,
      std::optional<std::string_view> fallback = std::nullopt) const;
  // Returns a string, an integer or a boolean as text.
  absl::StatusOr<std::string> Scalar(std::string_view key) const;
  // Returns the index of the key's value in `choices`.
  absl::StatusOr<size_t> Choice(
      std::string_view key, const std::vector<std::string_view>& choices,
      std::optional<size_t> fallback = std::nullopt) const;
  // Reads an integer from 1 to `max`.
  absl::StatusOr<uint64_t> Count(std::string_view key, uint64_t max) const;
  // Reads an integer, or text such as "16MiB".
  absl::StatusOr<uint64_t> Bytes(std::string_view key, uint64_t min,
                                 uint64_t max) const;
  absl::StatusOr<absl::Duration> Duration(
      std::string_view key, absl::Duration fallback,
      absl::Duration max = kLongestDuration) const;
  absl::StatusOr<TomlTable> Table(std::string_view key) const;

  // These return false or nothing if the key is absent.
  absl::StatusOr<bool> Switch(std::string_view key) const;
  absl::StatusOr<std::vector<std::string>> Texts(std::string_view key) const;
  absl::StatusOr<std::vector<TomlTable>> Tables(std::string_view key) const;

  // Returns an error at the line of `key` or, if that is absent, of the table.
  absl::Status Problem(std::string_view key, std::string_view problem) const;
  // Returns such an error that reads "limits.max_fields must be <what>".
  absl::Status MustBe(std::string_view key, std::string_view what) const;

  // Returns the key with the tables around it, such as "limits.max_fields".
  std::string FullName(std::string_view key) const;
  const std::string& file_name() const;

 private:
  struct Node;
  explicit TomlTable(std::shared_ptr<const Node> node);

  std::shared_ptr<const Node> node_;
};

}  // namespace deltaq
