// A parser of its own, because JSON libraries turn numbers into doubles.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/try.h"
#include "base/utf8.h"
#include "client/files/row_scanner.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr int kMaxJsonDepth = 64;

// The tokens of one line. A call that returns false leaves `rest` at the fault.
class JsonTokens {
 public:
  // Strings with escapes are rewritten into `unescaped`.
  JsonTokens(std::string_view line, std::string& unescaped)
      : rest_(line), unescaped_(unescaped) {
    // They only shrink, so that views of it stay valid.
    unescaped_.clear();
    unescaped_.reserve(line.size());
  }

  std::string_view rest() const { return rest_; }
  bool too_deep() const { return depth_ > kMaxJsonDepth; }

  bool AtEnd() {
    SkipSpace();
    return rest_.empty();
  }

  bool Take(char token) {
    SkipSpace();
    return text::Consume(rest_, {&token, 1});
  }

  // Calls `visit(name, value)` for each member.
  template <typename Visit>
  bool TakeObject(const Visit& visit) {
    return TakeList('{', '}', [&] {
      std::string_view name;
      text::TextCell value;
      return TakeString(name) && Take(':') && TakeValue(value) &&
             visit(name, value);
    });
  }

 private:
  void SkipSpace() {
    while (text::Consume(rest_, " ") || text::Consume(rest_, "\t")) {
    }
  }

  template <typename TakeItem>
  bool TakeList(char open, char close, const TakeItem& take_item) {
    if (!Take(open) || ++depth_ > kMaxJsonDepth) {
      return false;
    }
    for (bool first = true; !Take(close); first = false) {
      if ((!first && !Take(',')) || !take_item()) {
        return false;
      }
    }
    --depth_;
    return true;
  }

  bool TakeValue(text::TextCell& cell) {
    if (AtEnd()) {
      return false;
    }
    const std::string_view start = rest_;
    bool taken = true;
    if (start[0] == '"') {
      cell.kind = text::TextCell::Kind::kQuoted;
      return TakeString(cell.text);
    }
    if (start[0] == '{' || start[0] == '[') {
      cell.kind = text::TextCell::Kind::kNested;
      taken = SkipNested();
    } else if (text::Consume(rest_, "null")) {
      cell.kind = text::TextCell::Kind::kNull;
      return true;
    } else if (text::Consume(rest_, "true") || text::Consume(rest_, "false")) {
      cell.kind = text::TextCell::Kind::kBare;
    } else {
      cell.kind = text::TextCell::Kind::kNumber;
      taken = SkipNumber();
    }
    cell.text = start.substr(0, start.size() - rest_.size());
    return taken;
  }

  bool SkipNested() {
    if (rest_[0] == '{') {
      return TakeObject(
          [](std::string_view, const text::TextCell&) { return true; });
    }
    text::TextCell item;
    return TakeList('[', ']', [&] { return TakeValue(item); });
  }

  bool SkipNumber() {
    text::Consume(rest_, "-");
    if (text::ConsumeDigits(rest_).empty() ||
        (text::Consume(rest_, ".") && text::ConsumeDigits(rest_).empty())) {
      return false;
    }
    if (!text::Consume(rest_, "e") && !text::Consume(rest_, "E")) {
      return true;
    }
    if (!text::Consume(rest_, "+")) {
      text::Consume(rest_, "-");
    }
    return !text::ConsumeDigits(rest_).empty();
  }

  std::string_view TakePlain() {
    size_t size = 0;
    while (size < rest_.size() && rest_[size] != '"' && rest_[size] != '\\') {
      ++size;
    }
    const std::string_view plain = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return plain;
  }

  bool TakeString(std::string_view& text) {
    if (!Take('"')) {
      return false;
    }
    text = TakePlain();
    if (rest_.starts_with('\\')) {
      const size_t begin = unescaped_.size();
      unescaped_ += text;
      while (text::Consume(rest_, "\\")) {
        if (!TakeEscape()) {
          return false;
        }
        unescaped_ += TakePlain();
      }
      text = std::string_view(unescaped_).substr(begin);
    }
    return text::Consume(rest_, "\"");
  }

  bool TakeEscape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    const size_t letter =
        rest_.empty() ? std::string_view::npos : kLetters.find(rest_[0]);
    if (letter != std::string_view::npos) {
      unescaped_ += kMeanings[letter];
      rest_.remove_prefix(1);
      return true;
    }
    std::optional<char32_t> code = TakeCodeUnit("u");
    if (code && (*code & 0xF800) == 0xD800) {
      const std::optional<char32_t> low = TakeCodeUnit("\\u");
      if (*code >= 0xDC00 || !low || (*low & 0xFC00) != 0xDC00) {
        return false;
      }
      code = 0x10000 + ((*code & 0x3FF) << 10) + (*low & 0x3FF);
    }
    if (code) {
      utf8::Append(*code, unescaped_);
    }
    return code.has_value();
  }

  std::optional<char32_t> TakeCodeUnit(std::string_view prefix) {
    if (!text::Consume(rest_, prefix) || rest_.size() < 4) {
      return std::nullopt;
    }
    const auto unit = text::ToInteger<uint16_t>(rest_.substr(0, 4), 16);
    rest_.remove_prefix(4);
    return unit;
  }

  std::string_view rest_;
  std::string& unescaped_;
  int depth_ = 0;
};

class JsonScanner final : public RowScanner {
 public:
  explicit JsonScanner(LineReader lines) : RowScanner(std::move(lines)) {}

  std::unique_ptr<RowScanner> Clone() const override {
    return std::make_unique<JsonScanner>(*this);
  }

  absl::StatusOr<bool> Next() override {
    do {
      DQ_ASSIGN(const bool more, lines_.Next());
      if (!more) {
        return false;
      }
    } while (text::Trim(lines_.text()).empty());
    line_ = lines_.number();
    DQ_TRY(ReadObject(lines_.text()));
    return true;
  }

  bool has_header() const override { return false; }
  bool favours_points() const override { return true; }

 private:
  absl::Status ReadObject(std::string_view text) {
    std::ranges::fill(cells_, text::TextCell{});
    JsonTokens tokens(text, unescaped_);
    absl::Status refusal;
    size_t column = 0;
    const bool taken =
        tokens.TakeObject([&](auto name, const text::TextCell& value) {
          // Members mostly come in the order of the first line.
          if (column >= titles_.size() || titles_[column] != name) {
            column = ColumnOf(name);
          }
          if (column == text::kMaxColumns) {
            refusal = RowError(fmt::format("the file has over {} member names",
                                           text::kMaxColumns),
                               Reason::kLimitExceeded);
          } else if (cells_[column].kind != text::TextCell::Kind::kAbsent) {
            refusal =
                RowError(fmt::format("{} appears twice", text::Excerpt(name)));
          } else {
            cells_[column++] = value;
          }
          return refusal.ok();
        });
    if (!refusal.ok() || (taken && tokens.AtEnd())) {
      return refusal;
    }
    return SyntaxError(text, tokens);
  }

  size_t ColumnOf(std::string_view name) {
    const auto [entry, added] =
        columns_.try_emplace(std::string(name), titles_.size());
    if (added) {
      titles_.emplace_back(name);
      cells_.emplace_back();
    }
    return entry->second;
  }

  absl::Status SyntaxError(std::string_view text,
                           const JsonTokens& tokens) const {
    if (tokens.too_deep()) {
      return RowError(
          fmt::format("the JSON nests deeper than {} levels", kMaxJsonDepth),
          Reason::kLimitExceeded);
    }
    if (text::Trim(text).starts_with('[')) {
      return RowError(
          "this is a JSON array, but JSON Lines has one object a line; "
          "`jq -c '.[]'` converts it");
    }
    const std::string_view rest = tokens.rest();
    return RowError(fmt::format(
        "the line is not one JSON object: {} at column {}",
        rest.empty() ? "it ends early" : "it has " + text::Excerpt(rest),
        utf8::CountCharacters(text) - utf8::CountCharacters(rest) + 1));
  }

  absl::flat_hash_map<std::string, size_t> columns_;
  std::string unescaped_;
};

}  // namespace

std::unique_ptr<RowScanner> ScanJsonLines(LineReader lines) {
  return std::make_unique<JsonScanner>(std::move(lines));
}

}  // namespace deltaq::files
