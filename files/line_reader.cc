#include "files/line_reader.h"

#include <algorithm>

#include "base/try.h"
#include "base/utf8.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {

absl::StatusOr<uint64_t> FindContentEnd(const InputFile& file,
                                        uint32_t footer_lines) {
  constexpr uint64_t kTailBytes = 256 << 10;
  const uint64_t start = file.size() - std::min(file.size(), kTailBytes);
  std::string bytes;
  DQ_TRY(file.Read(start, kTailBytes, bytes));
  std::string_view tail = bytes;
  // Npos + 1 is 0.
  const auto drop_empty_rows = [&] {
    tail = tail.substr(0, tail.find_last_not_of(" \t\r\n,;|\x1A") + 1);
  };
  drop_empty_rows();
  for (uint32_t dropped = 0; dropped < footer_lines; ++dropped) {
    const size_t ending = tail.find_last_of("\r\n");
    if (ending == std::string_view::npos) {
      return Error(Reason::kInvalidRecord,
                   fmt::format("{} has no footer of {} lines; check "
                               "--skip-footer",
                               file.name(), footer_lines));
    }
    const bool crlf = tail.substr(0, ending + 1).ends_with("\r\n");
    tail = tail.substr(0, crlf ? ending - 1 : ending);
  }
  drop_empty_rows();
  return start + tail.size();
}

absl::StatusOr<bool> LineReader::Next() {
  if (at_end()) {
    return false;
  }
  ++number_;
  size_t stop = FindLineEnd();
  // A CR at the buffer's end may be half of a CRLF.
  while (stop + 1 >= buffer_.size() && stop - next_ <= kMaxLineBytes &&
         buffer_offset_ + buffer_.size() < file_->size()) {
    DQ_TRY(Refill());
    stop = FindLineEnd();
  }
  if (stop - next_ > kMaxLineBytes) {
    return file_->ErrorAt(
        number_,
        fmt::format("the line is longer than {} MiB", kMaxLineBytes >> 20),
        Reason::kLimitExceeded);
  }
  begin_ = next_;
  stop_ = stop;
  next_ = std::min(
      buffer_.size(),
      stop + (std::string_view(buffer_).substr(stop, 2) == "\r\n" ? 2 : 1));
  if (number_ == 1 && text().starts_with(text::kByteOrderMark)) {
    begin_ += text::kByteOrderMark.size();
  }
  DQ_TRY(CheckText());
  return true;
}

size_t LineReader::FindLineEnd() {
  if (line_feed_ < next_) {
    line_feed_ = buffer_.find('\n', next_);
  }
  if (carriage_return_ < next_) {
    carriage_return_ = buffer_.find('\r', next_);
  }
  return std::min({line_feed_, carriage_return_, buffer_.size()});
}

absl::Status LineReader::Refill() {
  buffer_.erase(0, next_);
  buffer_offset_ += next_;
  next_ = 0;
  const uint64_t unread = buffer_offset_ + buffer_.size();
  const uint64_t wanted =
      std::clamp<uint64_t>(end_ - std::min(end_, unread), 1 << 10, 128 << 10);
  DQ_TRY(file_->Read(unread, std::max(wanted, buffer_.size()), buffer_));
  line_feed_ = buffer_.find('\n');
  carriage_return_ = buffer_.find('\r');
  return absl::OkStatus();
}

absl::Status LineReader::CheckText() const {
  const std::string_view line = text();
  const size_t valid = utf8::ValidPrefixSize(line);
  if (valid == line.size()) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{}, {} {}, column {}: the byte 0x{:02X} is not UTF-8; name "
                  "the file's encoding, such as --encoding windows-1252 or "
                  "--encoding utf-16",
                  file_->name(), file_->origin().line_word, number_,
                  utf8::CountCharacters(line.substr(0, valid)) + 1,
                  static_cast<unsigned char>(line[valid])));
}

}  // namespace deltaq::files
