// Runs producers, loaders and an administrator against one engine, with every
// interleaving and every fault of the store drawn from a seed.
//
// A run has several rounds. In each, an Application for each DataSource draws
// LUWs, Senders send them, Loaders read requests, and the Administrator alters
// definitions and cleans up. Then the Auditor compares what they all got with
// the SourceModels. A refill has a round of its own, without LUWs. In the last
// round each source is exported once more, after which every target must equal
// its source's true table.
//
// DELTAQ_SEEDS=100000 runs more seeds. DELTAQ_SEED=42 replays one, and prints
// its LUWs.

#include <algorithm>
#include <cstdlib>
#include <list>

#include "fmt/format.h"
#include "server/format/keys.h"
#include "tests/server/engine/fixture.h"
#include "tests/simulation/administrator.h"
#include "tests/simulation/auditor.h"

namespace deltaq::simulation {
namespace {

bool HasFailed() { return testing::Test::HasFailure(); }

class Simulation {
 public:
  Simulation(uint64_t seed, bool verbose, EventCounts& counts)
      : world_(seed, counts) {
    static const std::vector<size_t> kStepBytes = {32, 128, 4096, 1 << 20};
    static const std::vector<int> kSnapshotPercents = {10, 25, 70};
    // From room for no row, which holds up every push, to room for all.
    static const std::vector<size_t> kRowBytes = {0, 1000, 4000, 1 << 20};
    static const std::vector<size_t> kCommitBytes = {20, 100, 4000, 16 << 20};
    world_.verbose = verbose;
    rig_.limits.max_commit_bytes = dice_.Pick(kCommitBytes);
    rig_.limits.min_drafted_rows = dice_.Chance(75) ? 0 : 1000;
    // The loaders take hours of simulated time, and must not count as gone.
    rig_.limits.full_request_patience = absl::InfiniteDuration();
    rig_.row_memory.emplace(dice_.Pick(kRowBytes));
    rig_.limits.step_bytes = dice_.Pick(kStepBytes);
    rig_.limits.min_early_rows = 2;
    rig_.limits.request_history = 3;
    snapshot_percent_ = dice_.Pick(kSnapshotPercents);
    alteration_percent_ = dice_.Chance(50) ? 20 : 80;
    holds_back_pushes_ = dice_.Chance(40);
  }

  ~Simulation() {
    rig_.store.set_commit_hook(nullptr);
    rig_.Crash();
  }

  void Run() {
    constexpr int kRounds = 5;
    ASSERT_TRUE(rig_.Load().ok());
    for (const char* name : {"a", "b"}) {
      administrator_.CreateSource(name);
    }
    for (const char* name : {"x", "y"}) {
      administrator_.CreateSubscription(name);
      loaders_.emplace_back(world_, name);
    }
    InjectFaults();
    for (int round = 0; round < kRounds && !HasFailed(); ++round) {
      if (round != 0 && dice_.Chance(15)) {
        administrator_.PlanRefill();
        RunRound();
      }
      if (!HasFailed()) {
        PlanRound();
        RunRound();
      }
    }
    for (const auto stage : {&Simulation::ExportTrueTables,
                             &Simulation::CatchUp, &Simulation::DeleteAll}) {
      if (!HasFailed()) {
        std::invoke(stage, this);
      }
    }
  }

 private:
  void CountWhatIsWritten(const storage::WriteBatch& batch) {
    using Kind = storage::WriteBatch::Change::Kind;
    const auto& [kind, key, value] = batch.changes.back();
    if (key == server::keys::kJournalStart) {
      world_.Count("write-back");
    } else if (kind == Kind::kDelete &&
               key.starts_with(server::keys::kStagedRows)) {
      world_.Count(batch.changes.front().kind == Kind::kDelete
                       ? "drafted row taken back"
                       : "row applied early for a push");
    } else if (kind == Kind::kPut &&
               key.starts_with(server::keys::kDiscarded) &&
               batch.changes.front().kind == Kind::kDeleteRange) {
      world_.Count("range deleted in steps");
    }
  }

  void InjectFaults() {
    using Fault = storage::MemoryStore::Fault;
    rig_.store.set_commit_hook([this](const storage::WriteBatch& batch) {
      CountWhatIsWritten(batch);
      // Pushes that arrive during a commit make the next one a group.
      // During a step that applies rows, they would wait for this thread.
      const bool applies_rows =
          batch.changes.back().key.starts_with(server::keys::kUnapplied);
      if (rig_.engine && !in_commit_ && !applies_rows &&
          !AreSmallPushesHeldBack() && dice_.Chance(30)) {
        in_commit_ = true;
        std::ranges::for_each(sending_, &Sender::StepIfSmall);
        in_commit_ = false;
      }
      return dice_.Chance(world_.fault_percent)
                 ? static_cast<Fault>(1 + dice_.Below(3))
                 : Fault::kNone;
    });
    rig_.store.set_read_hook([this] {
      return dice_.Chance(world_.fault_percent / 3)
                 ? Error(Reason::kUnavailable, "no read")
                 : absl::OkStatus();
    });
  }

  void PlanRound() {
    for (auto& [name, source] : world_.sources) {
      source.application->BeginRound(source.definition(), auditor_.position());
    }
    // By now, a LUW that was refused might well be accepted.
    for (Sender& earlier : senders_) {
      if (earlier.has_receipt() && dice_.Chance(earlier.stored() ? 3 : 25)) {
        earlier.SendLateCopy();
        sending_.push_back(&earlier);
      }
    }
    // With one reversal a round, a position that nobody knows of is that one's.
    if (auditor_.position() != 0 && dice_.Chance(28)) {
      Send(DrawReversal());
    }
    for (int count = 1 + dice_.Below(4); count > 0; --count) {
      Send(DrawLuw());
    }
    if (dice_.Chance(alteration_percent_)) {
      administrator_.PlanAlterations(1 + dice_.Below(3));
    }
  }

  void Send(Luw luw) {
    const int number = static_cast<int>(senders_.size());
    sending_.push_back(&senders_.emplace_back(world_, number, std::move(luw)));
  }

  Luw DrawReversal() {
    const uint64_t head = auditor_.position();
    return {.kind = Luw::Kind::kReversal,
            .source = dice_.Pick(world_.sources).first,
            .reversed = head - dice_.Below(std::min<uint64_t>(head, 3))};
  }

  Luw DrawLuw() {
    auto& [name, source] = dice_.Pick(world_.sources);
    const v1::DataSource& definition = source.definition();
    const bool only_snapshots = ProcessOf(definition).modes.empty();
    Luw luw;
    if (source.application->has_setup() && dice_.Chance(25)) {
      luw = source.application->DrawSetup(definition);
    } else if (source.application->has_snapshot() &&
               (only_snapshots ||
                (source.model().awaits_refill() && dice_.Chance(60)) ||
                dice_.Chance(source.model().has_state() ? snapshot_percent_
                                                        : 4))) {
      luw = source.application->DrawSnapshot(definition);
      // An old export that fills a state would undo pushes without a record.
      if (!source.model().awaits_refill() && dice_.Chance(10)) {
        luw.base.reset();
      }
      if (luw.filter->passes_all() && dice_.Chance(40)) {
        luw = DrawChanges(name, {luw});
      }
    } else {
      luw = DrawChanges(name, {});
    }
    luw.has_invalid_record = (!luw.source.empty() || !luw.changes.empty() ||
                              !luw.snapshots.empty()) &&
                             dice_.Chance(4);
    return luw;
  }

  // Changes of this DataSource, unless it brings a snapshot, and sometimes of
  // the others too.
  Luw DrawChanges(const std::string& first, std::vector<Luw> snapshots) {
    Luw luw{.snapshots = std::move(snapshots)};
    for (auto& [name, source] : world_.sources) {
      if (name == first ? !luw.snapshots.empty() : !dice_.Chance(30)) {
        continue;
      }
      const bool truncates = dice_.Chance(source.model().has_state() ? 10 : 1);
      if (truncates) {
        luw.truncated.insert(name);
        luw.changes[name] = {};
      }
      if (!ProcessOf(source.definition()).modes.empty() &&
          (!truncates || dice_.Chance(70))) {
        luw.changes[name] = source.application->DrawChanges(
            source.definition(), dice_.Chance(30) ? 8 : 3, truncates);
      }
    }
    return luw;
  }

  void RunRound() {
    world_.fault_percent = dice_.Chance(50) ? 6 : 0;
    for (int step = 0; step < 20 || administrator_.has_alteration() ||
                       !std::ranges::all_of(sending_, &Sender::done);
         ++step) {
      ASSERT_LT(step, 100'000) << "no progress";
      Step();
      if (HasFailed()) {
        return;
      }
    }
    world_.fault_percent = 0;
    auditor_.AuditSenders(std::exchange(sending_, {}));
    for (Loader& loader : loaders_) {
      if (!HasFailed()) {
        auditor_.AuditLoads(loader);
      }
    }
  }

  void Step() {
    world_.KeepLoaded();
    const int draw = dice_.Below(1000);
    if (draw < 300 && !rig_.tasks.empty()) {
      rig_.RunTask(dice_.Below(rig_.tasks.size()));
    } else if (draw < 580 && !sending_.empty()) {
      StepSender();
    } else if (draw < 600) {
      Tick();
    } else if (draw < 935) {
      dice_.Pick(loaders_).Step(/*mishaps=*/8);
    } else if (draw < 993) {
      administrator_.Step();
    } else if (draw < 997) {
      if (rig_.row_memory->journal_bytes != 0) {
        world_.Count("crash with rows in the journal");
      }
      rig_.Crash();
    } else {
      // Another owner takes over, while the old one's tasks run on.
      const auto deposed = rig_.engine;
      rig_.Load().IgnoreError();
    }
    std::ranges::for_each(sending_, &Sender::NoteCircumstances);
    std::ranges::for_each(loaders_, &Loader::TakeReply);
  }

  // Paused work and reservations wait for this.
  void Tick() {
    world_.KeepLoaded();
    ++world_.clean_ups;
    world_.Expect("tick", world_.engine().Tick());
  }

  // Otherwise they would seldom meet an upload between its commit message and
  // its answer.
  bool AreSmallPushesHeldBack() const {
    const auto uploads = [](const Sender* sender) {
      return sender->streamed() && !sender->done();
    };
    return holds_back_pushes_ && std::ranges::any_of(sending_, uploads) &&
           std::ranges::none_of(sending_, &Sender::waiting);
  }

  void StepSender() {
    std::vector<Sender*> unfinished = sending_;
    std::erase_if(unfinished, std::mem_fn(&Sender::done));
    if (AreSmallPushesHeldBack()) {
      std::erase_if(unfinished, std::not_fn(&Sender::streamed));
    }
    if (!unfinished.empty()) {
      dice_.Pick(unfinished)->Step();
    }
  }

  // Whatever came before, and whichever older exports still arrive, all parts
  // of a fresh export must add up to the true table.
  void ExportTrueTables() {
    std::vector<const SimulatedSource*> exported;
    for (auto& [name, source] : world_.sources) {
      Application& application = *source.application;
      if (!source.model().has_state() || dice_.Chance(30)) {
        continue;
      }
      exported.push_back(&source);
      for (Luw& part : application.TakeLastExport(source.definition(),
                                                  auditor_.position())) {
        Send(std::move(part));
      }
      if (application.has_snapshot()) {
        Send(application.DrawSnapshot(source.definition()));
      }
    }
    RunRound();
    for (const SimulatedSource* source : exported) {
      world_.Count("true table compared");
      const auto is_same = [&](const auto& a, const auto& b) {
        return source->model().IsSame(a.second, b.second);
      };
      EXPECT_TRUE(HasFailed() ||
                  std::ranges::equal(source->model().content(),
                                     source->application->table(), is_same))
          << source->definition().name() << " differs from its true table";
    }
  }

  void CatchUp() {
    for (int tick = 0; tick < 2; ++tick) {
      rig_.RunTasks();
      Tick();
    }
    rig_.RunTasks();
    bool all_filled = true;
    for (const auto& [name, source] : world_.sources) {
      const v1::SourceStatus status = world_.ReadSourceStatus(name);
      EXPECT_EQ(status.unfilled(), source.definition().keep_state() &&
                                       !source.model().has_state());
      all_filled = all_filled && !status.unfilled();
      if (source.model().has_state()) {
        EXPECT_EQ(status.state_rows(), source.model().content().size());
      }
      administrator_.Collect(name);
    }
    for (Loader& loader : loaders_) {
      loader.TakeReply();
      loader.ExpectNews();
      // A subscription that needs state cannot start while that is unfilled.
      const int steps = all_filled ? 500 : 40;
      for (int step = 0; step < steps && !loader.caught_up(); ++step) {
        loader.Step(/*mishaps=*/0);
        rig_.RunTasks();
        loader.TakeReply();
      }
      auditor_.AuditLoads(loader);
      ASSERT_TRUE(loader.caught_up() || !all_filled);
      if (loader.caught_up()) {
        auditor_.AuditTarget(loader);
      }
    }
  }

  // Deleting every subscription and DataSource must free all that they held.
  void DeleteAll() {
    loaders_.clear();
    ASSERT_TRUE(rig_.Load().ok());
    rig_.RunTasks();
    for (const auto& [name, subscription] : world_.subscriptions) {
      v1::DeleteSubscriptionRequest call;
      call.set_subscription(name);
      ASSERT_TRUE(world_.engine().DeleteSubscription(call).ok());
    }
    for (const auto& [name, source] : world_.sources) {
      v1::DeleteSourceRequest call;
      call.set_source(name);
      ASSERT_TRUE(world_.engine().DeleteSource(call).ok());
    }
    rig_.RunTasks();
    for (const char* area : {"c", "l", "r"}) {
      for (const std::string& key : rig_.KeysUnder(area)) {
        // The head, the epochs, the journal's start, and the receipts.
        EXPECT_THAT(key.substr(0, 2),
                    testing::AnyOf("cS", "cE", "cJ", "cr", "rn"));
      }
    }
    EXPECT_EQ(rig_.budget.used(), 0);
  }

  World world_;
  server::Rig& rig_ = world_.rig;
  Dice& dice_ = world_.dice;
  Administrator administrator_{world_};
  Auditor auditor_{world_};
  std::list<Loader> loaders_;
  // Every sender of the run, and those of this round.
  std::list<Sender> senders_;
  std::vector<Sender*> sending_;
  // The share of snapshots among the LUWs of a DataSource with state.
  int snapshot_percent_ = 0;
  // The share of rounds in which DataSources are altered.
  int alteration_percent_ = 0;
  bool holds_back_pushes_ = false;
  bool in_commit_ = false;
};

uint64_t NumberFromEnvironment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

// A check that no run reaches proves nothing, so each of these must happen.
constexpr const char* kRequiredEvents[] = {
    "push OK",
    "push MISMATCH",
    "truncation OK",
    "snapshot among changes OK",
    "unchanged value completed",
    "moved row completed",
    "push INVALID_RECORD",
    "upload OK",
    "upload MISMATCH",
    "upload INVALID_RECORD",
    "corrected mismatch",
    "snapshot OK",
    "snapshot STALE_SNAPSHOT",
    "partial snapshot OK",
    "partial snapshot STALE_SNAPSHOT",
    "partial snapshot MASS_DELETION",
    "overridden row",
    "true table compared",
    "setup OK",
    "reversal OK",
    "reversal NOT_REVERSIBLE",
    "reversal ALREADY_REVERSED",
    "reversal UNKNOWN_LUW",
    "refused push sent again",
    "refused upload sent again",
    "refused partial snapshot sent again",
    "stored upload sent again",
    "REQUEST_MODE_INIT",
    "REQUEST_MODE_INIT_NO_DATA",
    "REQUEST_MODE_DELTA",
    "REQUEST_MODE_FULL",
    "repeat",
    "rows read",
    "columns read",
    "open AWAITS_SETUP",
    "open PURGED",
    "rewind OK",
    "settle that acknowledged",
    "settle that rewound",
    "settle PURGED",
    "settle CHECKPOINT_CONFLICT",
    "settle wrong target CHECKPOINT_CONFLICT",
    "subscribe IMPOSSIBLE_SUBSCRIPTION",
    "alter OK",
    "alter INCOMPATIBLE_CHANGE",
    "refill OK",
    "refill INCOMPATIBLE_CHANGE",
    "request with discarded records",
    "records of an older schema sent",
    "alter subscription OK",
    "alter subscription IMPOSSIBLE_SUBSCRIPTION",
    "alter subscription PURGED",
    "subscription altered under an open request",
    "reload source OK",
    "reload source PURGED",
    "change that replaces rows",
    "change that adjusts rows",
    "change that removes a DataSource",
    "change that removes a field",
    "change that clears a field",
    "change that adds a namesake",
    "change that renames a field",
    "change that swaps names",
    "open SUBSCRIPTION_CHANGED",
    "purge that removed LUWs",
    "reload",
    "delta opened with its push",
    "records in the answer",
    "write-back",
    "drafted row taken back",
    "row applied early for a push",
    "range deleted in steps",
    "crash with rows in the journal",
};

TEST(SimulationTest, EveryAnswerAndEveryRequestAgreesWithTheModel) {
  const bool replays = std::getenv("DELTAQ_SEED") != nullptr;
  const uint64_t first = NumberFromEnvironment("DELTAQ_SEED", 1);
  const uint64_t count =
      NumberFromEnvironment("DELTAQ_SEEDS", replays ? 1 : 2000);
  EventCounts counts;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    EXPECT_NO_THROW(Simulation(seed, /*verbose=*/count == 1, counts).Run());
    ASSERT_FALSE(HasFailure()) << "replay it with DELTAQ_SEED=" << seed;
  }
  for (const auto& [event, times] : counts) {
    fmt::print("{:>10} {}\n", times, event);
  }
  for (const char* event : kRequiredEvents) {
    EXPECT_TRUE(count < 1000 || counts.contains(event))
        << "no run had " << event;
  }
}

}  // namespace
}  // namespace deltaq::simulation
