#include "server/ingest/luw.h"

#include <algorithm>

#include "server/ingest/extractors.h"

namespace deltaq::server {

void LuwHeader::Want(Transaction& transaction) const { name.Want(transaction); }

std::optional<PushOutcome> LuwHeader::Preempt(
    const Transaction& transaction) const {
  if (auto first = name.Find(transaction)) {
    return first;
  }
  if (extractor) {
    if (absl::Status status = CheckRun(*extractor, transaction); !status.ok()) {
      return status;
    }
  }
  return std::nullopt;
}

stored::Luw LuwHeader::Describe(Position position, const std::string& source,
                                std::vector<std::string> queued_sources) const {
  stored::Luw luw;
  luw.set_position(Number(position));
  luw.set_name(name.name);
  luw.set_snapshot(snapshot);
  luw.set_reverses(Number(reverses));
  std::erase(queued_sources, source);
  std::ranges::sort(queued_sources);
  luw.mutable_other_sources()->Assign(queued_sources.begin(),
                                      queued_sources.end());
  return luw;
}

v1::PushResponse LuwHeader::Conclude(v1::PushResponse response,
                                     Transaction& transaction) const {
  response.set_position(Number(transaction.NextPosition()));
  transaction.EditSystem().set_head(response.position());
  name.Note(response, transaction);
  if (extractor) {
    NoteRun(*extractor, snapshot, transaction);
  }
  return response;
}

}  // namespace deltaq::server
