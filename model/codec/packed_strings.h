#pragma once

// The string blocks of docs/package-format.md.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "deltaq/internal_buffer.h"
#include "model/codec/packed_integers.h"

namespace deltaq {

// String i ends at ends[i] in `buffer`, and begins where the one before ends.
// The block does not hold the count. An empty one takes no bytes.
void PutStrings(std::span<const int64_t> ends, const internal::Chars& buffer,
                std::string& out);

// Appends ends.size() strings, of at most `max_bytes` together, to `chars`, and
// notes where they end in it.
void TakeStrings(PackedReader& in, size_t max_bytes, std::span<int64_t> ends,
                 internal::Chars& chars);

}  // namespace deltaq
