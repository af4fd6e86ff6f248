#include "model/arrow/body.h"

#include <lz4frame.h>
#include <zstd.h>

#include <optional>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "model/arrow/ipc_generated.h"

namespace deltaq::arrow {
namespace {

// Hands out the elements of a vector in the metadata, which the verifier does
// not require to be aligned.
template <typename Element>
class Elements {
 public:
  template <typename Vector>
  explicit Elements(const Vector* vector) {
    if (vector != nullptr) {
      bytes_ = {reinterpret_cast<const char*>(vector->Data()),
                vector->size() * sizeof(Element)};
    }
  }

  bool empty() const { return bytes_.empty(); }

  absl::StatusOr<Element> Take() {
    if (empty()) {
      return Malformed("a batch has fewer parts than its schema calls for");
    }
    const auto element = Load<Element>(bytes_.data());
    bytes_.remove_prefix(sizeof element);
    return element;
  }

 private:
  std::string_view bytes_;
};

bool DecompressLz4(std::string_view packed, std::span<char> out) {
  LZ4F_dctx* made = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&made, LZ4F_VERSION)) != 0) {
    return false;
  }
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)>
      context(made, &LZ4F_freeDecompressionContext);
  size_t written = out.size();
  size_t read = packed.size();
  return LZ4F_decompress(context.get(), out.data(), &written, packed.data(),
                         &read, nullptr) == 0 &&
         written == out.size();
}

bool Decompress(ipc::Codec codec, std::string_view packed,
                std::span<char> out) {
  if (codec == ipc::Codec::Lz4Frame) {
    return DecompressLz4(packed, out);
  }
  return codec == ipc::Codec::Zstd &&
         ZSTD_decompress(out.data(), out.size(), packed.data(),
                         packed.size()) == out.size();
}

// Hands out the buffers of a body in their order.
class Buffers {
 public:
  Buffers(const ipc::Batch& batch, Body& body, uint64_t& room)
      : places_(batch.buffers()),
        compression_(batch.compression()),
        body_(body),
        unclaimed_bytes_(body.bytes.size()),
        room_(room) {}

  bool empty() const { return places_.empty(); }

  absl::StatusOr<std::string_view> Take() {
    DQ_ASSIGN(const ipc::Buffer place, places_.Take());
    const auto offset = static_cast<uint64_t>(place.offset());
    const auto length = static_cast<uint64_t>(place.length());
    // Columns that shared their buffers would make checking them quadratic.
    if (length > unclaimed_bytes_ || offset > body_.bytes.size() - length) {
      return Malformed("a buffer lies outside its batch, or over another");
    }
    unclaimed_bytes_ -= length;
    const std::string_view bytes = body_.bytes.substr(offset, length);
    return compression_ == nullptr || bytes.empty() ? bytes : Expand(bytes);
  }

 private:
  // A compressed buffer starts with its full size, or with -1 if the writer has
  // left it as it was.
  absl::StatusOr<std::string_view> Expand(std::string_view bytes) {
    if (bytes.size() < sizeof(int64_t) || compression_->method() != 0) {
      return Malformed("a compressed buffer lacks its size");
    }
    const auto size = Load<int64_t>(bytes.data());
    bytes.remove_prefix(sizeof size);
    if (size == -1 || size == 0) {
      return size == 0 ? std::string_view() : bytes;
    }
    if (static_cast<uint64_t>(size) > room_) {
      return BatchTooLarge();
    }
    room_ -= size;
    const std::span<char> out(
        body_.decompressed
            .emplace_back(std::make_unique_for_overwrite<char[]>(size))
            .get(),
        size);
    if (!Decompress(compression_->codec(), bytes, out)) {
      return Malformed("a compressed buffer is damaged");
    }
    return std::string_view(out.data(), out.size());
  }

  Elements<ipc::Buffer> places_;
  const ipc::Compression* compression_;
  Body& body_;
  uint64_t unclaimed_bytes_;
  uint64_t& room_;
};

absl::StatusOr<uint64_t> CountBuffers(const Type& type,
                                      Elements<uint64_t>& counts_of_views) {
  switch (type.layout) {
    case Type::Layout::kNone:
      return 0;
    case Type::Layout::kOffsets:
      return 3;
    case Type::Layout::kViews: {
      DQ_ASSIGN(const uint64_t count, counts_of_views.Take());
      return 2 + std::min<uint64_t>(count, UINT32_MAX);
    }
    default:
      return 2;
  }
}

}  // namespace

absl::Status BatchTooLarge() {
  return Error(Reason::kLimitExceeded,
               "an Arrow batch and its dictionaries may have at most 2 GiB and "
               "2^31 rows; write smaller batches");
}

absl::StatusOr<std::vector<Array>> ReadArrays(const ipc::Batch& batch,
                                              std::span<const Type> types,
                                              Body& body, uint64_t& room) {
  if (static_cast<uint64_t>(batch.length()) > INT32_MAX) {
    return BatchTooLarge();
  }
  Elements<ipc::Node> nodes(batch.nodes());
  Elements<uint64_t> counts_of_views(batch.view_buffer_counts());
  Buffers buffers(batch, body, room);
  std::vector<Array> arrays;
  for (const Type& type : types) {
    DQ_ASSIGN(const ipc::Node node, nodes.Take());
    if (node.length() != batch.length()) {
      return Malformed("the columns of a batch differ in length");
    }
    DQ_ASSIGN(const uint64_t count, CountBuffers(type, counts_of_views));
    std::vector<std::string_view> taken;
    while (taken.size() < count) {
      DQ_ASSIGN(taken.emplace_back(), buffers.Take());
    }
    DQ_ASSIGN(
        arrays.emplace_back(),
        Array::Make(type, node.length(), node.null_count(), std::move(taken)));
  }
  if (!nodes.empty() || !buffers.empty()) {
    return Malformed("a batch has more parts than its schema calls for");
  }
  return arrays;
}

}  // namespace deltaq::arrow
