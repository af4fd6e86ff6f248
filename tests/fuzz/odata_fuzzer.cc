#include "tests/fuzz/odata_fuzzer.h"

#include <string>
#include <vector>

#include "base/check.h"
#include "base/utf8.h"
#include "client/odata/address.h"
#include "client/odata/metadata.h"
#include "client/odata/record_decoder.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

void FuzzODataPage(std::string_view input, const Process* process) {
  static const SchemaPtr schema = SchemaOfAllTypes();
  odata::RecordDecoder decoder(
      {.set = "E", .schema = schema, .process = process},
      [&](RecordMode mode, std::span<const Value> values) {
        DQ_CHECK(process == nullptr || process->Accepts(mode),
                 "the process takes each record");
        for (size_t i = 0; i < values.size(); ++i) {
          DQ_CHECK(IsNull(values[i]) ||
                       WhyNotHeld((*schema)[i].type, false, values[i]).empty(),
                   "each value fits its field");
        }
        return absl::OkStatus();
      });
  if (odata::ParsePage(std::string(input), [&](odata::Entity entity) {
        return decoder.Add(entity);
      }).ok()) {
    decoder.Finish().IgnoreError();
  }
}

void FuzzODataLink(std::string_view input) {
  odata::Address::Parse(input).IgnoreError();
  static const auto address =
      odata::Address::Parse("odata:https://host/service/E").value();
  if (const auto target = address.Resolve(address.root, input); target.ok()) {
    DQ_CHECK(target->starts_with('/') &&
                 target->find_first_of(" \r\n") == std::string::npos,
             "a target cannot change the origin or the request");
  }
}

}  // namespace

SchemaPtr SchemaOfAllTypes() {
  std::vector<Field> fields;
  for (const std::string_view type :
       {"int", "text(3)", "numc(4)", "decimal(38,9)", "float", "bool", "date",
        "time(3)", "timestamp", "datetime(0)", "bytes"}) {
    fields.push_back({.name = std::string(type.substr(0, type.find('('))),
                      .type = FieldType::Parse(type).value(),
                      .key = fields.empty()});
  }
  return std::make_shared<const Schema>(std::move(fields));
}

void FuzzOData(std::string_view input) {
  FuzzODataLink(input);
  if (const auto set = odata::ParseMetadata(input, "E"); set.ok()) {
    for (const odata::Property& property : set->properties) {
      DQ_CHECK(FieldType::Parse(property.type.ToString()).ok(),
               "each property has a type that a field can have");
    }
  }
  for (const char* process : {"", "AIMD", "ABR", "ADD", "NEWD"}) {
    FuzzODataPage(input, FindProcess(process));
  }
  DQ_CHECK(utf8::IsValid(odata::ParseErrorText(std::string(input))),
           "a message is valid text");
  odata::ParseFlag(std::string(input), "F", "Flag");
}

}  // namespace deltaq
