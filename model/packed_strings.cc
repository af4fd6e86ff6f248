#include "model/packed_strings.h"

#include <lz4.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "model/type_ranges.h"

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

// One number for each string. Small packages need no allocation.
using PerString = absl::InlinedVector<int64_t, 8>;

constexpr auto kDigitPairs = [] {
  std::array<std::array<char, 2>, 100> pairs{};
  for (int i = 0; i < 100; ++i) {
    pairs[i] = {static_cast<char>('0' + i / 10),
                static_cast<char>('0' + i % 10)};
  }
  return pairs;
}();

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
  PerString lengths(ends.size());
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

int64_t ReadDigits(const char* digits, size_t width) {
  int64_t number = 0;
  for (; width % 8 != 0; --width) {
    number = number * 10 + (*digits++ - '0');
  }
  for (; width != 0; width -= 8, digits += 8) {
    // Joins eight digits into four pairs, two fours and one number.
    uint64_t word = 0;
    std::memcpy(&word, digits, sizeof word);
    word &= 0x0F0F0F0F0F0F0F0F;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    word = (word * 10000 + (word >> 32)) & 0xFFFFFFFF;
    number = number * 100'000'000 + static_cast<int64_t>(word);
  }
  return number;
}

void PutDigits(size_t count, std::string_view chars, std::string& out) {
  const size_t width = chars.size() / count;
  PerString numbers(count);
  const char* digits = chars.data();
  for (int64_t& number : numbers) {
    number = ReadDigits(digits, width);
    digits += width;
  }
  PutPacking(Packing::kDigits, out);
  out.push_back(static_cast<char>(width));
  PutIntegers(numbers, out);
}

// Returns false, and writes nothing, unless the strings repeat a lot.
bool PutDictionary(std::span<const int64_t> ends, std::string_view chars,
                   std::string& out) {
  if (ends.size() < kMinDictionaryStrings) {
    return false;
  }
  absl::flat_hash_map<std::string_view, int64_t> known;
  std::vector<int64_t> entry_ends;
  std::string entries;
  std::vector<int64_t> indexes(ends.size());
  int64_t begin = 0;
  for (size_t i = 0; i < ends.size(); begin = ends[i++]) {
    const std::string_view string(chars.data() + begin, ends[i] - begin);
    const auto [entry, added] = known.try_emplace(string, known.size());
    indexes[i] = entry->second;
    if (added) {
      const bool hopeless = i >= 128 && known.size() > i - i / 8;
      if (hopeless || known.size() > ends.size() / 2) {
        return false;
      }
      entry_ends.push_back(static_cast<int64_t>(entries.append(string).size()));
    }
  }
  PutPacking(Packing::kDictionary, out);
  PutVarint(entry_ends.size(), out);
  PutLengthsAndChars(entry_ends, entries, out);
  PutIntegers(indexes, out);
  return true;
}

void TakeLengthsAndChars(PackedReader& in, Packing packing, size_t max_bytes,
                         std::span<int64_t> ends, std::string& chars) {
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
    chars.append(in.Bytes(total));
    return;
  }
  const std::string_view block = in.Bytes(in.Varint());
  if (in.Require(packing == Packing::kLz4 && block.size() < total)) {
    chars.resize(first + total);
    const auto size = static_cast<int>(total);
    in.Require(LZ4_decompress_safe(block.data(), chars.data() + first,
                                   static_cast<int>(block.size()),
                                   size) == size);
  }
}

void TakeDigits(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                std::string& chars) {
  const size_t width = in.Byte();
  in.Integers(ends);
  if (!in.Require(width >= 1 && width <= kInt64Digits &&
                  ends.size() * width <= max_bytes)) {
    return;
  }
  size_t begin = chars.size();
  chars.resize(begin + ends.size() * width, '0');
  char* const data = chars.data();
  const auto limit = static_cast<uint64_t>(kPowersOfTen[width]);
  for (int64_t& end : ends) {
    auto number = static_cast<uint64_t>(end);
    if (!in.Require(number < limit)) {
      return;
    }
    begin += width;
    end = static_cast<int64_t>(begin);
    char* digit = data + begin;
    for (; number >= 10; number /= 100) {
      digit -= 2;
      std::memcpy(digit, kDigitPairs[number % 100].data(), 2);
    }
    if (number != 0) {
      digit[-1] = static_cast<char>('0' + number);
    }
  }
}

void TakeDictionary(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                    std::string& chars) {
  const uint64_t count = in.Varint();
  if (!in.Require(count >= 1 && count <= ends.size())) {
    return;
  }
  // Entry i lies between bounds i and i + 1.
  std::vector<int64_t> bounds(count + 1);
  std::string entries;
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

  // A copy of fixed size is much the faster, so both sides get room for one.
  constexpr size_t kShort = 16;
  entries.append(kShort, '\0');
  size_t begin = chars.size();
  chars.resize(begin + total + kShort);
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
  chars.resize(begin);
}

}  // namespace

void PutStrings(std::span<const int64_t> ends, std::string_view chars,
                std::string& out) {
  if (ends.empty()) {
    return;
  }
  if (AreDigitsOfOneWidth(ends, chars)) {
    PutDigits(ends.size(), chars, out);
  } else if (!PutDictionary(ends, chars, out)) {
    PutLengthsAndChars(ends, chars, out);
  }
}

void TakeStrings(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                 std::string& chars) {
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
