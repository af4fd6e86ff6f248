#include "model/text/json_splitter.h"

#include <simdjson.h>

#include <string>

#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::text {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr int kMaxJsonDepth = 64;

// simdjson's tokens include the white space after them.
std::string_view TokenOf(ondemand::value& value) {
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

// On Demand checks only what is read, so this reads nested values as well.
// Like the functions that it calls, it throws simdjson_error.
TextCell ReadJsonValue(ondemand::value value, int depth) {
  if (depth > kMaxJsonDepth) {
    throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
  }
  const std::string_view token = TokenOf(value);
  switch (value.type().value()) {
    case ondemand::json_type::string:
      return {value.get_string().value(), TextCell::Kind::kQuoted};
    case ondemand::json_type::number:
      // A nested value is stored as JSON, which has no leading zeros.
      if (!AllDigits(token) || (depth > 1 && token.starts_with('0'))) {
        static_cast<void>(value.get_double().value());
      }
      return {token, TextCell::Kind::kNumber};
    case ondemand::json_type::object:
      for (ondemand::field member : value.get_object()) {
        static_cast<void>(member.unescaped_key().value());
        ReadJsonValue(member.value(), depth + 1);
      }
      return {token, TextCell::Kind::kNested};
    case ondemand::json_type::array:
      for (auto item : value.get_array()) {
        ReadJsonValue(item.value(), depth + 1);
      }
      return {token, TextCell::Kind::kNested};
    default:
      if (token == "null") {
        return {{}, TextCell::Kind::kNull};
      }
      if (token != "true" && token != "false") {
        throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
      }
      return {token, TextCell::Kind::kBare};
  }
}

absl::Status NotOneObject(std::string_view cause) {
  return Error(Reason::kInvalidRecord,
               fmt::format("the line is not one JSON object: {}", cause));
}

// Returns the error for the faults that simdjson finds before it has a place.
std::optional<absl::Status> ErrorWithoutPlace(simdjson::error_code code) {
  switch (code) {
    case simdjson::DEPTH_ERROR:
      return Error(
          Reason::kLimitExceeded,
          fmt::format("the JSON nests deeper than {} levels", kMaxJsonDepth));
    case simdjson::UNCLOSED_STRING:
      return NotOneObject("it ends early, within a string");
    case simdjson::INCOMPLETE_ARRAY_OR_OBJECT:
      return NotOneObject("it ends early, or goes on after its closing brace");
    case simdjson::UNESCAPED_CHARS:
      return NotOneObject(
          "a string has a tab or another control character that is not "
          "escaped");
    case simdjson::STRING_ERROR:
      return NotOneObject("a string has an invalid escape");
    default:
      return std::nullopt;
  }
}

}  // namespace

struct JsonSplitter::Parser {
  ondemand::parser parser;
  // A copy of the input, with the padding that simdjson reads past its end.
  std::string padded;
  // Each nested value lies here at the offset that it has in `padded`.
  std::string minified;

  // REQUIRES: `nested` is valid JSON within `padded`.
  std::string_view Minify(std::string_view nested) {
    minified.resize(padded.size());
    char* out = minified.data() + (nested.data() - padded.data());
    size_t size = 0;
    if (const simdjson::error_code code =
            simdjson::minify(nested.data(), nested.size(), out, size)) {
      throw simdjson::simdjson_error(code);
    }
    return {out, size};
  }
};

absl::Status CheckTakesNested(const Field& field) {
  if (field.type.kind == FieldType::Kind::kText &&
      IsOneOf(field.native_type, {kJsonNativeType, "postgresql:jsonb"})) {
    return absl::OkStatus();
  }
  return Error(Reason::kInvalidRecord,
               fmt::format("the value is an object or an array, but the field "
                           "is flat. A JSON field has type = \"text\" and "
                           "native_type = \"{}\"",
                           kJsonNativeType));
}

JsonSplitter::JsonSplitter() : parser_(std::make_unique<Parser>()) {}
JsonSplitter::~JsonSplitter() = default;

absl::Status JsonSplitter::Split(std::string_view json,
                                 std::vector<JsonMember>& members) {
  members.clear();
  std::string& padded = parser_->padded;
  padded.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
  ondemand::document document;
  if (const simdjson::error_code code =
          parser_->parser.iterate(padded.data(), json.size(), padded.size())
              .get(document)) {
    return ErrorWithoutPlace(code).value_or(
        NotOneObject(simdjson::error_message(code)));
  }
  bool complete = false;
  try {
    for (ondemand::field member : document.get_object()) {
      const std::string_view name = member.unescaped_key();
      TextCell value = ReadJsonValue(member.value(), 1);
      if (value.kind == TextCell::Kind::kNested) {
        value.text = parser_->Minify(
            {value.text.data(), document.current_location().value()});
      }
      members.push_back({name, value});
    }
    complete = true;
  } catch (const simdjson::simdjson_error& error) {
    if (auto known = ErrorWithoutPlace(error.error())) {
      return *std::move(known);
    }
  }
  // The document has a location only while some of it is left.
  const char* location = nullptr;
  if (document.current_location().get(location) != simdjson::SUCCESS) {
    return complete ? absl::OkStatus() : NotOneObject("it ends early");
  }
  const size_t read = std::min<size_t>(location - padded.data(), json.size());
  return NotOneObject(fmt::format(
      "it goes wrong near {} at column {}", Excerpt(json.substr(read)),
      utf8::CountCharacters(json.substr(0, read)) + 1));
}

}  // namespace deltaq::text
