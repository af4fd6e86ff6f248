#include "client/odata/page.h"

#include <simdjson.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::odata {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr size_t kLongestErrorText = 400;
constexpr size_t kLongestLink = 16'384;

absl::Status NotAPage(std::string_view cause) {
  return Error(
      Reason::kExtractorFailed,
      fmt::format("the answer is not a page of OData v2 in JSON: {}", cause));
}

// Its calls throw simdjson_error.
class PageParser {
 public:
  explicit PageParser(const EntityVisitor& visit) : visit_(visit) {}

  absl::StatusOr<PageLinks> Parse(ondemand::document& document) {
    for (ondemand::field member : document.get_object()) {
      const std::string_view name = member.unescaped_key();
      DQ_TRY(name == "d" ? ReadContent(member.value())
                         : ReadLink(name, member.value()));
    }
    // The document has a location only while some of it is left.
    if (document.current_location().error() == simdjson::SUCCESS) {
      return NotAPage("it goes on after its closing brace");
    }
    if (!has_results_) {
      return NotAPage("it has no d.results");
    }
    return std::move(links_);
  }

 private:
  absl::Status ReadContent(ondemand::value content) {
    for (ondemand::field member : content.get_object()) {
      const std::string_view name = member.unescaped_key();
      DQ_TRY(name == "results" ? ReadResults(member.value())
                               : ReadLink(name, member.value()));
    }
    return absl::OkStatus();
  }

  absl::Status ReadLink(std::string_view name, ondemand::value value) {
    if ((name != "__next" && name != "__delta") ||
        value.type().value() == ondemand::json_type::null) {
      return absl::OkStatus();
    }
    const std::string_view link = value.get_string();
    if (link.size() > kLongestLink) {
      return NotAPage(fmt::format("{} has over {} bytes", name, kLongestLink));
    }
    (name == "__next" ? links_.next : links_.delta) = link;
    return absl::OkStatus();
  }

  absl::Status ReadResults(ondemand::value results) {
    if (std::exchange(has_results_, true)) {
      return NotAPage("it has d.results twice");
    }
    for (ondemand::object entity : results.get_array()) {
      const std::string_view json = entity.raw_json();
      if (const absl::Status split = splitter_.Split(json, members_);
          !split.ok()) {
        return NotAPage(MessageOf(split));
      }
      DQ_TRY(visit_(members_));
    }
    return absl::OkStatus();
  }

  const EntityVisitor& visit_;
  text::JsonSplitter splitter_;
  std::vector<text::JsonMember> members_;
  PageLinks links_;
  bool has_results_ = false;
};

}  // namespace

absl::StatusOr<PageLinks> ParsePage(std::string body,
                                    const EntityVisitor& visit) {
  const size_t size = body.size();
  body.append(simdjson::SIMDJSON_PADDING, ' ');
  ondemand::parser parser;
  try {
    ondemand::document document =
        parser.iterate(body.data(), size, body.size());
    return PageParser(visit).Parse(document);
  } catch (const simdjson::simdjson_error& error) {
    return NotAPage(fmt::format("it starts with {}. {}",
                                utf8::Excerpt({body.data(), size}),
                                error.what()));
  }
}

std::string ParseErrorText(const std::string& body) {
  simdjson::dom::parser parser;
  const auto error = parser.parse(body)["error"];
  std::string text;
  for (const char* pointer : {"/code", "/message/value"}) {
    std::string_view part;
    if (error.at_pointer(pointer).get(part) == simdjson::SUCCESS) {
      text.append(text.empty() ? "" : ": ").append(part);
    }
  }
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  return std::string(utf8::Truncate(text, kLongestErrorText));
}

std::optional<bool> ParseFlag(const std::string& body,
                              std::string_view function,
                              std::string_view flag) {
  simdjson::dom::parser parser;
  const auto content = parser.parse(body)["d"];
  bool value = false;
  if (content[function][flag].get(value) == simdjson::SUCCESS ||
      content[flag].get(value) == simdjson::SUCCESS) {
    return value;
  }
  return std::nullopt;
}

}  // namespace deltaq::odata
