#include "server/admin/recipients.h"

#include <utility>

#include "base/try.h"
#include "server/commit/view_changes.h"

namespace deltaq::server {

Recipients::Recipients(const Catalog& catalog, DefinitionPtr definition)
    : definition_(std::move(definition)) {
  for (const auto& [name, subscriber] : catalog.subscribers) {
    if (FindConfirmedView(subscriber, *definition_) != nullptr) {
      recipients_.push_back({.name = name,
                             .pointer = Position{subscriber.pointer.position()},
                             .view = subscriber.views.at(definition_->name())});
    }
  }
}

void Recipients::BeginPiece(const Piece& piece) {
  piece_ = &piece;
  earlier_.clear();
}

absl::StatusOr<std::vector<std::string>> Recipients::Of(
    const RecordBatch& records, size_t record, Position position) {
  std::vector<std::string> names;
  for (Recipient& recipient : recipients_) {
    if (position > recipient.pointer ||
        Number(position) <= recipient.view->missed_through()) {
      continue;
    }
    DQ_ASSIGN(const bool selects, Selects(recipient, records, record));
    if (selects) {
      names.push_back(recipient.name);
    }
  }
  return names;
}

absl::StatusOr<bool> Recipients::Selects(Recipient& recipient,
                                         const RecordBatch& records,
                                         size_t record) {
  const StoredRanges& ranges = recipient.view->subscribed().selections();
  if (ranges.empty()) {
    return true;
  }
  const uint32_t version = recipient.view->schema_version();
  if (!recipient.selection) {
    DQ_ASSIGN(const SchemaPtr schema, definition_->SchemaOf(version));
    DQ_ASSIGN(recipient.selection,
              Selection::Compile(*schema, FromStored(ranges)));
  }
  if (version == definition_->version()) {
    return recipient.selection->Matches(records, record);
  }
  if (!earlier_.contains(version)) {
    DQ_ASSIGN(RecordBatch decoded, piece_->Decode(*definition_, version));
    earlier_.emplace(version, std::move(decoded));
  }
  return recipient.selection->Matches(earlier_.at(version), record);
}

}  // namespace deltaq::server
