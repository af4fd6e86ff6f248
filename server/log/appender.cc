#include "server/log/appender.h"

#include <utility>

#include "server/format/totals.h"
#include "server/log/chunk.h"
#include "server/log/segment.h"

namespace deltaq::server {

Appender::Appender(DefinitionPtr definition, bool completed, absl::Time now,
                   size_t entry_bytes)
    : definition_(std::move(definition)),
      completed_(completed),
      time_(absl::ToUnixMicros(now)),
      entry_bytes_(entry_bytes) {}

void Appender::Append(stored::Luw luw, RecordBatch records, std::string package,
                      stored::Queue& queue, storage::WriteBatch& out) {
  luw.set_records(records.size());
  luw.set_bytes(records.bytes());
  // Beyond this, sharing saves less than encoding the records again costs.
  const bool stands_alone = luw.bytes() >= entry_bytes_ / 32;
  if (stands_alone) {
    Flush(out);
  }
  if (records_) {
    records_->Append(records, 0, records.size());
    package_.clear();
  } else {
    records_ = std::move(records);
    package_ = std::move(package);
  }
  Enter(std::move(luw), queue);
  if (stands_alone || records_->bytes() >= entry_bytes_) {
    Flush(out);
  }
}

void Appender::Append(stored::Luw luw, const stored::Segment& segment,
                      stored::Queue& queue, storage::WriteBatch& out) {
  Flush(out);
  PublishSegment(segment, out);
  out.Put(keys::At(keys::Series::kSegments, definition_->id,
                   Position{luw.position()}),
          segment.SerializeAsString());
  *entry_.mutable_segment() = segment;
  Enter(std::move(luw), queue);
  Flush(out);
}

void Appender::Enter(stored::Luw luw, stored::Queue& queue) {
  if (entry_.luws().empty()) {
    entry_.set_previous(queue.head());
  }
  if (definition_->source.update_mode == UpdateMode::kQueued &&
      queue.first_waiting() == 0) {
    queue.set_first_waiting(luw.position());
    queue.set_first_waiting_time(time_);
    *queue.mutable_released() = queue.queued();
  }
  queue.set_head(luw.position());
  queue.set_head_time(time_);
  Count(luw, definition_->name(), *queue.mutable_queued());
  *entry_.mutable_totals() = queue.queued();
  *entry_.add_luws() = std::move(luw);
}

void Appender::Flush(storage::WriteBatch& out) {
  if (entry_.luws().empty()) {
    return;
  }
  if (records_) {
    *entry_.mutable_chunk() = MakeChunk(*records_, definition_->version(),
                                        std::exchange(package_, {}));
    records_.reset();
  }
  entry_.set_time(time_);
  entry_.set_completed(completed_);
  const Position last{entry_.luws().rbegin()->position()};
  out.Put(keys::At(keys::Series::kEntries, definition_->id, last),
          entry_.SerializeAsString());
  entry_.Clear();
}

void Release(stored::Queue& queue) {
  queue.clear_first_waiting();
  queue.clear_first_waiting_time();
  queue.clear_released();
}

}  // namespace deltaq::server
