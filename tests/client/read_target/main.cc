// Lets tests/e2e/load/test_load_reads.py drive SqlTarget::BeginRead.
//
//   deltaq_read_target SERVER URL
//
// It begins a read of the subscription dwh, whose tables are each a dso, and
// prints the checkpoint's position. Then it scans each DataSource that standard
// input names, and answers with one line.

#include <algorithm>
#include <iostream>

#include "base/try.h"
#include "client/load/tables/sql_target.h"
#include "deltaq/consumer.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

std::string ScanToText(SqlTarget& target, const std::string& source) {
  std::vector<std::string> rows;
  const absl::Status status = target.Scan(source, [&](const CanonicalRow& row) {
    std::string& text = rows.emplace_back();
    for (const std::optional<std::string>& cell : row) {
      text += (text.empty() ? "" : ",") + cell.value_or("");
    }
    return absl::OkStatus();
  });
  if (sql::IsBusy(status)) {
    return "busy";
  }
  if (const auto lost = SourcesToReload(status); !lost.empty()) {
    return fmt::format("lost {}", fmt::join(lost, " "));
  }
  std::ranges::sort(rows);
  return status.ok() ? fmt::to_string(fmt::join(rows, " ")) : status.ToString();
}

absl::Status Run(const std::string& server, const std::string& url) {
  DQ_ASSIGN(const Client client, Client::Create({.servers = {server}}));
  DQ_ASSIGN(const auto described, Consumer(client, "dwh").Describe());
  SqlTarget target({.url = url,
                    .subscriber = {"default", "dwh"},
                    .other_kind = TargetKind::kDso});
  DQ_ASSIGN(const auto checkpoint, target.BeginRead(described.sources()));
  std::cout << (checkpoint ? std::to_string(checkpoint->position()) : "none")
            << '\n';
  // Reading from std::cin flushes std::cout.
  for (std::string source; std::getline(std::cin, source);) {
    std::cout << ScanToText(target, source) << '\n';
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace deltaq::load

int main(int count, char** arguments) {
  const absl::Status status =
      count == 3
          ? deltaq::load::Run(arguments[1], arguments[2])
          : absl::InvalidArgumentError("usage: deltaq_read_target SERVER URL");
  if (!status.ok()) {
    std::cerr << status << '\n';
  }
  return status.ok() ? 0 : 1;
}
