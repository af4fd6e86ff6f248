#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/try.h"
#include "files/row_scanner.h"
#include "fmt/format.h"
#include "model/text/json_splitter.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

class JsonScanner final : public RowScanner {
 public:
  explicit JsonScanner(LineReader lines) : lines_(std::move(lines)) {}

  std::unique_ptr<RowScanner> Clone() const override {
    auto clone = std::make_unique<JsonScanner>(lines_);
    clone->line_ = line_;
    clone->header_ = header_;
    clone->columns_ = columns_;
    return clone;
  }

  absl::StatusOr<bool> Next() override {
    is_misshapen_ = false;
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

  std::string RowText() const override { return std::string(lines_.text()); }
  const LineReader& lines() const override { return lines_; }
  bool has_header() const override { return false; }
  bool favours_points() const override { return true; }

 private:
  absl::Status ReadObject(std::string_view line) {
    if (text::Trim(line).starts_with('[')) {
      return RowError(
          "this is a JSON array, but the lines above are JSON Lines; a file "
          "has either one object a line, or one array");
    }
    if (const absl::Status split = splitter_.Split(line, members_);
        !split.ok()) {
      is_misshapen_ = true;
      cells_.assign(titles().size(), {});
      std::string_view problem = MessageOf(split);
      // An object of an array is no line of the user's file.
      const bool reworded =
          lines_.file().origin().is_json_array &&
          text::Consume(problem, "the line is not one JSON object");
      return RowError(
          fmt::format("{}{}", reworded ? "it is not valid JSON" : "", problem),
          ReasonOf(split));
    }
    cells_.assign(titles().size(), {});
    size_t column = 0;
    for (const auto& [name, value] : members_) {
      // Members mostly come in the order of the first line.
      if (column >= titles().size() || titles()[column] != name) {
        column = ColumnOf(name);
      }
      if (column == text::kMaxColumns) {
        return RowError(
            fmt::format("the file has over {} member names", text::kMaxColumns),
            Reason::kLimitExceeded);
      }
      if (cells_[column].kind != text::TextCell::Kind::kAbsent) {
        is_misshapen_ = true;
        return RowError(fmt::format("{} appears twice", text::Excerpt(name)));
      }
      cells_[column++] = value;
    }
    return absl::OkStatus();
  }

  size_t ColumnOf(std::string_view name) {
    const auto [entry, added] =
        columns_.try_emplace(std::string(name), titles().size());
    if (added) {
      header_.titles.emplace_back(name);
      cells_.emplace_back();
    }
    return entry->second;
  }

  LineReader lines_;
  text::JsonSplitter splitter_;
  std::vector<text::JsonMember> members_;
  absl::flat_hash_map<std::string, size_t> columns_;
};

}  // namespace

std::unique_ptr<RowScanner> ScanJsonLines(LineReader lines) {
  return std::make_unique<JsonScanner>(std::move(lines));
}

}  // namespace deltaq::files
