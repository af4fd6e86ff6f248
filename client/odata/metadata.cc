#include "client/odata/metadata.h"

#include <algorithm>
#include <pugixml.hpp>
#include <set>

#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::odata {
namespace {

// A document chooses its own prefixes, so names are compared without them.
std::string_view LocalName(std::string_view name) {
  return name.substr(name.find(':') + 1);
}

std::vector<pugi::xml_node> Children(const std::vector<pugi::xml_node>& parents,
                                     std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node parent : parents) {
    for (const pugi::xml_node child : parent.children()) {
      if (LocalName(child.name()) == name) {
        found.push_back(child);
      }
    }
  }
  return found;
}

std::string Attribute(pugi::xml_node node, std::string_view name) {
  for (const pugi::xml_attribute attribute : node.attributes()) {
    if (LocalName(attribute.name()) == name) {
      return utf8::ReplaceInvalid(attribute.value());
    }
  }
  return "";
}

// Returns the spelling of the property's field type, or an empty string. The
// spelling may have a size that no field has.
std::string TypeSpelling(pugi::xml_node property) {
  const std::string type = Attribute(property, "Type");
  const std::string format = Attribute(property, "display-format");
  const std::string precision = Attribute(property, "Precision");
  const std::string scale = Attribute(property, "Scale");
  if (type == "Edm.String") {
    return fmt::format("{}({})", format == "NonNegative" ? "numc" : "text",
                       Attribute(property, "MaxLength"));
  }
  if (type == "Edm.Decimal") {
    return precision.empty() ? "decimal(38,18)"
                             : fmt::format("decimal({},{})", precision,
                                           scale.empty() ? "0" : scale);
  }
  if (type == "Edm.DateTime") {
    return format == "Date" ? "date" : "datetime(7)";
  }
  if (type == "Edm.Time") {
    return precision.empty() || precision == "0" ? "time" : "time(6)";
  }
  // clang-format off
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 12> kPlain = {{
      {"Edm.Byte", "int"},     {"Edm.SByte", "int"},     {"Edm.Int16", "int"},
      {"Edm.Int32", "int"},    {"Edm.Int64", "int"},     {"Edm.Single", "float"},
      {"Edm.Double", "float"}, {"Edm.Float", "float"},   {"Edm.Boolean", "bool"},
      {"Edm.Binary", "bytes"}, {"Edm.Guid", "text(36)"}, {"Edm.DateTimeOffset", "timestamp"}}};
  // clang-format on
  for (const auto& [name, spelling] : kPlain) {
    if (name == type) {
      return std::string(spelling);
    }
  }
  return "";
}

EntitySet DescribeSet(pugi::xml_node set, pugi::xml_node type) {
  EntitySet described{
      .label = Attribute(set, "label"),
      .tracks_changes = Attribute(set, "change-tracking") == "true"};
  if (described.label.empty()) {
    described.label = Attribute(type, "label");
  }
  std::set<std::string> key;
  for (const auto part : Children(Children({type}, "Key"), "PropertyRef")) {
    key.insert(Attribute(part, "Name"));
  }
  const std::vector<pugi::xml_node> nodes = Children({type}, "Property");
  const bool has_roles = std::ranges::any_of(nodes, [](pugi::xml_node node) {
    return !Attribute(node, "aggregation-role").empty();
  });
  for (const pugi::xml_node node : nodes) {
    const std::string name = Attribute(node, "Name");
    const std::string spelling = TypeSpelling(node);
    if (name == kChangeMode || name == kEntityCounter) {
      continue;
    }
    if (spelling.empty()) {
      described.unreadable.push_back(name);
      continue;
    }
    // Text of any length holds what has no size, or too large a one.
    Property property{.name = name,
                      .type = FieldType::Parse(spelling).value_or(FieldType{}),
                      .key = key.contains(name),
                      .label = Attribute(node, "label"),
                      .unit = Attribute(node, "unit")};
    if (has_roles) {
      property.key_figure = Attribute(node, "aggregation-role") == "measure" &&
                            (property.type.kind == FieldType::Kind::kInt ||
                             property.type.kind == FieldType::Kind::kDecimal);
    }
    described.properties.push_back(std::move(property));
  }
  return described;
}

absl::Status BadMetadata(std::string_view problem) {
  return Error(Reason::kExtractorFailed,
               fmt::format("the service's $metadata {}", problem));
}

}  // namespace

bool EntitySet::HasUsableKey() const {
  const auto keys = std::ranges::count_if(properties, &Property::key);
  return keys == 1 || (keys > 1 && keys < std::ssize(properties));
}

absl::StatusOr<EntitySet> ParseMetadata(std::string_view edmx,
                                        std::string_view set) {
  // pugixml expands no entities of a DTD, and loads no other file.
  pugi::xml_document document;
  if (const auto parsed = document.load_buffer(edmx.data(), edmx.size());
      !parsed) {
    return BadMetadata(fmt::format("is not XML: {} at byte {}",
                                   parsed.description(), parsed.offset));
  }
  const std::vector<pugi::xml_node> schemas = Children(
      Children(Children({document.root()}, "Edmx"), "DataServices"), "Schema");
  std::vector<std::string> names;
  pugi::xml_node wanted;
  for (const auto node :
       Children(Children(schemas, "EntityContainer"), "EntitySet")) {
    names.push_back(Attribute(node, "Name"));
    wanted = names.back() == set ? node : wanted;
  }
  if (wanted.empty()) {
    names.resize(std::min<size_t>(names.size(), 20));
    std::ranges::transform(names, names.begin(), utf8::Excerpt);
    return BadMetadata(fmt::format("has no entity set {}. It has {}{}", set,
                                   names.empty() ? "none" : "",
                                   fmt::join(names, ", ")));
  }
  const std::string type_name = Attribute(wanted, "EntityType");
  for (const auto type : Children(schemas, "EntityType")) {
    const std::string name = "." + Attribute(type, "Name");
    if (type_name != Attribute(type.parent(), "Namespace") + name &&
        type_name != Attribute(type.parent(), "Alias") + name) {
      continue;
    }
    if (!Attribute(type, "BaseType").empty()) {
      return BadMetadata(fmt::format(
          "derives the type of {} from another, which is not supported", set));
    }
    return DescribeSet(wanted, type);
  }
  return BadMetadata(fmt::format("lacks the type {} of the entity set {}",
                                 utf8::Excerpt(type_name), set));
}

}  // namespace deltaq::odata
