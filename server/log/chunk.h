#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "server/format/definition.h"

namespace deltaq::server {

// `package` is the batch's encoding if the caller has it, or else empty.
stored::Chunk MakeChunk(const RecordBatch& batch, uint32_t schema_version,
                        std::string package = {});

// The chunk's records under the schema of their own or a later version.
absl::StatusOr<RecordBatch> DecodeChunk(const stored::Chunk& chunk,
                                        const Definition& definition,
                                        uint32_t version);

}  // namespace deltaq::server
