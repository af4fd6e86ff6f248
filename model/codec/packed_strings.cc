#include "model/codec/packed_strings.h"

#include <lz4.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <numeric>
#include <string_view>
#include <vector>

#include "model/types/digits.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// A block's first byte.
enum class Packing : uint8_t {
  kPlain = 0,
  kLz4 = 1,
  kDigits = 2,
  kDictionary = 3,
};

// Below these, the attempt costs more than it can save.
constexpr size_t kMinLz4Bytes = 128;
constexpr size_t kMinDictionaryStrings = 16;

using internal::Chars;
using internal::Words;

void PutPacking(Packing packing, std::string& out) {
  out.push_back(static_cast<char>(packing));
}

// Returns false, and writes nothing, unless LZ4 saves an eighth.
bool PutLz4(std::string_view chars, std::string& out) {
  if (chars.size() < kMinLz4Bytes || chars.size() > LZ4_MAX_INPUT_SIZE) {
    return false;
  }
  const auto size = static_cast<int>(chars.size());
  const int room = LZ4_compressBound(size);
  const auto block = std::make_unique_for_overwrite<char[]>(room);
  const int packed =
      LZ4_compress_default(chars.data(), block.get(), size, room);
  if (packed > size - size / 8) {
    return false;
  }
  PutVarint(packed, out);
  out.append(block.get(), packed);
  return true;
}

void PutLengthsAndChars(std::span<const int64_t> ends, std::string_view chars,
                        std::string& out) {
  Words lengths(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), lengths.begin());
  const size_t head = out.size();
  PutPacking(Packing::kLz4, out);
  PutIntegers(lengths, out);
  if (!PutLz4(chars, out)) {
    out[head] = static_cast<char>(Packing::kPlain);
    out.append(chars);
  }
}

bool AreDigitsOfOneWidth(std::span<const int64_t> ends,
                         std::string_view chars) {
  const int64_t width = ends[0];
  if (width == 0 || width > kInt64Digits ||
      !AllDigits(chars.substr(0, width))) {
    return false;
  }
  int64_t expected = 0;
  return std::ranges::all_of(
             ends, [&](int64_t end) { return end == (expected += width); }) &&
         AllDigits(chars);
}

void PutDigits(size_t count, std::string_view chars, std::string& out) {
  const size_t width = chars.size() / count;
  Words numbers(count);
  const char* digits = chars.data();
  for (int64_t& number : numbers) {
    number = ReadDigits(digits, width);
    digits += width;
  }
  PutPacking(Packing::kDigits, out);
  out.push_back(static_cast<char>(width));
  PutIntegers(numbers, out);
}

// Numbers distinct strings in the order of their first coming. They lie in a
// Chars.
class Dictionary {
 public:
  explicit Dictionary(size_t strings)
      : slots_(std::bit_ceil(strings)),
        shift_(64 - std::countr_zero(slots_.size())) {}

  const std::vector<std::string_view>& entries() const { return entries_; }

  // Negative if too many strings share a hash.
  int64_t NumberOf(std::string_view string) {
    constexpr size_t kMaxProbes = 64;
    // A short string is its own hash.
    uint64_t hash = 0;
    const bool is_short = string.size() < sizeof hash;
    if (is_short) {
      std::memcpy(&hash, string.data(), sizeof hash);
      hash = (hash & ((uint64_t{1} << 8 * string.size()) - 1)) << 8 |
             string.size();
    } else {
      hash = XXH3_64bits(string.data(), string.size()) | 0xFF;
    }
    const size_t home = hash * 0x9E3779B97F4A7C15 >> shift_;
    for (size_t probe = 0; probe < kMaxProbes; ++probe) {
      uint32_t& slot = slots_[(home + probe) & (slots_.size() - 1)];
      if (slot == 0) {
        entries_.push_back(string);
        hashes_.push_back(hash);
        slot = entries_.size();
        return slot - 1;
      }
      if (hashes_[slot - 1] == hash &&
          (is_short || entries_[slot - 1] == string)) {
        return slot - 1;
      }
    }
    return -1;
  }

 private:
  // Zero, or one more than a number.
  std::vector<uint32_t> slots_;
  const int shift_;
  std::vector<std::string_view> entries_;
  std::vector<uint64_t> hashes_;
};

// Returns false, and writes nothing, unless the strings repeat a lot.
bool PutDictionary(std::span<const int64_t> ends, std::string_view chars,
                   std::string& out) {
  if (ends.size() < kMinDictionaryStrings) {
    return false;
  }
  Dictionary dictionary(ends.size());
  Words indexes(ends.size());
  int64_t begin = 0;
  for (size_t i = 0; i < ends.size(); begin = ends[i++]) {
    indexes[i] =
        dictionary.NumberOf({chars.data() + begin, chars.data() + ends[i]});
    const size_t known = dictionary.entries().size();
    if (indexes[i] < 0 || known > ends.size() / 2 ||
        (i >= 128 && known > i - i / 8)) {
      return false;
    }
  }
  std::vector<int64_t> entry_ends;
  std::string entries;
  for (const std::string_view entry : dictionary.entries()) {
    entry_ends.push_back(std::ssize(entries.append(entry)));
  }
  PutPacking(Packing::kDictionary, out);
  PutVarint(entry_ends.size(), out);
  PutLengthsAndChars(entry_ends, entries, out);
  PutIntegers(indexes, out);
  return true;
}

void TakeLengthsAndChars(PackedReader& in, Packing packing, size_t max_bytes,
                         std::span<int64_t> ends, Chars& chars) {
  in.Integers(ends);
  const size_t first = chars.size();
  size_t total = 0;
  for (int64_t& end : ends) {
    if (!in.Require(static_cast<uint64_t>(end) <= max_bytes - total)) {
      return;
    }
    total += end;
    end = static_cast<int64_t>(first + total);
  }
  if (packing == Packing::kPlain) {
    const std::string_view plain = in.Bytes(total);
    chars.Append(plain.data(), plain.size());
    return;
  }
  const std::string_view block = in.Bytes(in.Varint());
  if (in.Require(packing == Packing::kLz4 && block.size() < total)) {
    const auto size = static_cast<int>(total);
    in.Require(LZ4_decompress_safe(block.data(), chars.Extend(total),
                                   static_cast<int>(block.size()),
                                   size) == size);
  }
}

void TakeDigits(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                Chars& chars) {
  const size_t width = in.Byte();
  in.Integers(ends);
  if (!in.Require(width >= 1 && width <= kInt64Digits &&
                  ends.size() * width <= max_bytes)) {
    return;
  }
  size_t begin = chars.size();
  chars.Extend(ends.size() * width);
  char* const data = chars.data();
  const auto limit = static_cast<uint64_t>(kPowersOfTen[width]);
  bool all_fit = true;
  for (int64_t& end : ends) {
    const auto number = static_cast<uint64_t>(end);
    all_fit &= number < limit;
    WriteDigits(number, width, data + begin);
    begin += width;
    end = static_cast<int64_t>(begin);
  }
  in.Require(all_fit);
}

void TakeDictionary(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                    Chars& chars) {
  const uint64_t count = in.Varint();
  if (!in.Require(count >= 1 && count <= ends.size())) {
    return;
  }
  // Entry i lies between bounds i and i + 1.
  Words bounds(count + 1);
  bounds[0] = 0;
  Chars entries;
  TakeLengthsAndChars(in, static_cast<Packing>(in.Byte()), max_bytes,
                      std::span(bounds).subspan(1), entries);
  in.Integers(ends);
  size_t total = 0;
  for (const int64_t index : ends) {
    if (!in.Require(static_cast<uint64_t>(index) < count)) {
      return;
    }
    total += bounds[index + 1] - bounds[index];
  }
  if (!in.Require(total <= max_bytes)) {
    return;
  }

  // A copy of fixed size is much the faster.
  constexpr size_t kShort = Chars::kSlackBytes;
  size_t begin = chars.size();
  chars.Extend(total);
  char* const data = chars.data();
  for (int64_t& end : ends) {
    const char* entry = entries.data() + bounds[end];
    const size_t length = bounds[end + 1] - bounds[end];
    if (length <= kShort) {
      std::memcpy(data + begin, entry, kShort);
    } else {
      std::memcpy(data + begin, entry, length);
    }
    begin += length;
    end = static_cast<int64_t>(begin);
  }
}

}  // namespace

void PutStrings(std::span<const int64_t> ends, const Chars& buffer,
                std::string& out) {
  if (ends.empty()) {
    return;
  }
  const std::string_view chars(buffer.data(), buffer.size());
  if (AreDigitsOfOneWidth(ends, chars)) {
    PutDigits(ends.size(), chars, out);
  } else if (!PutDictionary(ends, chars, out)) {
    PutLengthsAndChars(ends, chars, out);
  }
}

void TakeStrings(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                 Chars& chars) {
  if (ends.empty()) {
    return;
  }
  const auto packing = static_cast<Packing>(in.Byte());
  if (packing == Packing::kDigits) {
    TakeDigits(in, max_bytes, ends, chars);
  } else if (packing == Packing::kDictionary) {
    TakeDictionary(in, max_bytes, ends, chars);
  } else {
    TakeLengthsAndChars(in, packing, max_bytes, ends, chars);
  }
}

}  // namespace deltaq
