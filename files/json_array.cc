#include "files/json_array.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "files/expansion.h"
#include "fmt/format.h"
#include "model/text/json_array_splitter.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr size_t kJsonChunkBytes = 128 << 10;

}  // namespace

absl::StatusOr<bool> IsJsonArray(const InputFile& file,
                                 const FileFormat& format) {
  std::string start;
  DQ_TRY(file.Read(0, 4096, start));
  std::erase_if(start, absl::ascii_isspace);
  std::string_view tokens = start;
  text::Consume(tokens, text::kByteOrderMark);
  if (format.syntax) {
    return format.syntax == Syntax::kJsonLines && tokens.starts_with('[');
  }
  // The header of a CSV file may start with [ID].
  return tokens.starts_with("[{") || tokens == "[]" || tokens == "[" ||
         (tokens.starts_with('[') && file.HasJsonName());
}

absl::StatusOr<InputFile> JsonArrayAsLines(const InputFile& file) {
  DQ_ASSIGN(Expansion lines,
            Expansion::Start(file.name(), ExpansionLimit(file)));
  text::JsonArraySplitter splitter(kMaxLineBytes);
  uint64_t objects = 0;
  const auto located = [&](const absl::Status& error) {
    return file.ErrorAt(
        splitter.line(),
        fmt::format(
            "{}{}", MessageOf(error),
            objects == 0 ? "" : fmt::format(" (after object {})", objects)),
        ReasonOf(error));
  };
  std::string chunk;
  std::string line;
  for (uint64_t offset = 0; offset < file.size(); offset += chunk.size()) {
    chunk.clear();
    DQ_TRY(file.Read(offset, kJsonChunkBytes, chunk));
    std::string_view input = chunk;
    if (offset == 0) {
      text::Consume(input, text::kByteOrderMark);
    }
    while (!input.empty()) {
      const auto object = splitter.Next(input);
      if (!object.ok()) {
        return located(object.status());
      }
      if (object->has_value()) {
        // A tab is white space between tokens and a fault within a string, just
        // as a line end is.
        line = **object;
        std::ranges::replace_if(
            line, [](char c) { return c == '\n' || c == '\r'; }, '\t');
        DQ_TRY(lines.Append(line += '\n'));
        ++objects;
      }
    }
  }
  DQ_TRY(file.CheckUnchanged());
  if (const absl::Status end = splitter.Finish(); !end.ok()) {
    return located(end);
  }
  DQ_ASSIGN(InputFile converted, std::move(lines).Finish());
  converted.set_origin({.line_word = "object", .is_json_array = true});
  return converted;
}

}  // namespace deltaq::files
