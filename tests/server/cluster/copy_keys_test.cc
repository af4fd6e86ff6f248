#include "server/cluster/copy_keys.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>

#include "server/cluster/tracking_store.h"
#include "storage/memory_store.h"

namespace deltaq::server {
namespace {

using Items = std::map<std::string, std::string>;

class CopyKeysTest : public testing::Test {
 protected:
  // Commits a few random changes, and does the same to the model.
  storage::WriteBatch CommitAtRandom() {
    storage::WriteBatch batch;
    for (int i = 0; i < 20; ++i) {
      const std::string area(1, "clr"[random() % 3]);
      const std::string key = area + std::to_string(random() % 3000);
      const auto choice = random() % 100;
      if (choice == 0) {
        const std::string end = key + "5";
        batch.DeleteRange({key, end});
        model.erase(model.lower_bound(key), model.lower_bound(end));
      } else if (choice < 30) {
        batch.Delete(key);
        model.erase(key);
      } else {
        batch.Put(key, model[key] = std::to_string(random()));
      }
    }
    EXPECT_TRUE(original.Commit(batch, storage::Durability::kSynced).ok());
    return batch;
  }

  Items ReadCopy() {
    Items items;
    for (const storage::KeyRange& area : ChangedKeys::All().ranges()) {
      const storage::Page page = copy.Scan(area, SIZE_MAX).value();
      items.insert(page.items.begin(), page.items.end());
    }
    return items;
  }

  std::mt19937 random;
  Items model;
  storage::MemoryStore source;
  storage::MemoryStore target;
  TrackingStore tracking{source};
  storage::ClaimedStore original{&tracking,
                                 tracking.ClaimSystem("erp").value()};
  storage::ClaimedStore copy{&target, target.ClaimSystem("erp").value()};
};

TEST_F(CopyKeysTest, CatchesUpWithCommitsBetweenAnyTwoReads) {
  for (int i = 0; i < 200; ++i) {
    CommitAtRandom();
  }
  tracking.StartTracking("erp");
  source.set_read_hook([this] {
    CommitAtRandom();
    return absl::OkStatus();
  });
  ASSERT_TRUE(CopyKeys(ChangedKeys::All(), original, copy).ok());
  ASSERT_TRUE(
      CopyKeys(tracking.TakeChanges("erp").value(), original, copy).ok());
  source.set_read_hook({});
  EXPECT_FALSE(ReadCopy() == model);

  ASSERT_TRUE(
      CopyKeys(tracking.TakeChanges("erp").value(), original, copy).ok());
  EXPECT_TRUE(ReadCopy() == model);
}

TEST_F(CopyKeysTest, KeysBeyondTheMemoryAreJoinedAndNotForgotten) {
  for (const size_t max_bytes : {0, 5'000, 150'000}) {
    ChangedKeys changed(max_bytes);
    for (int i = 0; i < 300; ++i) {
      changed.Add(CommitAtRandom());
    }
    EXPECT_LT(changed.single_keys().size() + changed.ranges().size(),
              10 + max_bytes / 100);
    ASSERT_TRUE(CopyKeys(changed, original, copy).ok());
    EXPECT_TRUE(ReadCopy() == model) << max_bytes;
  }
}

TEST_F(CopyKeysTest, NoChangesAreGivenAfterACommitWithAnUnknownOutcome) {
  source.set_commit_hook([](const storage::WriteBatch&) {
    return storage::MemoryStore::Fault::kUnknownLost;
  });
  EXPECT_FALSE(original.Commit({}, storage::Durability::kSynced).ok());
  tracking.StartTracking("erp");
  EXPECT_FALSE(tracking.TakeChanges("erp").ok());
}

}  // namespace
}  // namespace deltaq::server
