#pragma once

#include <cstdint>
#include <optional>

#include "deltaq/v1/consumer.pb.h"
#include "model/rules/net_change.h"
#include "server/commit/staging.h"
#include "server/log/pieces.h"
#include "server/log/segment.h"
#include "server/state/staged_content.h"

namespace deltaq::server {

// Whether a delta's part is to be netted.
bool IsNetted(v1::Netting netting, const stored::Request::Part& part,
              const Source& source);

// Writes the net changes of a delta's part as its copy, in bounded memory. It
// sorts the records by key as a snapshot's are sorted, and then nets each key.
class NetCopy {
 public:
  // REQUIRES: the part's copy has its id from `staging`, and `definition` is
  // the one that the part was planned with.
  NetCopy(System& system, Staging& staging, DefinitionPtr definition,
          const stored::Request& request, const stored::Request::Part& part);

  // Does about one package's work. Returns false once the copy is whole.
  absl::StatusOr<bool> Step();
  const stored::Segment& segment() const { return segment_.segment(); }

 private:
  absl::Status SortSome();
  absl::StatusOr<bool> NetSome();

  System& system_;
  Staging& staging_;
  const DefinitionPtr definition_;
  PieceReader pieces_;
  // The DataSource's running count of LUWs: so far, and at the delta's end.
  uint64_t luws_;
  const uint64_t end_luws_;
  StagedContent sorted_;

  std::optional<StagedContentReader> reader_;
  RowDecoder decoder_;
  std::string key_;
  NetChange change_;
  SegmentWriter segment_;
};

}  // namespace deltaq::server
