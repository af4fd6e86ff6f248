#include "server/log/appender.h"

#include <utility>

#include "base/check.h"
#include "server/format/totals.h"
#include "server/log/chunk.h"
#include "server/log/segment.h"

namespace deltaq::server {

Appender::Appender(DefinitionPtr definition, const stored::Queue& queue,
                   bool completed, absl::Time now, size_t entry_bytes)
    : definition_(std::move(definition)),
      completed_(completed),
      time_(absl::ToUnixMicros(now)),
      entry_bytes_(entry_bytes),
      head_(queue.head()),
      totals_(queue.queued()) {}

void Appender::Append(QueuedLuw queued, stored::Queue& queue) {
  const stored::Luw& luw = queued.luw;
  DQ_CHECK(luw.position() > queue.head(), "a queue's positions only rise");
  DQ_CHECK(luw.records() != 0, "a queued LUW has records");
  DQ_CHECK(!queued.records ||
               queued.records->schema().id() == definition_->schema()->id(),
           "queued records have the schema that their chunk will name");
  if (definition_->source.update_mode == UpdateMode::kQueued &&
      queue.first_waiting() == 0) {
    queue.set_first_waiting(luw.position());
    queue.set_first_waiting_time(time_);
    *queue.mutable_released() = queue.queued();
  }
  queue.set_head(luw.position());
  queue.set_head_time(time_);
  Count(luw, definition_->name(), *queue.mutable_queued());
  luws_.push_back(std::move(queued));
}

void Appender::WriteEntries(storage::WriteBatch& out) {
  for (QueuedLuw& queued : luws_) {
    const bool stands_alone =
        !queued.records || NeedsOwnEntry(queued.luw.bytes(), entry_bytes_);
    if (stands_alone) {
      EndEntry(out);
    }
    AddToEntry(queued);
    if (stands_alone || records_->bytes() >= entry_bytes_) {
      EndEntry(out);
    }
  }
  EndEntry(out);
}

void Appender::AddToEntry(QueuedLuw& queued) {
  if (!queued.records) {
    *entry_.mutable_segment() = queued.segment;
  } else if (records_) {
    records_->Append(*queued.records, 0, queued.records->size());
    package_.clear();
  } else {
    records_ = std::move(queued.records);
    package_ = std::move(queued.package);
  }
  if (entry_.luws().empty()) {
    entry_.set_previous(head_);
  }
  head_ = queued.luw.position();
  Count(queued.luw, definition_->name(), totals_);
  *entry_.add_luws() = std::move(queued.luw);
}

void Appender::EndEntry(storage::WriteBatch& out) {
  if (entry_.luws().empty()) {
    return;
  }
  const auto key = [this](keys::Series series) {
    return keys::At(series, definition_->id, Position{head_});
  };
  if (records_) {
    *entry_.mutable_chunk() = MakeChunk(*records_, definition_->version(),
                                        std::exchange(package_, {}));
    records_.reset();
  } else {
    PublishSegment(entry_.segment(), out);
    out.Put(key(keys::Series::kSegments), entry_.segment().SerializeAsString());
  }
  entry_.set_time(time_);
  entry_.set_completed(completed_);
  *entry_.mutable_totals() = totals_;
  out.Put(key(keys::Series::kEntries), entry_.SerializeAsString());
  entry_.Clear();
}

void CollectWaitingLuws(stored::Queue& queue) {
  queue.clear_first_waiting();
  queue.clear_first_waiting_time();
  queue.clear_released();
}

}  // namespace deltaq::server
