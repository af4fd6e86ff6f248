#include "server/log/chunk.h"

#include "base/try.h"
#include "model/codec/package.h"
#include "server/format/parse.h"

namespace deltaq::server {

stored::Chunk MakeChunk(const RecordBatch& batch, uint32_t schema_version,
                        std::string package) {
  stored::Chunk chunk;
  chunk.set_schema_version(schema_version);
  for (size_t i = 0; i < batch.size() && !chunk.has_deletes(); ++i) {
    chunk.set_has_deletes(batch.mode(i) == RecordMode::kDelete);
  }
  chunk.set_package(package.empty() ? EncodePackage(batch)
                                    : std::move(package));
  return chunk;
}

absl::StatusOr<RecordBatch> DecodeChunk(const stored::Chunk& chunk,
                                        const Definition& definition,
                                        uint32_t version) {
  DQ_ASSIGN(const SchemaPtr own, definition.SchemaOf(chunk.schema_version()));
  RecordBatch batch(own);
  if (!DecodePackage(chunk.package(), batch).ok()) {
    return Damaged("records of " + definition.name() + " cannot be read");
  }
  return definition.Convert(std::move(batch), chunk.schema_version(), version);
}

}  // namespace deltaq::server
