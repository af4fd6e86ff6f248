#include "tests/fuzz/url_fuzzer.h"

#include <algorithm>
#include <memory>

#include "base/check.h"
#include "model/rules/selection.h"
#include "server/http/odata/edm.h"
#include "server/http/odata/filter.h"
#include "server/http/odata/links.h"
#include "server/http/url.h"
#include "tests/fuzz/odata_fuzzer.h"

namespace deltaq {
namespace {

void CheckFilter(std::string_view filter) {
  static const SchemaPtr kSchema = SchemaOfAllTypes();
  const auto ranges = server::odata::ParseFilter(filter, *kSchema);
  if (ranges.ok()) {
    DQ_CHECK(
        std::ranges::all_of(*ranges,
                            [](const Range& range) {
                              return kSchema->Find(range.field).has_value();
                            }),
        "each range names a field");
    Selection::Compile(*kSchema, *ranges).IgnoreError();
  }
}

void CheckLinks(std::string_view text) {
  if (const auto start = server::odata::PageStart::Parse(text)) {
    DQ_CHECK(server::odata::PageStart::Parse(start->ToString()) == start,
             "a link reads back");
  }
  if (const auto request = server::odata::RequestOfDeltaToken(text)) {
    DQ_CHECK(text.find(server::odata::DeltaTokenOf(*request)) !=
                 std::string_view::npos,
             "a token has one spelling");
  }
  DQ_CHECK(text.empty() || server::odata::Unescaped(
                               server::odata::PropertyName(text)) == text,
           "a name reads back");
}

}  // namespace

void FuzzUrls(std::string_view input) {
  server::SplitPath(input).IgnoreError();
  const auto query = server::Query::Parse(input);
  if (!query.ok()) {
    return;
  }
  for (const auto& [name, value] : query->parameters()) {
    DQ_CHECK(
        server::Query::Parse("a=" + server::PercentEncoded(value))->Text("a") ==
            value,
        "a value reads back");
    CheckFilter(value);
    CheckLinks(value);
  }
}

}  // namespace deltaq
