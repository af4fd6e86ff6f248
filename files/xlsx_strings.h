#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "files/xml_reader.h"

namespace deltaq::files {

// Collects the text of a shared or an inline string, which may be cut into runs
// with fonts of their own.
class RichText {
 public:
  // Returns false once the text is too long for a cell.
  bool Take(const XmlTag& tag);
  void Clear() { text_.clear(); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  // Japanese text carries its pronunciation, which is no part of the value.
  bool in_pronunciation_ = false;
};

// Appends `text` with the character for each escape such as _x000D_.
void AppendUnescaped(std::string_view text, std::string& out);

// The table of texts to which a workbook's cells refer by number. It grows with
// the rows, so only its start is kept in memory.
class SharedStrings {
 public:
  // Reads the archive's current file.
  static absl::StatusOr<SharedStrings> Read(ZipReader& zip,
                                            const ExpansionLimit& limit);

  uint64_t size() const { return size_; }
  // Replaces `out`. REQUIRES: index < size().
  absl::Status Get(uint64_t index, std::string& out) const;

 private:
  uint64_t size_ = 0;
  // The first strings, and the offset at which each starts and the last ends.
  std::string first_texts_;
  std::vector<uint32_t> first_offsets_ = {0};
  // The same for the others. There, a line end follows each text.
  std::optional<InputFile> later_texts_;
  std::optional<InputFile> later_offsets_;
};

}  // namespace deltaq::files
