#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "deltaq/producer.h"

namespace deltaq {

// Sizes are RecordBatch::bytes(), so they hold however little LZ4 saves. With
// them, a message stays below the 4 MiB that gRPC takes by default.
inline constexpr size_t kPackageBytes = 1 << 20;
inline constexpr size_t kMessageBytes = 2 << 20;

// Encodes a batch as one package or, if it is large, as several. An empty batch
// is one too, so that its DataSource is still checked.
absl::Status Pack(std::string_view source, const RecordBatch& records,
                  const std::function<absl::Status(v1::Records)>& take);

Receipt ReceiptFrom(const v1::PushResponse& response);

}  // namespace deltaq
