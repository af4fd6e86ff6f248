#include "server/cluster/copy_keys.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::server {
namespace {

constexpr size_t kCopyStepBytes = size_t{2} << 20;
constexpr size_t kCopyStepKeys = 10'000;

using StoredValues = std::vector<std::optional<std::string>>;

// Returns the bytes written. REQUIRES: there is one value for each key.
absl::StatusOr<uint64_t> WriteAndReadBack(std::span<const std::string> keys,
                                          const StoredValues& values,
                                          storage::ClaimedStore& target) {
  storage::WriteBatch batch;
  uint64_t bytes = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (values[i]) {
      batch.Put(keys[i], *values[i]);
      bytes += keys[i].size() + values[i]->size();
    } else {
      batch.Delete(keys[i]);
    }
  }
  DQ_TRY(target.Commit(batch, storage::Durability::kSynced));
  DQ_ASSIGN(const StoredValues written, target.Get(keys));
  if (written != values) {
    return Error(Reason::kDamaged,
                 "the new database does not return what was written to it");
  }
  return bytes;
}

absl::Status DeleteInSteps(storage::KeyRange rest,
                           storage::ClaimedStore& target) {
  while (rest.begin < rest.end) {
    DQ_ASSIGN(std::string end, target.EndOfQuickDeletion(rest));
    storage::WriteBatch batch;
    batch.DeleteRange({rest.begin, end});
    DQ_TRY(target.Commit(batch, storage::Durability::kSynced));
    rest.begin = std::move(end);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> CopyRange(storage::KeyRange rest,
                                   storage::ClaimedStore& source,
                                   storage::ClaimedStore& target) {
  DQ_TRY(DeleteInSteps(rest, target));
  uint64_t copied = 0;
  for (bool more = true; more;) {
    DQ_ASSIGN(storage::Page page, source.Scan(rest, kCopyStepBytes));
    if (page.items.empty()) {
      break;
    }
    more = page.more;
    rest.begin = page.items.back().first + '\0';
    std::vector<std::string> keys;
    StoredValues values;
    for (auto& [key, value] : page.items) {
      keys.push_back(std::move(key));
      values.emplace_back(std::move(value));
    }
    DQ_ASSIGN(const uint64_t bytes, WriteAndReadBack(keys, values, target));
    copied += bytes;
  }
  return copied;
}

}  // namespace

absl::StatusOr<uint64_t> CopyKeys(const ChangedKeys& keys,
                                  storage::ClaimedStore& source,
                                  storage::ClaimedStore& target) {
  uint64_t copied = 0;
  for (const storage::KeyRange& range : keys.ranges()) {
    DQ_ASSIGN(const uint64_t bytes, CopyRange(range, source, target));
    copied += bytes;
  }
  const std::vector<std::string> single_keys = keys.single_keys();
  // Each step asks for about as many keys as fitted into the one before.
  size_t wanted = kCopyStepKeys;
  for (std::span rest = single_keys; !rest.empty();) {
    DQ_ASSIGN(const StoredValues values,
              source.GetFirst(rest.first(std::min(wanted, rest.size())),
                              kCopyStepBytes));
    DQ_ASSIGN(const uint64_t bytes,
              WriteAndReadBack(rest.first(values.size()), values, target));
    copied += bytes;
    rest = rest.subspan(values.size());
    wanted = std::min(2 * values.size(), kCopyStepKeys);
  }
  return copied;
}

}  // namespace deltaq::server
