#include "client/cli/target_flags.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/try.h"
#include "client/cli/per_source.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

// Returns the value of a flag that was given without "SOURCE=".
std::optional<std::string> ValueForAll(const Invocation& call,
                                       const std::string& flag) {
  for (const std::string& text : call.Texts(flag)) {
    if (text.find('=') == std::string::npos) {
      return text;
    }
  }
  return std::nullopt;
}

// Returns the subscription's DataSources, and those that it no longer has but
// a flag names, because an unconfirmed request may still have them.
std::vector<std::string> SourcesToLoad(
    const Invocation& call, const v1::DescribeSubscriptionResponse& described) {
  std::vector<std::string> sources;
  for (const v1::SourceView& view : described.sources()) {
    sources.push_back(view.source());
  }
  const auto add_if_named = [&](const std::string& source) {
    const auto names_it = [&](const std::string& text) {
      return text.starts_with(source + "=");
    };
    if (std::ranges::count(sources, source) == 0 &&
        (std::ranges::any_of(call.Texts("--as"), names_it) ||
         std::ranges::any_of(call.Texts("--table"), names_it) ||
         std::ranges::any_of(call.Texts("--schema"), names_it))) {
      sources.push_back(source);
    }
  };
  for (const std::string& source : described.status().changed_sources()) {
    add_if_named(source);
  }
  for (const auto& view : described.status().open_request().sources()) {
    add_if_named(view.source());
  }
  return sources;
}

struct Schemas {
  std::string for_all;
  std::map<std::string, std::string> by_source;
};

// The first release took any text as the schema of all tables. So a value is
// SOURCE=SCHEMA only if it begins with one of `sources`.
absl::StatusOr<Schemas> SchemasOf(const Invocation& call,
                                  const std::vector<std::string>& sources) {
  Schemas schemas;
  for (const std::string& text : call.Texts("--schema")) {
    const size_t equals = text.find('=');
    const std::string source = text.substr(0, equals);
    const bool is_for_one =
        equals != std::string::npos && std::ranges::count(sources, source) > 0;
    std::string& schema =
        is_for_one ? schemas.by_source[source] : schemas.for_all;
    if (!schema.empty()) {
      return UsageError(
          fmt::format("--schema is given twice for {}",
                      is_for_one ? source
                                 : "all tables. In SOURCE=SCHEMA, SOURCE must "
                                   "be a DataSource of the subscription"));
    }
    schema = is_for_one ? text.substr(equals + 1) : text;
    if (schema.empty()) {
      return UsageError("--schema needs the name of a schema");
    }
  }
  return schemas;
}

absl::StatusOr<load::TargetRules> RulesOf(
    const Invocation& call, const load::SqlTargetOptions& target) {
  load::TargetRules rules;
  if (call.Has("--transform")) {
    DQ_ASSIGN(rules.by_source, load::ReadRulesFile(call.Text("--transform")));
  }
  for (const auto& [source, of_source] : rules.by_source) {
    if (!target.destinations.contains(source)) {
      return of_source.place.Problem(
          fmt::format("subscription {} has no DataSource {}",
                      target.subscriber.subscription, source));
    }
  }
  const auto add_flags = [&call](std::optional<TargetKind> kind,
                                 load::Rules& to) {
    to.marks_deleted |= call.Has("--mark-deleted") && kind == TargetKind::kDso;
    to.keeps_position |= call.Has("--position") && kind != TargetKind::kHistory;
  };
  add_flags(target.other_kind, rules.others);
  bool has_dso = false;
  for (const auto& [source, destination] : target.destinations) {
    add_flags(destination.kind, rules.by_source[source]);
    has_dso = has_dso || destination.kind == TargetKind::kDso;
  }
  if (call.Has("--mark-deleted") && !has_dso) {
    return UsageError("--mark-deleted needs a DataSource that loads as dso");
  }
  return rules;
}

}  // namespace

std::vector<Flag> WithTargetFlags(const std::vector<Flag>& others) {
  std::vector<Flag> flags = {
      SubscriptionArgument(),
      {.name = "--into",
       .value = "URL",
       .help = "sqlite:PATH, postgresql://... or odbc:CONNECTION-STRING",
       .required = true},
      {.name = "--as",
       .value = "[SOURCE=]KIND",
       .help = "The kind of target: dso, dso-sum, cube, psa or history",
       .required = true,
       .repeated = true},
      {.name = "--table",
       .value = "[SOURCE=]TABLE",
       .help = "The table, if not named after the DataSource",
       .repeated = true},
      {.name = "--schema",
       .value = "[SOURCE=]SCHEMA",
       .help = "The schema of all tables, or in PostgreSQL of one",
       .repeated = true},
      {.name = "--transform",
       .value = "FILE",
       .help = "Rules that rename, compute, filter and check"},
      {.name = "--mark-deleted",
       .help = "Each dso keeps deleted rows, with deltaq_deleted set"},
      {.name = "--position",
       .help = "Each row gets deltaq_position, that of its last change"},
      {.name = "--net", .help = "Load only the net change of each key"},
      {.name = "--max-luws",
       .value = "N",
       .help = "End each delta after this many LUWs",
       .type = Flag::Type::kNumber},
      {.name = "--max-records",
       .value = "N",
       .help = "End each delta with the LUW that reaches this many records",
       .type = Flag::Type::kNumber}};
  flags.insert(flags.end(), others.begin(), others.end());
  return flags;
}

absl::StatusOr<std::unique_ptr<load::TransformingTarget>> TargetOf(
    const Invocation& call, const Consumer& consumer) {
  DQ_ASSIGN(const auto described, consumer.Describe());
  const std::vector<std::string> sources = SourcesToLoad(call, described);
  DQ_ASSIGN(auto kinds, ValuesBySource(call, "--as", sources));
  DQ_ASSIGN(auto tables, ValuesBySource(call, "--table", sources));
  DQ_ASSIGN(Schemas schemas, SchemasOf(call, sources));
  load::SqlTargetOptions options{
      .url = call.Text("--into"),
      .schema = schemas.for_all,
      .subscriber = {call.Text("--system", ClientOptions().system),
                     consumer.subscription()},
      .other_kind = ParseKind(ValueForAll(call, "--as").value_or("")),
      .other_table = ValueForAll(call, "--table"),
      .notify = [](std::string_view sentence) { Say(sentence); }};
  for (const std::string& source : sources) {
    const std::optional<TargetKind> kind = ParseKind(kinds[source]);
    if (!kind) {
      return UsageError(fmt::format(
          "--as needs dso, dso-sum, cube, psa or history for {}, not '{}'",
          source, kinds[source]));
    }
    const std::string& table = tables.emplace(source, source).first->second;
    if (table.find('.') != std::string::npos) {
      Warn(
          fmt::format("--table {0} means a table called \"{0}\". To "
                      "choose a schema, use --schema",
                      table));
    }
    options.destinations[source] = {table, *kind, schemas.by_source[source]};
  }
  DQ_ASSIGN(load::TargetRules rules, RulesOf(call, options));
  return std::make_unique<load::TransformingTarget>(std::move(options),
                                                    std::move(rules));
}

LoadOptions LoadOptionsOf(const Invocation& call) {
  const auto bar = std::make_shared<std::optional<Progress>>();
  LoadOptions options;
  options.net = call.Has("--net");
  options.max_luws = call.Number("--max-luws").value_or(0);
  options.max_records = call.Number("--max-records").value_or(0);
  options.on_progress = [bar](const v1::Request& request, uint64_t records) {
    if (!*bar) {
      bar->emplace("loading", request.totals().records());
    }
    (*bar)->Update(records, records);
  };
  options.on_commit = [bar](const v1::Request& request, uint64_t records) {
    bar->reset();
    const char* mode = request.has_start() ? "delta" : "init";
    Say(fmt::format("loaded {} {}: {}, through position {}",
                    request.changes() ? "change" : mode, request.id(),
                    Count(records, "record"), request.end().position()));
  };
  options.on_notice = [bar](std::string_view sentence) {
    bar->reset();
    Say(sentence);
  };
  return options;
}

}  // namespace deltaq::cli
