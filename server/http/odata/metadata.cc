#include "server/http/odata/metadata.h"

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"
#include "server/http/odata/edm.h"
#include "server/http/odata/service.h"

namespace deltaq::server::odata {
namespace {

using Attributes = std::vector<std::pair<const char*, std::string>>;

// Leaves out the attributes without a value.
pugi::xml_node AddElement(pugi::xml_node parent, const char* name,
                          const Attributes& attributes = {}) {
  pugi::xml_node element = parent.append_child(name);
  for (auto [attribute, value] : attributes) {
    // XML 1.0 has no way to write most of them.
    std::ranges::replace_if(value, absl::ascii_iscntrl, ' ');
    if (!value.empty()) {
      element.append_attribute(attribute).set_value(value.c_str());
    }
  }
  return element;
}

Attributes FacetsOf(const FieldType& type) {
  const std::string length =
      type.length == 0 ? "" : std::to_string(type.length);
  switch (type.kind) {
    case Kind::kText:
      return {{"MaxLength", length}};
    case Kind::kNumc:
      return {{"MaxLength", length}, {"sap:display-format", "NonNegative"}};
    case Kind::kDecimal:
      return {{"Precision", length}, {"Scale", std::to_string(type.scale)}};
    case Kind::kDate:
      return {{"Precision", "0"}, {"sap:display-format", "Date"}};
    case Kind::kTime:
      return {{"Precision", std::to_string(type.precision.value_or(0))}};
    case Kind::kTimestamp:
      return {{"Precision", EdmTypeOf(type) == "Edm.String"
                                ? ""
                                : std::to_string(type.precision.value_or(7))}};
    default:
      return {};
  }
}

void AddProperty(pugi::xml_node type, const Field& field) {
  Attributes attributes = {
      {"Name", PropertyName(field.name)},
      {"Type", std::string(EdmTypeOf(field.type))},
      {"Nullable", field.key ? "false" : ""},
      {"sap:label", field.description.empty() ? field.name : field.description},
      {"sap:filterable", field.key || field.selection ? "true" : "false"},
      {"sap:sortable", "false"},
      {"sap:aggregation-role", field.key_figure ? "measure" : "dimension"},
      {"sap:unit", field.unit.empty() ? "" : PropertyName(field.unit)}};
  std::ranges::move(FacetsOf(field.type), std::back_inserter(attributes));
  AddElement(type, "Property", attributes);
}

// An entity type must have a key, so without one every property is part of it.
void AddRecordType(pugi::xml_node parent, const std::string& name,
                   const Schema& schema) {
  const pugi::xml_node type =
      AddElement(parent, "EntityType", {{"Name", name}});
  const pugi::xml_node key = AddElement(type, "Key");
  for (const Field& field : schema.fields()) {
    if (field.hidden) {
      continue;
    }
    if (field.key || schema.keys().empty()) {
      AddElement(key, "PropertyRef", {{"Name", PropertyName(field.name)}});
    }
    AddProperty(type, field);
  }
  AddElement(type, "Property",
             {{"Name", std::string(kChangeMode)},
              {"Type", "Edm.String"},
              {"MaxLength", "1"},
              {"sap:label", "Change mode"},
              {"sap:filterable", "false"}});
  AddElement(type, "Property",
             {{"Name", std::string(kEntityCounter)},
              {"Type", "Edm.Decimal"},
              {"Precision", "37"},
              {"Scale", "0"},
              {"sap:label", "Change in the number of rows"},
              {"sap:filterable", "false"}});
}

void AddDeltaLinkType(pugi::xml_node parent) {
  const pugi::xml_node type =
      AddElement(parent, "EntityType", {{"Name", "DeltaLink"}});
  AddElement(AddElement(type, "Key"), "PropertyRef", {{"Name", "DeltaToken"}});
  AddElement(
      type, "Property",
      {{"Name", "DeltaToken"}, {"Type", "Edm.String"}, {"Nullable", "false"}});
  AddElement(type, "Property",
             {{"Name", "CreatedAt"}, {"Type", "Edm.DateTime"}});
  AddElement(type, "Property",
             {{"Name", "IsInitialLoad"}, {"Type", "Edm.Boolean"}});
}

// The sets, the link from a delta token to its changes, and the two functions.
void AddServiceParts(pugi::xml_node schema, const std::string& space,
                     const v1::DataSource& source, const std::string& record) {
  const std::string set = EntitySetName(source.name());
  const std::string links = "DeltaLinksOf" + set;
  AddElement(schema.find_child_by_attribute("EntityType", "Name", "DeltaLink"),
             "NavigationProperty",
             {{"Name", "ChangesAfter"},
              {"Relationship", space + ".Changes"},
              {"FromRole", "Link"},
              {"ToRole", "Records"}});
  const pugi::xml_node association =
      AddElement(schema, "Association", {{"Name", "Changes"}});
  AddElement(association, "End",
             {{"Type", space + ".DeltaLink"},
              {"Multiplicity", "1"},
              {"Role", "Link"}});
  AddElement(association, "End",
             {{"Type", space + "." + record},
              {"Multiplicity", "*"},
              {"Role", "Records"}});

  const pugi::xml_node container =
      AddElement(schema, "EntityContainer",
                 {{"Name", space + "_Entities"},
                  {"m:IsDefaultEntityContainer", "true"},
                  {"sap:supported-formats", "json"}});
  const auto add_set = [&](Attributes attributes) {
    for (const char* change :
         {"sap:creatable", "sap:updatable", "sap:deletable"}) {
      attributes.emplace_back(change, "false");
    }
    AddElement(container, "EntitySet", attributes);
  };
  add_set({{"Name", set},
           {"EntityType", space + "." + record},
           {"sap:label", source.description()},
           {"sap:change-tracking", "true"},
           {"sap:maxpagesize", std::to_string(kMaxPageSize)}});
  add_set({{"Name", links}, {"EntityType", space + ".DeltaLink"}});
  const pugi::xml_node link_set =
      AddElement(container, "AssociationSet",
                 {{"Name", "ChangesSet"}, {"Association", space + ".Changes"}});
  AddElement(link_set, "End", {{"EntitySet", links}, {"Role", "Link"}});
  AddElement(link_set, "End", {{"EntitySet", set}, {"Role", "Records"}});

  for (const auto& [function, result] :
       {std::pair<std::string, std::string>("SubscribedTo", "Subscribed"),
        {"TerminateDeltasFor", "Result"}}) {
    AddElement(AddElement(schema, "ComplexType", {{"Name", result}}),
               "Property",
               {{"Name", result + "Flag"}, {"Type", "Edm.Boolean"}});
    AddElement(container, "FunctionImport",
               {{"Name", function + set},
                {"ReturnType", fmt::format("{}.{}", space, result)},
                {"m:HttpMethod", "GET"}});
  }
  schema.append_move(container);
}

}  // namespace

std::string MetadataOf(const v1::DataSource& source, const Schema& schema) {
  const std::string space = PropertyName(source.name() + "_SRV");
  const std::string record = "RecordOf" + Escaped(source.name());
  pugi::xml_document document;
  const pugi::xml_node edmx = AddElement(
      document, "edmx:Edmx",
      {{"Version", "1.0"},
       {"xmlns:edmx", "http://schemas.microsoft.com/ado/2007/06/edmx"},
       {"xmlns:m",
        "http://schemas.microsoft.com/ado/2007/08/dataservices/metadata"},
       {"xmlns:sap", "http://www.sap.com/Protocols/SAPData"}});
  const pugi::xml_node types = AddElement(
      AddElement(edmx, "edmx:DataServices", {{"m:DataServiceVersion", "2.0"}}),
      "Schema",
      {{"Namespace", space},
       {"xmlns", "http://schemas.microsoft.com/ado/2008/09/edm"}});
  AddRecordType(types, record, schema);
  AddDeltaLinkType(types);
  AddServiceParts(types, space, source, record);
  std::ostringstream xml;
  document.save(xml, "  ");
  return std::move(xml).str();
}

}  // namespace deltaq::server::odata
