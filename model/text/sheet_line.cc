#include "model/text/sheet_line.h"

#include "model/text/strings.h"

namespace deltaq::text {
namespace {

constexpr std::string_view kSumMark = "+";
constexpr std::string_view kSumBesideValuesMark = "?";
constexpr char kBareMark = '\'';
constexpr char kNumberMark = '#';
constexpr char kUnreadableMark = '!';
constexpr char kRepeatedMark = '^';

// A backslash and the letter stand for the character at the same index.
constexpr std::string_view kEscapedCharacters = "\\;\n\r";
constexpr std::string_view kEscapeLetters = "bsnr";

// REQUIRES: `storage` has the capacity for `text`, so earlier results stay
// valid.
std::string_view UnescapeSheetCell(std::string_view text,
                                   std::string& storage) {
  if (text.find('\\') == std::string_view::npos) {
    return text;
  }
  const size_t start = storage.size();
  for (size_t i = 0; i < text.size(); ++i) {
    storage += text[i] == '\\'
                   ? kEscapedCharacters[kEscapeLetters.find(text[++i])]
                   : text[i];
  }
  return std::string_view(storage).substr(start);
}

}  // namespace

void AppendSheetLine(std::span<const TextCell> cells, SheetSum sum,
                     std::string& out) {
  out += sum == SheetSum::kWholeRow       ? kSumMark
         : sum == SheetSum::kBesideValues ? kSumBesideValuesMark
                                          : "";
  for (const TextCell& cell : cells) {
    out.append(&cell == cells.data() ? 0 : 1, kSheetSeparator);
    if (cell.text.empty()) {
      continue;
    }
    out += cell.kind == TextCell::Kind::kNumber       ? kNumberMark
           : cell.kind == TextCell::Kind::kUnreadable ? kUnreadableMark
           : cell.kind == TextCell::Kind::kRepeated   ? kRepeatedMark
                                                      : kBareMark;
    for (const char c : cell.text) {
      if (c == '\\' || c == kSheetSeparator || c == '\n' || c == '\r') {
        out += '\\';
        out += kEscapeLetters[kEscapedCharacters.find(c)];
      } else {
        out += c;
      }
    }
  }
}

SheetSum SumOfSheetLine(std::string_view line) {
  return line.starts_with(kSumMark)               ? SheetSum::kWholeRow
         : line.starts_with(kSumBesideValuesMark) ? SheetSum::kBesideValues
                                                  : SheetSum::kNone;
}

void SplitSheetLine(std::string_view line, size_t columns, std::string& storage,
                    std::vector<TextCell>& cells) {
  Consume(line, kSumMark);
  Consume(line, kSumBesideValuesMark);
  cells.clear();
  storage.clear();
  storage.reserve(line.size());
  while (!line.empty()) {
    const std::string_view cell = line.substr(0, line.find(kSheetSeparator));
    line.remove_prefix(std::min(line.size(), cell.size() + 1));
    cells.push_back(
        {UnescapeSheetCell(cell.substr(cell.empty() ? 0 : 1), storage),
         cell.starts_with(kNumberMark)       ? TextCell::Kind::kNumber
         : cell.starts_with(kUnreadableMark) ? TextCell::Kind::kUnreadable
         : cell.starts_with(kRepeatedMark)   ? TextCell::Kind::kRepeated
                                             : TextCell::Kind::kBare});
  }
  cells.resize(std::max(columns, cells.size()), {{}, TextCell::Kind::kBare});
}

}  // namespace deltaq::text
