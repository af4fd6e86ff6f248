#include <algorithm>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "deltaq/errors.h"
#include "deltaq/target_rules.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/types/arithmetic.h"

namespace deltaq {
namespace {

// What some of a batch's records have done to each key so far.
class Netting {
 public:
  Netting(const RecordBatch& records, TargetKind kind)
      : records_(records), schema_(records.schema()) {
    if (kind == TargetKind::kDsoSum) {
      summed_ = schema_.key_figures();
    }
    keys_.reserve(records.size());
    outcomes_.reserve(records.size());
  }

  void Delete(size_t record) {
    const size_t key = Find(record);
    outcomes_[key] = {.deleted = record};
    std::ranges::fill(SumsOf(key), Null{});
  }

  // Returns false and changes nothing if a sum would overflow. That cannot
  // happen with the first record of a key.
  bool Write(size_t record) {
    const size_t key = Find(record);
    const std::span<Value> sums = SumsOf(key);
    scratch_.clear();
    for (size_t i = 0; i < summed_.size(); ++i) {
      const auto sum = Sum(schema_[summed_[i]].type, sums[i],
                           records_.value(record, summed_[i]));
      if (!sum) {
        return false;
      }
      scratch_.push_back(*sum);
    }
    std::ranges::copy(scratch_, sums.begin());
    outcomes_[key].written = record;
    return true;
  }

  // Returns the net changes so far, and starts again from none.
  NetChanges Take() {
    NetChanges changes{RecordBatch(records_.schema_ptr()),
                       RecordBatch(records_.schema_ptr())};
    changes.written_are_new =
        std::ranges::all_of(outcomes_, [this](const Outcome& outcome) {
          return !outcome.written ||
                 records_.mode(*outcome.written) == RecordMode::kNew;
        });
    std::vector<size_t> unsummed;
    for (size_t key = 0; key < outcomes_.size(); ++key) {
      if (const auto record = outcomes_[key].deleted) {
        changes.deleted.Append(records_, *record, *record + 1);
      }
      if (outcomes_[key].written && summed_.empty()) {
        unsummed.push_back(*outcomes_[key].written);
      } else if (outcomes_[key].written) {
        AddSummed(key, changes.written);
      }
    }
    AddAfterImages(unsummed, changes.written);
    keys_.clear();
    outcomes_.clear();
    sums_.clear();
    return changes;
  }

 private:
  // The last record that deleted the key, and the last after it that wrote it.
  struct Outcome {
    std::optional<size_t> deleted;
    std::optional<size_t> written;
  };

  size_t Find(size_t record) {
    std::string key;
    AppendKey(records_, record, key);
    const auto [entry, is_new] = keys_.emplace(std::move(key), keys_.size());
    if (is_new) {
      outcomes_.emplace_back();
      sums_.resize(sums_.size() + summed_.size());
    }
    return entry->second;
  }

  std::span<Value> SumsOf(size_t key) {
    return std::span(sums_).subspan(key * summed_.size(), summed_.size());
  }

  // Neighbours are copied together, which is a whole batch in an init.
  void AddAfterImages(const std::vector<size_t>& records,
                      RecordBatch& written) const {
    for (size_t first = 0, last = 0; first < records.size(); first = ++last) {
      while (last + 1 < records.size() &&
             records[last + 1] == records[last] + 1) {
        ++last;
      }
      written.Append(records_, records[first], records[last] + 1);
    }
    for (size_t record = 0; record < records.size(); ++record) {
      written.set_mode(record, RecordMode::kAfter);
    }
  }

  void AddSummed(size_t key, RecordBatch& written) {
    const size_t record = *outcomes_[key].written;
    scratch_.clear();
    for (size_t field = 0; field < schema_.size(); ++field) {
      scratch_.push_back(records_.value(record, field));
    }
    for (size_t i = 0; i < summed_.size(); ++i) {
      scratch_[summed_[i]] = SumsOf(key)[i];
    }
    written.Add(RecordMode::kAdditive, scratch_);
  }

  const RecordBatch& records_;
  const Schema& schema_;
  std::span<const size_t> summed_;
  // Numbers the keys in the order of their first records.
  absl::flat_hash_map<std::string, size_t> keys_;
  std::vector<Outcome> outcomes_;
  std::vector<Value> sums_;
  std::vector<Value> scratch_;
};

}  // namespace

absl::StatusOr<std::vector<NetChanges>> NetByKey(const RecordBatch& records,
                                                 TargetKind kind) {
  std::vector<NetChanges> steps;
  Netting netting(records, kind);
  for (size_t record = 0; record < records.size(); ++record) {
    switch (EffectOf(records.mode(record), kind)) {
      case Effect::kIgnore:
        break;
      case Effect::kDelete:
        netting.Delete(record);
        break;
      case Effect::kUpsert:
      case Effect::kAdd:
        if (!netting.Write(record)) {
          steps.push_back(netting.Take());
          netting.Write(record);
        }
        break;
      case Effect::kAppend:
      case Effect::kRefuse:
        return Error(
            Reason::kInvalidArgument,
            fmt::format("a {} cannot merge record mode '{}'", KindName(kind),
                        ModeName(records.mode(record))));
    }
  }
  steps.push_back(netting.Take());
  return steps;
}

}  // namespace deltaq
