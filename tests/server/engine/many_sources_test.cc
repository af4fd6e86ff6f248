// A subscription over many DataSources, of which each LUW touches a few.

#include "fmt/format.h"
#include "server/format/keys.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

class ManySourcesTest : public EngineTest {
 protected:
  // The subscription lists them in descending order.
  void Begin(int count) {
    std::string sources;
    for (int i = count; i-- > 0;) {
      const std::string name = fmt::format("t{}", i);
      ASSERT_TRUE(Apply(name, "AIMD", "keep_state: true").ok());
      sources += "sources { source: '" + name + "' }";
    }
    ASSERT_TRUE(Subscribe("dwh", sources).ok());
    init = Take();
  }

  // Returns a request that it has read and acknowledged.
  v1::Request Take(const std::string& options = "") {
    v1::Request request = Open("dwh", options).value();
    lines = Read(request).value();
    EXPECT_TRUE(Acknowledge(request).ok());
    return request;
  }
  v1::Request TakeAfter(const v1::Request& known) {
    return Take(
        fmt::format("accepts_changes: true known_request: {}", known.id()));
  }
  void PushRow(const std::string& source) {
    ASSERT_TRUE(Push(source, {fmt::format(",{},a,1", ++last_key)}).ok());
  }

  static Lines ViewsOf(const v1::Request& request) {
    Lines views;
    for (const v1::SourceView& view : request.sources()) {
      views.push_back(view.ShortDebugString());
    }
    return views;
  }

  v1::Request init;
  Lines lines;
  int last_key = 0;
};

TEST_F(ManySourcesTest, ADeltaStoresNothingForIdleDataSources) {
  Begin(1000);
  PushRow("t1");
  Take();
  PushRow("t7");
  PushRow("t900");
  size_t bytes = 0;
  rig.store.set_commit_hook([&bytes](const storage::WriteBatch& batch) {
    for (const auto& change : batch.changes) {
      bytes += change.key.size() + change.value.size();
    }
    return storage::MemoryStore::Fault::kNone;
  });
  const v1::Request delta = Take();
  rig.store.set_commit_hook({});
  EXPECT_THAT(lines, ElementsAre(",3,a,1", ",2,a,1"));
  EXPECT_EQ(ViewsOf(delta), ViewsOf(init));
  EXPECT_LT(bytes, 2000);
  Restart();
  EXPECT_EQ(SubscriptionStatus("dwh").pending().records(), 0);
}

TEST_F(ManySourcesTest, ARepeatKeepsTheViewsOfIdleDataSources) {
  Begin(3);
  PushRow("t1");
  ASSERT_TRUE(Open("dwh").ok());
  ASSERT_TRUE(
      Apply("t2", "AIMD", "keep_state: true fields { name: 'N' type: 'int' }")
          .ok());
  ASSERT_TRUE(engine()
                  .AlterSubscription(FromText<v1::AlterSubscriptionRequest>(
                      "subscription { name: 'dwh' sources { source: 't1' } }"))
                  .ok());
  Restart();
  EXPECT_EQ(ViewsOf(Take()), ViewsOf(init));
  EXPECT_EQ(ViewsOf(Take("mode: REQUEST_MODE_REPEAT")), ViewsOf(init));
  EXPECT_THAT(lines, ElementsAre(",1,a,1"));

  EXPECT_EQ(Take("accepts_changes: true").removed_sources_size(), 2);
  EXPECT_EQ(rig.KeysUnder(keys::kViews).size(), 1);
  ASSERT_TRUE(engine()
                  .DeleteSubscription(FromText<v1::DeleteSubscriptionRequest>(
                      "subscription: 'dwh'"))
                  .ok());
  EXPECT_THAT(rig.KeysUnder(keys::kViews), IsEmpty());
}

TEST_F(ManySourcesTest, ViewsAreLeftOutOnlyIfTheConsumerHasExactlyThose) {
  Begin(3);
  PushRow("t1");
  v1::Request last = TakeAfter(init);
  EXPECT_EQ(last.sources_size(), 0);
  EXPECT_THAT(lines, ElementsAre(",1,a,1"));

  PushRow("t1");
  last = TakeAfter(init);
  EXPECT_EQ(last.sources_size(), 3) << "another request came between";

  ASSERT_TRUE(
      Apply("t2", "AIMD", "keep_state: true fields { name: 'N' type: 'int' }")
          .ok());
  PushRow("t1");
  last = TakeAfter(last);
  ASSERT_EQ(last.sources_size(), 3) << "an idle DataSource has a new field";
  EXPECT_EQ(last.sources(0).fields_size(), 4);

  ASSERT_TRUE(engine()
                  .Reload(FromText<v1::ReloadRequest>(
                      "subscription: 'dwh' sources: 't0'"))
                  .ok());
  last = TakeAfter(last);
  EXPECT_TRUE(last.changes());
  PushRow("t1");
  last = TakeAfter(last);
  EXPECT_EQ(last.sources_size(), 3) << "the known views carry a change";

  PushRow("t1");
  EXPECT_EQ(TakeAfter(last).sources_size(), 0);
}

}  // namespace
}  // namespace deltaq::server
