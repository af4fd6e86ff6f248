#include "server/http/odata/catalog.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "model/rules/selection.h"
#include "model/text/strings.h"
#include "server/http/odata/filter.h"
#include "server/http/odata/service.h"

namespace deltaq::server::odata {
namespace {

std::string IdOf(const v1::DataSource& source) {
  return ServiceName(source.name()) + "_0001";
}

Json EntitySetsOf(const v1::DataSource& source) {
  const std::string set = EntitySetName(source.name());
  Json sets = Json::array();
  for (const std::string& name : {set, "DeltaLinksOf" + set}) {
    sets.push_back(
        {{"ID", name}, {"SrvIdentifier", IdOf(source)}, {"Description", name}});
  }
  return {{"results", sets}};
}

Json EntryOf(const GatewayRequest& call, const std::string& system,
             const v1::DataSource& source) {
  const std::string url = ServiceUrl(call, system, source.name());
  Json entry = {{"ID", IdOf(source)},
                {"Title", ServiceName(source.name())},
                {"Description", source.description()},
                {"TechnicalServiceName", ServiceName(source.name())},
                {"TechnicalServiceVersion", 1},
                {"ServiceUrl", url},
                {"MetadataUrl", url + "/$metadata"}};
  if (call.query.Find("$expand")) {
    entry["EntitySets"] = EntitySetsOf(source);
  }
  return entry;
}

// Clients put a name in upper case before they look for it, so a filter
// compares in that case.
absl::StatusOr<bool> PassesFilter(const Json& entry,
                                  const std::string& filter) {
  std::vector<Field> fields;
  std::vector<std::string> texts;
  for (const auto& [name, value] : entry.items()) {
    fields.push_back(
        {name,
         {value.is_number() ? FieldType::Kind::kInt : FieldType::Kind::kText}});
    texts.push_back(absl::AsciiStrToUpper(
        value.is_string() ? value.get<std::string>() : ToText(value)));
  }
  RecordBatch row(std::make_shared<const Schema>(std::move(fields)));
  const std::vector<std::optional<std::string_view>> cells(texts.begin(),
                                                           texts.end());
  DQ_TRY(row.AddText(RecordMode::kAfter, cells));
  DQ_ASSIGN(std::vector<Range> ranges, ParseFilter(filter, row.schema()));
  for (Range& range : ranges) {
    absl::AsciiStrToUpper(&range.low);
    absl::AsciiStrToUpper(&range.high);
  }
  DQ_ASSIGN(const Selection selection,
            Selection::Compile(row.schema(), ranges));
  return selection.Matches(row, 0);
}

absl::Status ServeServiceList(const GatewayRequest& call,
                              const std::string& system,
                              const std::vector<v1::DataSource>& sources) {
  DQ_ASSIGN(const auto top, call.query.Number("$top"));
  DQ_ASSIGN(const auto skip, call.query.Number("$skip"));
  Json results = Json::array();
  uint64_t count = 0;
  for (const v1::DataSource& source : sources) {
    Json entry = EntryOf(call, system, source);
    DQ_ASSIGN(const bool passes,
              PassesFilter(entry, call.query.Text("$filter")));
    if (passes && ++count > skip.value_or(0) && results.size() != top) {
      results.push_back(std::move(entry));
    }
  }
  Json data = {{"results", results}};
  if (call.query.Text("$inlinecount") == "allpages") {
    data["__count"] = std::to_string(count);
  }
  return RespondWith(call, data);
}

}  // namespace

absl::Status ServeCatalog(const GatewayRequest& call, const std::string& system,
                          std::span<const std::string> path) {
  if (path.empty()) {
    return RespondWith(call, {{"EntitySets", {"ServiceCollection"}}});
  }
  DQ_ASSIGN(const auto sources, ListSources(call, system));
  if (path.size() == 1 && text::IsOneOf(path[0], {"ServiceCollection"})) {
    return ServeServiceList(call, system, sources);
  }
  const auto source =
      std::ranges::find_if(sources, [&](const v1::DataSource& each) {
        return path[0] == "ServiceCollection('" + IdOf(each) + "')";
      });
  if (source != sources.end() && path.size() == 1) {
    return RespondWith(call, EntryOf(call, system, *source));
  }
  if (source != sources.end() && path.size() == 2 && path[1] == "EntitySets") {
    return RespondWith(call, EntitySetsOf(*source));
  }
  if (source != sources.end() && path.size() == 2 && path[1] == "Annotations") {
    return RespondWith(call, {{"results", Json::array()}});
  }
  return absl::NotFoundError(
      "the catalog has no such resource; try ServiceCollection");
}

}  // namespace deltaq::server::odata
