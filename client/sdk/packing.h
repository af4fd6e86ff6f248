#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "deltaq/producer.h"

namespace deltaq {

// These limits count RecordBatch::bytes(), the size before compression. They
// keep a message below gRPC's default limit of 4 MiB.
inline constexpr size_t kPackageBytes = 1 << 20;
inline constexpr size_t kMessageBytes = 2 << 20;

// Encodes a batch as one package or, if it is large, as several. An empty batch
// also gives a package, so that the server still checks its DataSource.
absl::Status Pack(std::string_view source, const RecordBatch& records,
                  const std::function<absl::Status(v1::Records)>& take);

Receipt ReceiptFrom(const v1::PushResponse& response);

}  // namespace deltaq
