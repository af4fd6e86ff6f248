#include "storage/postgres_store.h"

#include <fmt/format.h>

#include <csignal>
#include <future>

#include "deltaq/errors.h"
#include "storage/memory_store.h"
#include "storage/postgres/store_session.h"
#include "tests/storage/postgres_server.h"
#include "tests/storage/store_contract.h"

namespace deltaq::storage {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

std::shared_ptr<Store> MakePostgresStore() {
  return OpenPostgres(PostgresServer::Shared().NewDatabase()).value().store;
}

INSTANTIATE_TEST_SUITE_P(Postgres, StoreContract,
                         testing::Values(&MakePostgresStore));

class PostgresStore : public testing::Test {
 protected:
  using Outcome = CommitResult::Outcome;

  std::future<Outcome> BeginCommit(const Items& items) {
    return std::async(std::launch::async, [this, items] {
      return store.Commit(claim, Puts(items), Durability::kDeferred).outcome;
    });
  }

  std::future<Claim> BeginClaim() {
    return std::async(std::launch::async,
                      [this] { return store.ClaimSystem("erp").value(); });
  }

  // The database's own setting would not wait for it.
  void RequireAnAbsentStandby() {
    RunSql(url, "ALTER SYSTEM SET synchronous_commit = off");
    RunSql(url, "ALTER SYSTEM SET statement_timeout = '1s'");
    RunSql(url, "ALTER SYSTEM SET synchronous_standby_names = absent");
    RunSql(url, "SELECT pg_reload_conf()::text");
    // This returns only after the checkpointer has taken up the setting.
    RunSql(url, "CHECKPOINT");
  }

  void ReleaseTheStandby() {
    RunSql(url, "ALTER SYSTEM RESET ALL");
    RunSql(url, "SELECT pg_reload_conf()::text");
  }

  // Waits for a session that meets the condition, and calls SQL on it.
  void AwaitSession(std::string_view condition,
                    std::string_view call = "pid") const {
    AwaitRow(url, fmt::format("SELECT {}::text FROM pg_stat_activity WHERE "
                              "datname = current_database() AND {}",
                              call, condition));
  }

  const std::string url = PostgresServer::Shared().NewDatabase();
  Postgres opened = OpenPostgres(url).value();
  Store& store = *opened.store;
  const Claim claim = store.ClaimSystem("erp").value();
};

TEST_F(PostgresStore, ARestartVoidsTheClaimAndKeepsTheData) {
  ASSERT_TRUE(Commits(store, claim, Puts({{"ca", "1"}})));
  PostgresServer::Shared().Restart();
  EXPECT_EQ(ReasonOf(store.CheckClaim(claim)), Reason::kNotOwner);
  EXPECT_EQ(ReadAll(store, BeginClaim().get()).value(), (Items{{"ca", "1"}}));
}

TEST_F(PostgresStore, AnOwnerStuckInACommitDoesNotBlockANewClaim) {
  const auto stuck = postgres::StoreSession::Open(url, nullptr).value();
  const std::vector<postgres::Statement> half = {
      {"BEGIN"},
      {fmt::format("SELECT deltaq.hold('erp', {})", claim.token)},
      {"INSERT INTO deltaq.catalog SELECT id, 'ca', '1' FROM deltaq.systems"}};
  ASSERT_TRUE(stuck->Run(half).status.ok());

  const Claim next = BeginClaim().get();
  EXPECT_FALSE(stuck->Query({"COMMIT"}).ok());
  EXPECT_EQ(ReadAll(store, next).value(), Items{});
}

TEST_F(PostgresStore, ACommitWaitsForTheStandbyAndANewClaimForTheCommit) {
  RequireAnAbsentStandby();
  std::future<Outcome> commit = BeginCommit({{"ca", "1"}});
  AwaitSession("wait_event = 'SyncRep'");
  EXPECT_EQ(ReadAll(store, claim).value(), Items{});
  EXPECT_TRUE(opened.leases->Join("a:1", std::chrono::seconds(5)).ok());

  // Longer than a claim tolerates a stuck owner, and a call mere silence.
  std::future<Claim> next = BeginClaim();
  AwaitSession("wait_event = 'advisory' AND now() - xact_start > '4.5s'");
  ReleaseTheStandby();
  EXPECT_EQ(commit.get(), Outcome::kCommitted);
  EXPECT_EQ(ReadAll(store, next.get()).value(), (Items{{"ca", "1"}}));
}

TEST_F(PostgresStore, ACommitWhoseWaitIsCancelledIsUnknownUntilAClaimWaits) {
  RequireAnAbsentStandby();
  std::future<Outcome> commit = BeginCommit({{"ca", "1"}});
  AwaitSession("wait_event = 'SyncRep'", "pg_cancel_backend(pid)");
  EXPECT_EQ(commit.get(), Outcome::kUnknown);

  std::future<Claim> next = BeginClaim();
  AwaitSession("wait_event = 'SyncRep' AND query LIKE '%deltaq.claim(%'");
  ReleaseTheStandby();
  EXPECT_EQ(ReadAll(store, next.get()).value(), (Items{{"ca", "1"}}));
}

TEST_F(PostgresStore, ACommitToAFrozenServerEndsAsUnknown) {
  std::vector<std::string> pids =
      RunSql(url,
             "SELECT pid::text FROM pg_stat_activity WHERE datname = "
             "current_database() AND pid <> pg_backend_pid()");
  pids.push_back(std::to_string(PostgresServer::Shared().pid()));
  const auto signal_all = [&](int signal) {
    for (const std::string& pid : pids) {
      kill(std::stoi(pid), signal);
    }
  };
  signal_all(SIGSTOP);
  EXPECT_EQ(BeginCommit({{"ca", "1"}}).get(), Outcome::kUnknown);
  signal_all(SIGCONT);
}

TEST_F(PostgresStore, ACommitThatTheDatabaseRefusesIsRejectedWhole) {
  RunSql(url, "ALTER TABLE deltaq.rows ADD CHECK (value <> 'bad')");
  EXPECT_EQ(BeginCommit({{"ca", "1"}, {"ra", "bad"}}).get(),
            Outcome::kRejected);
  EXPECT_EQ(ReadAll(store, claim).value(), Items{});
}

TEST_F(PostgresStore, RefusesALaterFormat) {
  RunSql(url, "UPDATE deltaq.format SET version = version + 1");
  EXPECT_EQ(ReasonOf(OpenPostgres(url).status()), Reason::kUnsupported);
}

TEST_F(PostgresStore, AClaimRepeatsAnUpgradeThatARestoreHasUndone) {
  RunSql(url, "DROP FUNCTION deltaq.require_format CASCADE");
  RunSql(url, "UPDATE deltaq.format SET version = 1");
  ASSERT_TRUE(store.ClaimSystem("crm").ok());
  EXPECT_THAT(RunSql(url, "SELECT version::text FROM deltaq.format"),
              ElementsAre(std::to_string(kFormatVersion)));
}

TEST_F(PostgresStore, ARunningServerGetsNoClaimOrLeaseOnALaterFormat) {
  RunSql(url, "UPDATE deltaq.format SET version = version + 1");
  EXPECT_THAT(store.ClaimSystem("erp").status().ToString(),
              HasSubstr("upgrade this server"));
  EXPECT_THAT(opened.leases->Join("a:1", std::chrono::hours(1)).ToString(),
              HasSubstr("upgrade this server"));
}

TEST_F(PostgresStore, NamesTheSettingsThatCouldLoseACommit) {
  const auto risks = opened.leases->ListRisks().value();
  EXPECT_THAT(risks, Contains(HasSubstr("fsync off")));
  EXPECT_THAT(risks, Contains(HasSubstr("no synchronous standby")));
  EXPECT_THAT(risks, Not(Contains(HasSubstr("full_page_writes"))));
}

TEST_F(PostgresStore, OnlyItsOwnerGivesASystemAwayUntilItsLeaseEnds) {
  Leases& a = *opened.leases;
  const std::unique_ptr<Leases> b = OpenPostgres(url).value().leases;
  ASSERT_TRUE(a.Join("a:1", std::chrono::hours(1)).ok());
  ASSERT_TRUE(b->Join("b:1", std::chrono::hours(1)).ok());
  EXPECT_THAT(a.Renew()->owners, ElementsAre(Pair("erp", "")));

  ASSERT_TRUE(b->Assign("erp", "a:1").ok());
  ASSERT_TRUE(b->Assign("erp", "b:1").ok());
  EXPECT_THAT(b->Renew()->owners, ElementsAre(Pair("erp", "a:1")));
  ASSERT_TRUE(a.Assign("erp", "b:1").ok());
  EXPECT_THAT(a.Renew()->owners, ElementsAre(Pair("erp", "b:1")));

  RunSql(url, "UPDATE deltaq.servers SET lease_end = now()");
  EXPECT_THAT(a.Renew()->servers, ElementsAre("a:1"));
  ASSERT_TRUE(a.Assign("erp", "a:1").ok());
  EXPECT_THAT(b->Renew()->owners, ElementsAre(Pair("erp", "a:1")));
}

TEST_F(PostgresStore, TheLaterOfTwoServersWithOneAddressKeepsIt) {
  const std::unique_ptr<Leases> later = OpenPostgres(url).value().leases;
  ASSERT_TRUE(opened.leases->Join("a:1", std::chrono::hours(1)).ok());
  ASSERT_TRUE(later->Join("a:1", std::chrono::hours(1)).ok());
  EXPECT_THAT(opened.leases->Renew().status().ToString(),
              HasSubstr("--advertise"));
  ASSERT_TRUE(opened.leases->Leave().ok());
  EXPECT_THAT(RunSql(url, "SELECT address FROM deltaq.servers"),
              ElementsAre("a:1"));
}

TEST(PostgresUrl, NoErrorShowsAnyPartOfAPassword) {
  // No server listens in the folder that these name.
  for (const std::string url : {
           "postgresql://me:secret@%2Fnonexistent/db",
           "postgresql://me:a@secret@%2Fnonexistent/db",
           "postgresql://me:secret/secret@%2Fnonexistent/db",
           "postgresql://me:secret%zz@%2Fnonexistent/db",
           "postgresql://me:secret@[/db",
           "postgresql:///db?host=/nonexistent&password=a&secret",
           "host=/nonexistent password=a secret",
       }) {
    const absl::Status status = OpenPostgres(url).status();
    EXPECT_FALSE(status.ok()) << url;
    EXPECT_THAT(status.ToString(), Not(HasSubstr("secret"))) << url;
  }
}

TEST(PostgresCopy, ChecksTheCopyAndLeavesNoDataIfThatFails) {
  MemoryStore source;
  ASSERT_TRUE(
      Commits(source, source.ClaimSystem("erp").value(), Puts({{"ra", "1"}})));
  const std::string url = PostgresServer::Shared().NewDatabase();
  const auto copied = CopyToPostgres(source, url, [&](ClaimedStore& copy) {
    RunSql(url, "UPDATE deltaq.rows SET value = 'altered'");
    return Error(Reason::kDamaged, copy.GetOne("ra").value().value());
  });
  EXPECT_EQ(ReasonOf(copied.status()), Reason::kDamaged);
  EXPECT_EQ(MessageOf(copied.status()), "source system erp: altered");
  EXPECT_THAT(RunSql(url, "SELECT '' FROM deltaq.rows"), testing::IsEmpty());
  EXPECT_THAT(OpenPostgres(url).status().ToString(), HasSubstr("not finished"));
}

TEST(PostgresCopy, AnInterruptedCopyIsNeverServedAndCanBeRunAgain) {
  // The log takes several steps.
  Items items = {{"c", "1"}, {"r\xff\xff", "2"}};
  for (char i = '0'; i < '4'; ++i) {
    items[{'l', i}] = std::string(size_t{2} << 20, i);
  }
  MemoryStore source;
  ASSERT_TRUE(Commits(source, source.ClaimSystem("erp").value(), Puts(items)));
  ASSERT_TRUE(source.ClaimSystem("empty").ok());
  const std::string url = PostgresServer::Shared().NewDatabase();

  int reads = 0;
  source.set_read_hook([&] {
    if (++reads != 6) {
      return absl::OkStatus();
    }
    EXPECT_THAT(CopyToPostgres(source, url, CheckNothing).status().ToString(),
                HasSubstr("another copy"));
    return Error(Reason::kDamaged, "a flipped bit");
  });
  EXPECT_EQ(ReasonOf(CopyToPostgres(source, url, CheckNothing).status()),
            Reason::kDamaged);
  EXPECT_THAT(OpenPostgres(url).status().ToString(), HasSubstr("not finished"));

  AwaitRow(url,
           "SELECT '' WHERE NOT EXISTS "
           "(SELECT FROM pg_locks WHERE locktype = 'advisory')");
  EXPECT_EQ(CopyToPostgres(source, url, CheckNothing).value().systems, 2U);
  EXPECT_THAT(CopyToPostgres(source, url, CheckNothing).status().ToString(),
              HasSubstr("already holds a store"));
  const std::unique_ptr<Store> copy = OpenPostgres(url).value().store;
  EXPECT_THAT(copy->ListSystems().value(),
              testing::UnorderedElementsAre("empty", "erp"));
  EXPECT_TRUE(ReadAll(*copy, copy->ClaimSystem("erp").value()).value() ==
              items);
}

}  // namespace
}  // namespace deltaq::storage
