#include "client/odata/settings.h"

#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::odata {

absl::StatusOr<Settings> ReadSettings(const TomlTable& table,
                                      std::string_view url_key,
                                      const std::filesystem::path& folder) {
  constexpr uint64_t kLargestPageSize = 1'000'000;
  DQ_ASSIGN(const std::string url, table.Text(url_key));
  absl::StatusOr<Address> address = Address::Parse(url);
  if (!address.ok()) {
    return table.Problem(url_key, MessageOf(address.status()));
  }
  Settings settings{.address = *std::move(address)};
  if (table.Has("ca_file")) {
    DQ_ASSIGN(const std::string path, table.Text("ca_file"));
    settings.ca_file = folder / path;
  }
  if (table.Has("page_size")) {
    DQ_ASSIGN(settings.page_size, table.Count("page_size", kLargestPageSize));
  }
  DQ_ASSIGN(
      settings.page_timeout,
      table.Duration("page_timeout", settings.page_timeout, absl::Hours(24)));
  if (settings.page_timeout == absl::ZeroDuration()) {
    return table.MustBe("page_timeout", "longer than 0s");
  }
  return settings;
}

absl::Status RefuseSettings(const TomlTable& table) {
  for (const std::string_view key : kSettingKeys) {
    if (table.Has(key)) {
      return table.Problem(
          key, table.FullName(key) + " is for a URL that starts with odata:");
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::odata
