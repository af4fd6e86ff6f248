#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "toml++/toml.h"

namespace deltaq::server {

// One table of the configuration file. Each reader leaves its target alone if
// the key is absent, and returns whether it is present. Only the first problem
// is kept, so a table is read without a check after each key.
class ConfigTable {
 public:
  using Reader = std::function<void(ConfigTable&)>;
  static constexpr uint64_t kAnyNumber = std::numeric_limits<int64_t>::max();

  // A key that no reader asks for is a problem too.
  static absl::Status ReadFile(const std::filesystem::path& file,
                               const Reader& reader);

  bool Table(std::string_view key, const Reader& reader);
  bool Tables(std::string_view key, const Reader& reader);

  bool Switch(std::string_view key, bool& target);
  bool Text(std::string_view key, std::string& target);
  bool Texts(std::string_view key, std::vector<std::string>& target);
  bool Choice(std::string_view key, std::span<const std::string_view> choices,
              std::string& target);

  // Relative to the configuration file.
  bool Path(std::string_view key, std::filesystem::path& target);
  bool FileContent(std::string_view key, std::string& target);

  bool Count(std::string_view key, uint64_t& target, uint64_t max = kAnyNumber);
  // An integer, or text such as "16MiB".
  bool Bytes(std::string_view key, uint64_t& target, uint64_t min = 1,
             uint64_t max = kAnyNumber);
  // Text such as "90s" or "7d".
  bool Duration(std::string_view key, absl::Duration& target);

  // Notes a problem at the key's line or, without the key, at the table's.
  void Refuse(std::string_view key, std::string_view problem);

 private:
  ConfigTable(const toml::table& table, std::string prefix,
              const std::filesystem::path& file, absl::Status& status);

  void Read(const Reader& reader);
  const toml::node* Find(std::string_view key);
  // Notes that the key's value is not `what`, unless it `fits`.
  bool Expect(bool fits, std::string_view key, std::string_view what);

  const toml::table& table_;
  // Such as "limits.".
  const std::string prefix_;
  const std::filesystem::path& file_;
  absl::Status& status_;
  std::set<std::string_view> known_keys_;
};

}  // namespace deltaq::server
