#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "files/input_file.h"

namespace deltaq::files {

// Returns the offset at which a file's records end: before the last
// `footer_lines` lines and any empty rows around them.
absl::StatusOr<uint64_t> FindContentEnd(const InputFile& file,
                                        uint32_t footer_lines);

// The lines of UTF-8 text, which end in LF, CRLF or CR. The file must outlive
// it. A copy reads on by itself.
class LineReader {
 public:
  // The start of a line.
  struct Place {
    uint64_t offset;
    uint64_t lines_before;
  };

  // Reads from `start`, and stops after the line that reaches the offset `end`.
  LineReader(const InputFile& file, uint64_t end, Place start = {0, 0})
      : file_(&file),
        end_(end),
        number_(start.lines_before),
        buffer_offset_(start.offset) {}

  // Moves to the next line. Returns false after the last one.
  absl::StatusOr<bool> Next();

  // These two are valid until Next.
  std::string_view text() const {
    return {buffer_.data() + begin_, buffer_.data() + stop_};
  }
  std::string_view ending() const {
    return {buffer_.data() + stop_, buffer_.data() + next_};
  }

  // The current line's number, from 1.
  uint64_t number() const { return number_; }
  // The offset at which the next line starts.
  uint64_t offset() const { return buffer_offset_ + next_; }
  Place place() const { return {offset(), number_}; }
  bool at_end() const { return offset() >= end_; }
  const InputFile& file() const { return *file_; }

 private:
  size_t FindLineEnd();
  absl::Status Refill();
  absl::Status CheckText() const;

  const InputFile* file_;
  uint64_t end_;
  uint64_t number_;
  std::string buffer_;
  uint64_t buffer_offset_;
  // In the buffer: the line, its ending, and what follows.
  size_t begin_ = 0;
  size_t stop_ = 0;
  size_t next_ = 0;
  // Cached positions of the next LF and CR in the buffer, or npos if it has
  // none. One that lies before `next_` is out of date.
  size_t line_feed_ = std::string::npos;
  size_t carriage_return_ = std::string::npos;
};

}  // namespace deltaq::files
