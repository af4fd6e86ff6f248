#include "client/cli/target_flags.h"

#include <optional>

#include "base/try.h"
#include "client/cli/per_source.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {

std::vector<Flag> WithTargetFlags(const std::vector<Flag>& others) {
  std::vector<Flag> flags = {
      SubscriptionArgument(),
      {.name = "--into",
       .value = "URL",
       .help = "sqlite:PATH, postgresql://... or odbc:CONNECTION-STRING",
       .required = true},
      {.name = "--as",
       .value = "[SOURCE=]KIND",
       .help = "The kind of target: dso, dso-sum, cube or psa",
       .required = true,
       .repeated = true},
      {.name = "--table",
       .value = "[SOURCE=]TABLE",
       .help = "The table, if not named after the DataSource",
       .repeated = true}};
  flags.insert(flags.end(), others.begin(), others.end());
  return flags;
}

absl::StatusOr<std::unique_ptr<load::SqlTarget>> TargetOf(
    const Invocation& call, const Consumer& consumer) {
  DQ_ASSIGN(const auto described, consumer.Describe());
  std::vector<std::string> sources;
  for (const v1::SourceView& view : described.sources()) {
    sources.push_back(view.source());
  }
  DQ_ASSIGN(auto kinds, ValuesBySource(call, "--as", sources));
  DQ_ASSIGN(auto tables, ValuesBySource(call, "--table", sources));
  std::map<std::string, load::Destination> destinations;
  for (const std::string& source : sources) {
    const std::optional<TargetKind> kind = ParseKind(kinds[source]);
    if (!kind) {
      return UsageError(
          fmt::format("--as needs dso, dso-sum, cube or psa for {}, not '{}'",
                      source, kinds[source]));
    }
    destinations[source] = {tables.emplace(source, source).first->second,
                            *kind};
  }
  return std::make_unique<load::SqlTarget>(
      call.Text("--into"),
      load::Subscriber{call.Text("--system", ClientOptions().system),
                       consumer.subscription()},
      std::move(destinations));
}

LoadOptions ReportingOptions() {
  const auto bar = std::make_shared<std::optional<Progress>>();
  LoadOptions options;
  options.on_progress = [bar](const v1::Request& request, uint64_t records) {
    if (!*bar) {
      bar->emplace("loading", request.totals().records());
    }
    (*bar)->Update(records, records);
  };
  options.on_commit = [bar](const v1::Request& request, uint64_t records) {
    bar->reset();
    Say(fmt::format("loaded {} {}: {}, through position {}",
                    request.has_start() ? "delta" : "init", request.id(),
                    Count(records, "record"), request.end().position()));
  };
  options.on_notice = [bar](std::string_view sentence) {
    bar->reset();
    Say(sentence);
  };
  return options;
}

}  // namespace deltaq::cli
