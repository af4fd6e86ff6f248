#pragma once

// Which subscriptions have received and confirmed which records of a queue.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/rules/selection.h"
#include "server/commit/catalog.h"
#include "server/log/pieces.h"

namespace deltaq::server {

class Recipients {
 public:
  // Copies what it needs from the catalog, which takes little time.
  Recipients(const Catalog& catalog, DefinitionPtr definition);

  // Names the piece that the next calls of Of speak of. It must outlive them.
  void BeginPiece(const Piece& piece);

  // Returns the names for one record of the piece. `records` are the piece's
  // under the latest schema, and `position` is that of the record's LUW.
  absl::StatusOr<std::vector<std::string>> Of(const RecordBatch& records,
                                              size_t record, Position position);

 private:
  struct Recipient {
    std::string name;
    Position pointer;
    std::shared_ptr<const stored::ConfirmedView> view;
    // Bound to the view's schema, once a record needs it.
    std::optional<Selection> selection;
  };

  absl::StatusOr<bool> Selects(Recipient& recipient, const RecordBatch& records,
                               size_t record);

  DefinitionPtr definition_;
  std::vector<Recipient> recipients_;
  const Piece* piece_ = nullptr;
  // The piece's records under the earlier schemas that views have, by version.
  std::map<uint32_t, RecordBatch> earlier_;
};

}  // namespace deltaq::server
