// The store reports no error in these tests. Only the writer's figures can show
// that a row is missing or altered.

#include "server/format/keys.h"
#include "server/format/row.h"
#include "server/format/stored.pb.h"
#include "server/upkeep/check_store.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

using Item = std::pair<std::string, std::string>;
using Edit = void (*)(const std::vector<Item>& rows, storage::WriteBatch& out);

class DamageTest : public StateTest {
 protected:
  void SetUp() override {
    StateTest::SetUp();
    Create("AIMD");
    ASSERT_TRUE(Push("s", NumberedRows(30)).ok());
    ASSERT_TRUE(Push("s", {",2,b,2", "D,3,,"}).ok());
    Pause();
  }

  // Takes the source system away from the engine, until the next Restart.
  storage::ClaimedStore Claim() {
    return {&rig.store, rig.store.ClaimSystem("default").value()};
  }

  // Changes the items under `prefix` behind the engine's back.
  void Tamper(const std::string& prefix, Edit edit) {
    storage::ClaimedStore store = Claim();
    storage::WriteBatch batch;
    edit(store.Scan(keys::Under(prefix), SIZE_MAX)->items, batch);
    ASSERT_TRUE(store.Commit(batch, storage::Durability::kSynced).ok());
    Restart();
  }
  void TamperWithRows(Edit edit) { Tamper(keys::RowPrefix(SourceId{1}), edit); }
  void MakeFormat1() {
    Tamper(std::string(keys::kQueues), [](const auto& queues, auto& out) {
      stored::Queue queue;
      ASSERT_TRUE(queue.ParseFromString(queues[0].second));
      queue.clear_checksum();
      queue.clear_highest_key();
      out.Put(queues[0].first, queue.SerializeAsString());
    });
  }

  std::string CheckWholeStore() {
    storage::ClaimedStore store = Claim();
    std::string outcome = Outcome(CheckStore(store));
    Restart();
    return outcome;
  }

  void ExpectEveryWholeReadToFail() {
    EXPECT_EQ(CheckWholeStore(), "DAMAGED");
    EXPECT_THAT(State(), ElementsAre("DAMAGED"));
    ASSERT_TRUE(Subscribe("late", "s").ok());
    EXPECT_THAT(Pull("late"), ElementsAre("DAMAGED"));
    EXPECT_EQ(Outcome(Snapshot(NumberedRows(30))), "DAMAGED");
  }
};

TEST_F(DamageTest, AnIntactStatePasses) {
  EXPECT_EQ(CheckWholeStore(), "OK");
  EXPECT_EQ(State().size(), 29);
}

TEST_F(DamageTest, AMissingRowIsNoticed) {
  TamperWithRows(
      [](const auto& rows, auto& out) { out.Delete(rows[20].first); });
  ExpectEveryWholeReadToFail();
}

TEST_F(DamageTest, TwoRowsThatSwappedTheirValuesAreNoticed) {
  TamperWithRows([](const auto& rows, auto& out) {
    out.Put(rows[0].first, rows[1].second);
    out.Put(rows[1].first, rows[0].second);
  });
  ExpectEveryWholeReadToFail();
}

TEST_F(DamageTest, ADeletedRowThatCameBackIsNoticed) {
  TamperWithRows([](const auto& rows, auto& out) {
    out.Put(rows[2].first, rows[0].second);
  });
  ExpectEveryWholeReadToFail();
}

TEST_F(DamageTest, ASalvagedStateThatHasLostARowGivesNoInitUntilASnapshot) {
  TamperWithRows(
      [](const auto& rows, auto& out) { out.Delete(rows[20].first); });
  ASSERT_EQ(Outcome(Salvage()), "OK");
  EXPECT_THAT(Pull("dwh", "mode: REQUEST_MODE_INIT"),
              ElementsAre("AWAITS_SETUP"));
  ASSERT_TRUE(Snapshot(NumberedRows(30)).ok());
  EXPECT_EQ(Pull("dwh", "mode: REQUEST_MODE_INIT").size(), 30);
}

class LostCatalogKeyTest : public DamageTest,
                           public testing::WithParamInterface<const char*> {};

TEST_P(LostCatalogKeyTest, StopsTheLoadUntilTheStoreIsSalvaged) {
  storage::WriteBatch batch;
  batch.Delete(GetParam());
  ASSERT_TRUE(Claim().Commit(batch, storage::Durability::kSynced).ok());
  EXPECT_EQ(Outcome(rig.Load()), "DAMAGED");
  ASSERT_EQ(Outcome(Salvage()), "OK");
  EXPECT_EQ(CheckWholeStore(), "OK");
  EXPECT_THAT(Pull("dwh"),
              ElementsAre(testing::AnyOf("CUT_OFF", "UNKNOWN_SUBSCRIPTION")));
}

INSTANTIATE_TEST_SUITE_P(Each, LostCatalogKeyTest,
                         testing::Values("cS", "cds", "cqs", "csdwh", "cpdwh"));

TEST_F(DamageTest, ALostViewStopsTheLoadUntilTheStoreIsSalvaged) {
  storage::WriteBatch batch;
  batch.Delete(keys::ConfirmedViews(SubscriptionId{2}) + "s");
  ASSERT_TRUE(Claim().Commit(batch, storage::Durability::kSynced).ok());
  EXPECT_EQ(Outcome(rig.Load()), "DAMAGED");
  ASSERT_EQ(Outcome(Salvage()), "OK");
  EXPECT_EQ(CheckWholeStore(), "OK");
  EXPECT_THAT(Pull("dwh"), ElementsAre("CUT_OFF"));
}

class DamagedJournalTest : public DamageTest {
 protected:
  void SetUp() override {
    DamageTest::SetUp();
    for (const char* line : {",4,b,2", ",5,b,2", ",6,b,2"}) {
      ASSERT_TRUE(Push("s", {line}).ok());
    }
  }

  void ExpectOnlyASalvageToHelp(Edit edit) {
    storage::ClaimedStore store = Claim();
    storage::WriteBatch batch;
    const auto entries = store.Scan(keys::JournalAfter(0), SIZE_MAX)->items;
    ASSERT_EQ(entries.size(), 3);
    edit(entries, batch);
    ASSERT_TRUE(store.Commit(batch, storage::Durability::kSynced).ok());
    EXPECT_EQ(Outcome(CheckStore(store)), "DAMAGED");
    EXPECT_EQ(Outcome(rig.Load()), "DAMAGED");
    ASSERT_EQ(Outcome(Salvage()), "OK");
    EXPECT_EQ(CheckWholeStore(), "OK");
    EXPECT_THAT(Pull("dwh", "mode: REQUEST_MODE_INIT"),
                ElementsAre("AWAITS_SETUP"));
  }
};

TEST_F(DamagedJournalTest, ALostEntryIsNoticed) {
  ExpectOnlyASalvageToHelp(
      [](const auto& entries, auto& out) { out.Delete(entries[1].first); });
}

TEST_F(DamagedJournalTest, ALostLastEntryIsNoticed) {
  ExpectOnlyASalvageToHelp(
      [](const auto& entries, auto& out) { out.Delete(entries[2].first); });
}

TEST_F(DamagedJournalTest, AnEntryThatIsCutShortIsNoticed) {
  ExpectOnlyASalvageToHelp([](const auto& entries, auto& out) {
    out.Put(entries[0].first, entries[0].second.substr(0, 5));
  });
}

TEST_F(DamageTest, AStateOfFormat1GetsItsChecksumWhenItIsOpened) {
  MakeFormat1();
  ASSERT_TRUE(Push("s", {",4,b,2"}).ok());
  EXPECT_EQ(State().size(), 29);
  TamperWithRows([](const auto& rows, auto& out) {
    out.Put(rows[0].first, rows[1].second);
  });
  ExpectEveryWholeReadToFail();
}

TEST_F(DamageTest, AStateOfFormat1ThatHasLostARowIsNotAdopted) {
  TamperWithRows(
      [](const auto& rows, auto& out) { out.Delete(rows[20].first); });
  MakeFormat1();
  ExpectEveryWholeReadToFail();
}

}  // namespace
}  // namespace deltaq::server
