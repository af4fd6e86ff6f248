#include "client/definitions/infer_odata.h"

#include <algorithm>

#include "base/try.h"
#include "client/odata/service.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/text/column_map.h"

namespace deltaq::definitions {
namespace {

// REQUIRES: `source` has a field for each property, in their order.
void AddLabelsAndUnits(const odata::EntitySet& set, DataSource& source) {
  source.description = set.label;
  for (size_t i = 0; i < set.properties.size(); ++i) {
    Field& field = source.fields[i];
    field.description = set.properties[i].label;
    const auto unit = std::ranges::find(set.properties, set.properties[i].unit,
                                        &odata::Property::name);
    if (field.key_figure && unit != set.properties.end()) {
      const Field& unit_field = source.fields[unit - set.properties.begin()];
      field.unit = unit_field.key_figure ? "" : unit_field.name;
    }
  }
}

}  // namespace

absl::StatusOr<DataSource> InferFromOData(Proposal proposal,
                                          std::string_view url) {
  DQ_ASSIGN(const odata::Address address, odata::Address::Parse(url));
  DQ_ASSIGN(odata::EntitySet set,
            odata::Service({.address = address}).FetchMetadata());
  // ODQ_CHANGEMODE gives the record mode, so no field may be called that.
  std::erase_if(set.properties, [](const odata::Property& property) {
    return property.name.empty() || text::IsModeTitle(property.name);
  });
  const bool takes_key = proposal.key.empty() && set.HasUsableKey();
  if (proposal.key.empty() && !takes_key && proposal.process.empty()) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the key of {} has all of its properties or none, "
                             "so a changed row would look like a new one. Name "
                             "its key with --key",
                             address.set));
  }
  std::vector<SeenColumn> columns;
  for (const odata::Property& property : set.properties) {
    columns.push_back({.title = property.name,
                       .declared = property.type,
                       .declared_key_figure = property.key_figure});
    if (takes_key && property.key) {
      proposal.key.push_back(property.name);
    }
  }
  for (const std::string& name : set.unreadable) {
    proposal.warn(
        fmt::format("{} is left out, because no field holds its type", name));
  }
  if (!set.tracks_changes) {
    proposal.warn(fmt::format(
        "{} does not say that it tracks changes, so its job needs [snapshot]",
        address.set));
  }
  DQ_ASSIGN(DataSource source, Propose(proposal, columns, {}));
  AddLabelsAndUnits(set, source);
  return CheckDefinition(std::move(source));
}

}  // namespace deltaq::definitions
