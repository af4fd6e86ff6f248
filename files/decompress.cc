// This uses zlib and libzstd directly, because libarchive 3.6 does not verify
// gzip's checksum.

#include "files/decompress.h"

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "base/try.h"
#include "fmt/format.h"

namespace deltaq::files {
namespace {

constexpr size_t kDecompressBytes = 128 << 10;

struct DecoderStep {
  size_t taken;
  size_t written;
  bool ends_stream;
};

using Decoder = absl::FunctionRef<absl::StatusOr<DecoderStep>(
    std::string_view input, std::string& output)>;

absl::StatusOr<InputFile> Decompress(const InputFile& file,
                                     const ExpansionLimit& limit,
                                     Decoder decode) {
  DQ_ASSIGN(Expansion content, Expansion::Start(file.name(), limit));
  std::string input;
  std::string output(kDecompressBytes, '\0');
  for (uint64_t offset = 0, end = 0;;) {
    if (offset == end) {
      input.clear();
      DQ_TRY(file.Read(offset, kDecompressBytes, input));
      end += input.size();
    }
    DQ_ASSIGN(
        const DecoderStep step,
        decode(std::string_view(input).substr(input.size() - (end - offset)),
               output));
    offset += step.taken;
    DQ_TRY(content.Append({output.data(), step.written}));
    if (offset == file.size() && step.ends_stream) {
      return std::move(content).Finish();
    }
    if (step.taken == 0 && step.written == 0 && !step.ends_stream) {
      return DamageError(file.name(), "its compressed data ends early");
    }
  }
}

}  // namespace

absl::StatusOr<InputFile> DecompressGzip(const InputFile& file,
                                         const ExpansionLimit& limit) {
  constexpr int kOnlyGzip = 16;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kOnlyGzip) != Z_OK) {
    return absl::ResourceExhaustedError("zlib has no memory");
  }
  const absl::Cleanup closer = [&] { inflateEnd(&stream); };
  return Decompress(
      file, limit,
      [&](std::string_view input,
          std::string& output) -> absl::StatusOr<DecoderStep> {
        stream.next_in =
            reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
        stream.avail_in = input.size();
        stream.next_out = reinterpret_cast<Bytef*>(output.data());
        stream.avail_out = output.size();
        const int result = inflate(&stream, Z_NO_FLUSH);
        if (result == Z_STREAM_END) {
          inflateReset(&stream);
        } else if (result != Z_OK && result != Z_BUF_ERROR) {
          return DamageError(
              file.name(), stream.msg != nullptr ? stream.msg : zError(result));
        }
        return DecoderStep{input.size() - stream.avail_in,
                           output.size() - stream.avail_out,
                           result == Z_STREAM_END};
      });
}

absl::StatusOr<InputFile> DecompressZstd(const InputFile& file,
                                         const ExpansionLimit& limit) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(
      ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) {
    return absl::ResourceExhaustedError("libzstd has no memory");
  }
  return Decompress(
      file, limit,
      [&](std::string_view input,
          std::string& output) -> absl::StatusOr<DecoderStep> {
        ZSTD_inBuffer in{input.data(), input.size(), 0};
        ZSTD_outBuffer out{output.data(), output.size(), 0};
        const size_t result = ZSTD_decompressStream(context.get(), &out, &in);
        if (ZSTD_getErrorCode(result) ==
            ZSTD_error_frameParameter_windowTooLarge) {
          return Error(Reason::kLimitExceeded,
                       fmt::format("{} needs a zstd window of over 128 MiB; "
                                   "unpack it with `zstd -d --long=31`",
                                   file.name()));
        }
        if (ZSTD_isError(result) != 0) {
          return DamageError(file.name(), ZSTD_getErrorName(result));
        }
        return DecoderStep{in.pos, out.pos, result == 0};
      });
}

}  // namespace deltaq::files
