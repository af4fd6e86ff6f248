#include "files/xlsx_strings.h"

#include <array>
#include <cstring>

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr size_t kMaxCellBytes = 4 << 20;
constexpr size_t kStringBytesInMemory = 8 << 20;

// Takes an escape from the front of `text`, and returns its UTF-16 code unit.
std::optional<char32_t> ConsumeEscape(std::string_view& text) {
  if (text.size() < 7 || !text.starts_with("_x") || text[6] != '_') {
    return std::nullopt;
  }
  const auto unit = text::ToInteger<uint16_t>(text.substr(2, 4), 16);
  text.remove_prefix(unit ? 7 : 0);
  return unit;
}

// Half of a surrogate pair is no character, so it stays as it is written.
std::optional<char32_t> ConsumeEscapedCharacter(std::string_view& text) {
  std::string_view rest = text;
  std::optional<char32_t> character = ConsumeEscape(rest);
  if (character && *character >= 0xD800 && *character < 0xE000) {
    const char32_t low = ConsumeEscape(rest).value_or(0);
    if (*character >= 0xDC00 || low < 0xDC00 || low >= 0xE000) {
      return std::nullopt;
    }
    character = 0x10000 + ((*character - 0xD800) << 10) + (low - 0xDC00);
  }
  text = rest;
  return character;
}

absl::Status AppendOffset(uint64_t offset, Expansion& offsets) {
  return offsets.Append(
      {reinterpret_cast<const char*>(&offset), sizeof offset});
}

}  // namespace

void AppendUnescaped(std::string_view text, std::string& out) {
  for (size_t at = 0; (at = text.find("_x")) != std::string_view::npos;) {
    out += text.substr(0, at);
    text.remove_prefix(at);
    if (const std::optional<char32_t> character =
            ConsumeEscapedCharacter(text)) {
      utf8::Append(*character, out);
    } else {
      out += '_';
      text.remove_prefix(1);
    }
  }
  out += text;
}

bool RichText::Take(const XmlTag& tag) {
  if (tag.name == "rPh") {
    in_pronunciation_ = tag.Opens("rPh");
  } else if (tag.Closes("t") && !in_pronunciation_) {
    AppendUnescaped(tag.text, text_);
  }
  return text_.size() <= kMaxCellBytes;
}

absl::StatusOr<SharedStrings> SharedStrings::Read(ZipReader& zip,
                                                  const ExpansionLimit& limit) {
  const std::string& name = zip.file().name();
  DQ_ASSIGN(Expansion texts, Expansion::Start(name, limit));
  DQ_ASSIGN(Expansion offsets, Expansion::Start(name, limit));
  DQ_TRY(AppendOffset(0, offsets));
  SharedStrings strings;
  RichText item;
  DQ_TRY(ReadXml(zip, [&](const XmlTag& tag) {
    if (!item.Take(tag)) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("{} has a text of over {} MiB", name,
                               kMaxCellBytes >> 20));
    }
    if (!tag.Closes("si")) {
      return absl::OkStatus();
    }
    if (strings.first_texts_.size() + sizeof(uint32_t) * ++strings.size_ <
        kStringBytesInMemory) {
      strings.first_texts_ += item.text();
      strings.first_offsets_.push_back(strings.first_texts_.size());
    } else {
      DQ_TRY(texts.Append(item.text()));
      DQ_TRY(texts.Append("\n"));
      DQ_TRY(AppendOffset(texts.size(), offsets));
    }
    item.Clear();
    return absl::OkStatus();
  }));
  DQ_ASSIGN(strings.later_texts_, std::move(texts).Finish());
  DQ_ASSIGN(strings.later_offsets_, std::move(offsets).Finish());
  return strings;
}

absl::Status SharedStrings::Get(uint64_t index, std::string& out) const {
  const uint64_t in_memory = first_offsets_.size() - 1;
  if (index < in_memory) {
    out.assign(first_texts_, first_offsets_[index],
               first_offsets_[index + 1] - first_offsets_[index]);
    return absl::OkStatus();
  }
  std::array<uint64_t, 2> range{};
  out.clear();
  DQ_TRY(later_offsets_->Read((index - in_memory) * sizeof(uint64_t),
                              sizeof range, out));
  std::memcpy(range.data(), out.data(), sizeof range);
  out.clear();
  return later_texts_->Read(range[0], range[1] - range[0] - 1, out);
}

}  // namespace deltaq::files
