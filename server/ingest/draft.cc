#include "server/ingest/draft.h"

#include <utility>

namespace deltaq::server {
namespace {

class Revision final : public Pass {
 public:
  Revision(System& system, Draft draft, std::unique_ptr<Pass> drafted,
           stored::Segment images)
      : system_(system),
        draft_(std::move(draft)),
        drafted_(std::move(drafted)),
        images_(std::move(images)),
        prefix_(draft_.copy.prefix()),
        rest_of_saved_(keys::Under(prefix_)),
        saved_(system.store(), rest_of_saved_, system.limits().step_bytes) {}

  absl::StatusOr<std::optional<Changes>> Next(StagingId staged_rows,
                                              WorkingRows& /*rows*/) override {
    Changes changes{RecordBatch(draft_.definition->schema())};
    if (!rows_are_revised_) {
      DQ_TRY(TakeBackRows(staged_rows, changes.figures));
    } else if (next_chunk_ < images_.chunks()) {
      DQ_TRY(KeepImagesOfOtherKeys(changes.images));
    } else {
      return std::nullopt;
    }
    return changes;
  }

  void Publish(Position position, stored::Queue& queue,
               storage::WriteBatch& out) override {
    drafted_->Publish(position, queue, out);
  }

 private:
  absl::Status TakeBackRows(StagingId staged_rows, StateFigures& figures) {
    const size_t step_bytes = system_.limits().step_bytes;
    DQ_ASSIGN(const storage::Page saved,
              system_.store().Scan(rest_of_saved_, step_bytes));
    std::vector<std::string> staged_keys;
    staged_keys.reserve(saved.items.size());
    for (const auto& [key, old_row] : saved.items) {
      staged_keys.push_back(keys::Staged(keys::kStagedRows, staged_rows)
                                .append(key, prefix_.size()));
    }
    DQ_ASSIGN(const auto staged,
              system_.store().GetFirst(staged_keys, 2 * step_bytes));
    storage::WriteBatch batch;
    for (size_t i = 0; i < staged.size(); ++i) {
      const auto& [saved_key, old_bytes] = saved.items[i];
      rest_of_saved_.begin = saved_key + '\0';
      if (!staged[i]) {
        continue;
      }
      const std::string key = saved_key.substr(prefix_.size());
      DQ_ASSIGN(const StoredRow drafted_row, StoredRow::Parse(*staged[i]));
      figures.Remove(key, drafted_row);
      if (!old_bytes.empty()) {
        DQ_ASSIGN(const StoredRow old_row, StoredRow::Parse(old_bytes));
        figures.Add(key, old_row);
      }
      batch.Delete(staged_keys[i]);
    }
    rows_are_revised_ = !saved.more && staged.size() == saved.items.size();
    return WriteAside(system_, batch);
  }

  // The images and the saved rows both come in the order of their keys.
  absl::Status KeepImagesOfOtherKeys(RecordBatch& kept) {
    const Definition& definition = *draft_.definition;
    DQ_ASSIGN(
        const RecordBatch images,
        ReadStagedChunk(system_.store(), definition, images_, next_chunk_++));
    DQ_ASSIGN(const auto row_keys, RowKeys(definition, images, 0));
    size_t first_kept = 0;
    for (size_t i = 0; i < images.size(); ++i) {
      DQ_ASSIGN(const bool is_saved, SkipTo(row_keys[i]));
      if (is_saved) {
        kept.Append(images, std::exchange(first_kept, i + 1), i);
      }
    }
    kept.Append(images, first_kept, images.size());
    return absl::OkStatus();
  }

  // Returns whether the key is among the saved ones.
  absl::StatusOr<bool> SkipTo(std::string_view row_key) {
    for (;; saved_.Pop()) {
      DQ_ASSIGN(const auto* item, saved_.Peek());
      if (item == nullptr) {
        return false;
      }
      if (const auto key = std::string_view(item->first).substr(prefix_.size());
          key >= row_key) {
        return key == row_key;
      }
    }
  }

  System& system_;
  const Draft draft_;
  const std::unique_ptr<Pass> drafted_;
  const stored::Segment images_;
  const std::string prefix_;
  storage::KeyRange rest_of_saved_;
  bool rows_are_revised_ = false;
  storage::RangeCursor saved_;
  uint32_t next_chunk_ = 0;
};

}  // namespace

std::unique_ptr<Pass> RevisionPass(System& system, Draft draft,
                                   std::unique_ptr<Pass> drafted,
                                   stored::Segment images) {
  return std::make_unique<Revision>(system, std::move(draft),
                                    std::move(drafted), std::move(images));
}

}  // namespace deltaq::server
