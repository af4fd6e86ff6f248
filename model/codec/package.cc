#include "model/codec/package.h"

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/internals.h"
#include "model/codec/packed_integers.h"
#include "model/codec/packed_strings.h"

// docs/package-format.md describes these bytes.

namespace deltaq {
namespace {

using internal::Words;
using Layout = Internals::Layout;
using Mark = Internals::Mark;

constexpr uint8_t kPackageVersion = 1;
constexpr uint64_t kMaxPackageBytes = uint64_t{1} << 30;

// A column's first byte is one of these, with or without the flag.
constexpr uint8_t kIntegerColumn = 0;
constexpr uint8_t kWideColumn = 1;
constexpr uint8_t kStringColumn = 2;
constexpr uint8_t kMarksFlag = 0x80;

// A record mode's number is its index here.
constexpr std::string_view kModeNumbers = " XNRADUVW";

uint8_t ColumnEncoding(Layout layout) {
  if (layout == Layout::kString) {
    return kStringColumn;
  }
  return layout == Layout::kWide ? kWideColumn : kIntegerColumn;
}

// Turns a wide number's high half into what it adds to its signed low half,
// which is nearly always zero, and back again.
int64_t FlipHighHalf(int64_t low, int64_t high) { return high ^ (low >> 63); }

void PutModes(const std::vector<RecordMode>& modes, std::string& out) {
  Words numbers(modes.size());
  std::ranges::transform(modes, numbers.begin(), [](RecordMode mode) {
    return mode == RecordMode::kAfter
               ? 0
               : std::ranges::find(kModeNumbers, static_cast<char>(mode)) -
                     kModeNumbers.begin();
  });
  PutIntegers(numbers, out);
}

void TakeModes(PackedReader& in, size_t records,
               std::vector<RecordMode>& modes) {
  Words numbers(records);
  in.Integers(std::span(numbers));
  modes.resize(modes.size() + records);
  RecordMode* mode = modes.data() + modes.size() - records;
  for (const int64_t number : numbers) {
    if (!in.Require(static_cast<uint64_t>(number) < kModeNumbers.size())) {
      return;
    }
    *mode++ = static_cast<RecordMode>(kModeNumbers[number]);
  }
}

void PutWide(std::span<const int64_t> words, std::string& out) {
  Words low(words.size() / 2);
  Words high(low.size());
  for (size_t i = 0; i < low.size(); ++i) {
    low[i] = words[2 * i];
    high[i] = FlipHighHalf(low[i], words[2 * i + 1]);
  }
  PutIntegers(low, out);
  PutIntegers(high, out);
}

void TakeWide(PackedReader& in, std::span<int64_t> words) {
  Words low(words.size() / 2);
  Words high(low.size());
  in.Integers(std::span(low));
  in.Integers(std::span(high));
  for (size_t i = 0; i < low.size(); ++i) {
    words[2 * i] = low[i];
    words[2 * i + 1] = FlipHighHalf(low[i], high[i]);
  }
}

size_t WordsPerRecord(const Column& column) {
  return Internals::layout(column) == Layout::kWide ? 2 : 1;
}

std::vector<int64_t> PresentWords(const Column& column) {
  const Words& words = Internals::words(column);
  const size_t stride = WordsPerRecord(column);
  std::vector<int64_t> present;
  present.reserve(words.size());
  for (size_t record = 0; record < column.size(); ++record) {
    for (size_t i = 0; i < stride && !column.is_null(record); ++i) {
      present.push_back(words[record * stride + i]);
    }
  }
  return present;
}

void PutColumn(const Column& column, std::string& out) {
  const uint8_t encoding = ColumnEncoding(Internals::layout(column));
  const std::vector<Mark>& marks = Internals::marks(column);
  const bool marked = std::ranges::any_of(
      marks, [](Mark mark) { return mark != Mark::kPresent; });
  out.push_back(static_cast<char>(encoding | (marked ? kMarksFlag : 0)));

  std::span<const int64_t> words = Internals::words(column);
  std::vector<int64_t> present;
  if (marked) {
    Words numbers(marks.size());
    std::ranges::transform(marks, numbers.begin(), [](Mark mark) {
      return static_cast<int64_t>(mark);
    });
    PutIntegers(numbers, out);
    present = PresentWords(column);
    words = present;
  }
  if (encoding == kStringColumn) {
    PutStrings(words, Internals::chars(column), out);
  } else if (encoding == kWideColumn) {
    PutWide(words, out);
  } else {
    PutIntegers(words, out);
  }
}

// Returns how many are present.
size_t TakeMarks(PackedReader& in, std::span<Mark> marks) {
  Words numbers(marks.size());
  in.Integers(std::span(numbers));
  std::ranges::transform(numbers, marks.begin(), [&](int64_t number) {
    in.Require(number >= 0 &&
               number <= static_cast<int64_t>(Mark::kUnchangedInMovedRow));
    return static_cast<Mark>(number);
  });
  return std::ranges::count(marks, Mark::kPresent);
}

// Moves the `present` values that begin at record `first` to their places.
void SpreadOverMarks(Column& column, size_t first, size_t present) {
  Words& words = Internals::words(column);
  const bool is_string = Internals::layout(column) == Layout::kString;
  const size_t stride = WordsPerRecord(column);
  size_t from = (first + present) * stride;
  for (size_t to = words.size(); to > from;) {
    --to;
    if (!column.is_null(to / stride)) {
      words[to] = words[--from];
    } else {
      words[to] = is_string && from > 0 ? words[from - 1] : 0;
    }
  }
}

// `string_bytes` is what the header leaves for strings, and is drawn on.
void TakeColumn(PackedReader& in, size_t records, size_t& string_bytes,
                Column& column) {
  const uint8_t encoding = ColumnEncoding(Internals::layout(column));
  const uint8_t head = in.Byte();
  if (!in.Require((head & ~kMarksFlag) == encoding)) {
    return;
  }
  const size_t first = column.size();
  size_t present = records;
  if (const bool marked = head != encoding; marked || column.has_nulls()) {
    std::vector<Mark>& marks = Internals::marks(column);
    marks.resize(first + records, Mark::kPresent);
    present = marked ? TakeMarks(in, std::span(marks).subspan(first)) : records;
  }

  const size_t stride = WordsPerRecord(column);
  const std::span words(Internals::words(column).Extend(records * stride),
                        present * stride);
  if (encoding == kStringColumn) {
    internal::Chars& chars = Internals::chars(column);
    const size_t before = chars.size();
    TakeStrings(in, string_bytes, words, chars);
    string_bytes -= chars.size() - before;
  } else if (encoding == kWideColumn) {
    TakeWide(in, words);
  } else {
    in.Integers(words);
  }
  SpreadOverMarks(column, first, present);
}

absl::Status MalformedPackage(std::string_view part) {
  return Error(Reason::kInvalidArgument,
               fmt::format("the package is malformed in {}, or was encoded "
                           "for other fields",
                           part));
}

absl::StatusOr<PackageSize> TakeHeader(PackedReader& in) {
  const uint8_t version = in.Byte();
  if (in.ok() && version != kPackageVersion) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the package has format {}, and this release "
                             "reads format {}",
                             version, kPackageVersion));
  }
  const uint64_t records = in.Varint();
  const uint64_t bytes = in.Varint();
  if (!in.Require(records <= bytes)) {
    return MalformedPackage("its header");
  }
  if (bytes > kMaxPackageBytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the package holds {} bytes, over the format's "
                             "limit of 1 GiB; send smaller batches",
                             bytes));
  }
  return PackageSize{records, bytes};
}

}  // namespace

std::string EncodePackage(const RecordBatch& batch) {
  const size_t bytes = batch.bytes();
  std::string out;
  out.reserve(bytes / 4 + 10 * batch.schema().size());
  out.push_back(static_cast<char>(kPackageVersion));
  PutVarint(batch.size(), out);
  PutVarint(bytes, out);
  PutModes(Internals::modes(batch), out);
  for (const Column& column : Internals::columns(batch)) {
    PutColumn(column, out);
  }
  return out;
}

std::string ReplaceModes(std::string_view package, const RecordBatch& batch) {
  PackedReader in(package);
  const absl::StatusOr<PackageSize> size = TakeHeader(in);
  DQ_CHECK(size.ok() && size->records == batch.size(),
           "the batch came from the package");
  std::string out(package.substr(0, package.size() - in.rest().size()));
  std::vector<RecordMode> replaced;
  TakeModes(in, batch.size(), replaced);
  PutModes(Internals::modes(batch), out);
  return out.append(in.rest());
}

absl::StatusOr<PackageSize> MeasurePackage(std::string_view package) {
  PackedReader in(package);
  return TakeHeader(in);
}

absl::Status DecodePackage(std::string_view package, RecordBatch& batch) {
  PackedReader in(package);
  DQ_ASSIGN(const PackageSize size, TakeHeader(in));
  const size_t fixed_bytes = size.records * Internals::fixed_bytes(batch);
  if (fixed_bytes > size.bytes) {
    return MalformedPackage("its header");
  }
  TakeModes(in, size.records, Internals::modes(batch));
  if (!in.ok()) {
    return MalformedPackage("its record modes");
  }
  size_t string_bytes = size.bytes - fixed_bytes;
  for (size_t field = 0; field < batch.schema().size(); ++field) {
    TakeColumn(in, size.records, string_bytes,
               Internals::columns(batch)[field]);
    if (!in.ok()) {
      return MalformedPackage("field " + batch.schema()[field].name);
    }
  }
  if (!in.at_end() || string_bytes != 0) {
    return MalformedPackage("its length");
  }
  return absl::OkStatus();
}

}  // namespace deltaq
