#include "server/delivery/net_copy.h"

#include <numeric>

#include "model/rules/image_conversion.h"
#include "model/rules/images.h"

namespace deltaq::server {
namespace {

// A target takes fewer records than this in less time than sorting saves.
constexpr uint64_t kRecordsOfLongBacklog = 50'000;

// A sorted row has no record mode, so that is the last byte of its number.
constexpr int kModeBits = 8;

// Appends the records with all their fields, in a consumer's modes and signs.
void AppendSigned(RecordBatch queued, bool completed, RecordBatch& out) {
  ApplyFactors(queued);
  std::vector<size_t> fields(queued.schema().size());
  std::iota(fields.begin(), fields.end(), 0);
  ConvertImages({queued, completed, ImageForm::kFull, ImageForm::kFull,
                 Selection(), fields},
                out);
}

}  // namespace

bool IsNetted(v1::Netting netting, const stored::Request::Part& part,
              const Source& source) {
  const uint64_t records = part.end().records() - part.start().records();
  if (records == 0 || source.definition->schema()->keys().empty()) {
    return false;
  }
  // One update of every row makes two records for each.
  return netting == v1::NETTING_ALWAYS ||
         (netting == v1::NETTING_LONG_BACKLOGS && source.has_state() &&
          records >= kRecordsOfLongBacklog &&
          records > 2 * source.queue.rows());
}

NetCopy::NetCopy(System& system, Staging& staging, DefinitionPtr definition,
                 const stored::Request& request,
                 const stored::Request::Part& part)
    : system_(system),
      staging_(staging),
      definition_(std::move(definition)),
      pieces_(system.store(), definition_->id, {Position{request.start()}},
              Position{request.end()}, system.limits().step_bytes / 2),
      luws_(part.start().luws()),
      end_luws_(part.end().luws()),
      sorted_{.id = StagingId{part.copy().id()}},
      decoder_(definition_),
      change_(definition_->schema(), *definition_->process),
      segment_(sorted_.id) {}

absl::StatusOr<bool> NetCopy::Step() {
  if (luws_ == end_luws_) {
    return NetSome();
  }
  DQ_TRY(SortSome());
  return true;
}

absl::Status NetCopy::SortSome() {
  const size_t step_bytes = system_.limits().step_bytes;
  RecordBatch records(definition_->schema());
  std::unique_lock<std::mutex> turn;
  while (luws_ != end_luws_ && records.bytes() < step_bytes) {
    DQ_ASSIGN(const std::optional<Piece> piece, pieces_.Next());
    if (!piece || piece->luws_before() != luws_) {
      return Error(Reason::kUnavailable,
                   "the queue of " + definition_->name() +
                       " was emptied while its delta was netted; try again");
    }
    if (!turn) {
      turn = system_.environment().AwaitTurn(piece->DecodedBytes());
    }
    DQ_ASSIGN(RecordBatch queued,
              piece->Decode(*definition_, definition_->version()));
    AppendSigned(std::move(queued), piece->entry->completed(), records);
    luws_ = piece->luws_after();
  }
  std::vector<uint64_t> numbers(records.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = (sorted_.figures.rows + i) << kModeBits |
                 static_cast<uint8_t>(records.mode(i));
  }
  storage::WriteBatch batch;
  DQ_TRY(sorted_.Add(*definition_, records, step_bytes, batch, numbers));
  return staging_.Write(batch);
}

absl::StatusOr<bool> NetCopy::NetSome() {
  const size_t step_bytes = system_.limits().step_bytes;
  if (!reader_) {
    reader_.emplace(system_.store(), definition_, sorted_, step_bytes);
  }
  RecordBatch net(definition_->schema());
  std::vector<Value> values;
  bool has_more = true;
  // A row takes several times its stored size in a batch.
  for (size_t bytes = 0; has_more && bytes < step_bytes / 2;) {
    DQ_ASSIGN(const StagedContentReader::Row* row, reader_->Peek());
    has_more = row != nullptr;
    if (!has_more || row->key != key_) {
      change_.Finish(net);
    }
    if (has_more) {
      key_ = row->key;
      bytes += row->key.size() + row->stored.values.size();
      DQ_TRY(decoder_.Decode(row->stored, values));
      change_.Add(static_cast<RecordMode>(static_cast<uint8_t>(row->record)),
                  values, net);
      reader_->Pop();
    }
  }
  // A copy has the signs as they were pushed.
  ApplyFactors(net);
  storage::WriteBatch batch;
  segment_.Add(net, definition_->version(), batch);
  DQ_TRY(staging_.Write(batch));
  return has_more;
}

}  // namespace deltaq::server
