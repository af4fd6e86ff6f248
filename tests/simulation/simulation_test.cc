// Runs producers, loaders and an operator against one engine, with every
// interleaving and every fault of the store drawn from a seed.
//
//   DELTAQ_SEEDS=100000 runs more of them, and DELTAQ_SEED=42 replays one.

#include <cstdlib>
#include <list>

#include "deltaq/process.h"
#include "fmt/format.h"
#include "server/format/keys.h"
#include "tests/server/engine/fixture.h"
#include "tests/simulation/loader.h"
#include "tests/simulation/sender.h"

namespace deltaq::simulation {
namespace {

using server::FromText;

class Simulation {
 public:
  Simulation(uint64_t seed, std::map<std::string, int>& seen) : world_(seed) {
    world_.seen = &seen;
    static const std::vector<size_t> kStepBytes = {32, 128, 4096, 1 << 20};
    rig_.limits.step_bytes = world_.Pick(kStepBytes);
    rig_.limits.request_history = 3;
  }

  ~Simulation() {
    rig_.store.set_commit_hook(nullptr);
    rig_.Crash();
  }

  void Run() {
    ASSERT_TRUE(rig_.Load().ok());
    CreateSource("a");
    CreateSource("b");
    for (const char* name : {"x", "y"}) {
      CreateLoader(name);
    }
    InjectFaults();
    for (int round = 0; round < 6 && !testing::Test::HasFailure(); ++round) {
      fault_percent_ = world_.Chance(50) ? 6 : 0;
      RunRound();
      fault_percent_ = 0;
      Settle();
    }
    if (!testing::Test::HasFailure()) {
      CatchUp();
      CheckNothingIsLeft();
    }
  }

 private:
  void CreateSource(const std::string& name) {
    const auto processes = Processes();
    const Process& process = world_.Pick(processes);
    const bool additive = process.images == Process::Images::kAdditive;
    const bool state = process.always_keeps_state || world_.Chance(60);
    const bool setup =
        state && !additive && !process.modes.empty() && world_.Chance(25);
    const bool inversion =
        process.Accepts(RecordMode::kNegativeAfter) && world_.Chance(60);
    const bool correct = world_.Chance(50);
    static const auto kFields = FromText<v1::DataSource>(
        R"pb(fields { name: "K" type: "int" key: true }
             fields { name: "C" type: "text(2)" selection: true }
             fields { name: "Q" type: "decimal(9,0)" key_figure: true })pb");
    v1::DataSource source = kFields;
    source.set_name(name);
    source.set_process(std::string(process.name));
    source.mutable_fields(2)->set_inversion(inversion);
    source.set_keep_state(state);
    source.set_awaits_setup(setup);
    source.set_on_mismatch(correct ? v1::ON_MISMATCH_CORRECT
                                   : v1::ON_MISMATCH_REFUSE);
    source.set_update_mode(world_.Chance(20) ? v1::UPDATE_MODE_QUEUED
                                             : v1::UPDATE_MODE_DIRECT);
    source.mutable_retention()->set_seconds(world_.Chance(50) ? 0 : 7200);
    Table history;
    for (int key = 0; setup && key < 4; ++key) {
      history[key] = RandomRow(world_, key, false);
    }
    const Book::Rules rules{
        .additive = additive,
        .bookings = additive && !state,
        .strict = !correct && process.Accepts(RecordMode::kNew)};
    world_.origins.emplace(
        name, Origin{source, std::string(process.modes), inversion, false,
                     Book(rules, history, state && !setup)});
    ASSERT_EQ(Apply(source), absl::OkStatus());
  }

  absl::Status Apply(const v1::DataSource& source) {
    v1::ApplySourceRequest call;
    *call.mutable_source() = source;
    return rig_.engine->ApplySource(call).status();
  }

  // Draws subscriptions until one is possible.
  void CreateLoader(const std::string& name) {
    while (true) {
      v1::CreateSubscriptionRequest call;
      call.mutable_subscription()->set_name(name);
      std::map<std::string, Filter> filters;
      const std::string& surely = world_.Pick(world_.origins).first;
      for (const auto& [source, origin] : world_.origins) {
        if (source != surely && world_.Chance(50)) {
          continue;
        }
        v1::SubscribedSource& subscribed =
            *call.mutable_subscription()->add_sources();
        const Choice& choice =
            world_.Chance(30) ? Choices()[0] : world_.Pick(Choices());
        subscribed.set_source(source);
        subscribed.set_images(static_cast<v1::ImageForm>(1 + world_.Below(4)));
        subscribed.mutable_selections()->Assign(choice.ranges.begin(),
                                                choice.ranges.end());
        if (world_.Chance(25)) {
          subscribed.add_fields("Q");
          subscribed.add_fields("K");
        }
        filters[source] = choice.passes;
      }
      const absl::Status status =
          rig_.engine->CreateSubscription(call).status();
      if (status.ok()) {
        loaders_.emplace_back(world_, name, filters);
        return;
      }
      ASSERT_EQ(server::Outcome(status), "IMPOSSIBLE_SUBSCRIPTION") << status;
    }
  }

  void InjectFaults() {
    using Fault = storage::MemoryStore::Fault;
    rig_.store.set_commit_hook([this](const storage::WriteBatch&) {
      // Pushes that arrive during a commit make the next one a group.
      if (rig_.engine && !in_commit_ && world_.Chance(30)) {
        in_commit_ = true;
        std::ranges::for_each(senders_, &Sender::StepIfSmall);
        in_commit_ = false;
      }
      return world_.Chance(fault_percent_)
                 ? static_cast<Fault>(1 + world_.Below(3))
                 : Fault::kNone;
    });
    rig_.store.set_read_hook([this] {
      return world_.Chance(fault_percent_ / 3)
                 ? Error(Reason::kUnavailable, "no read")
                 : absl::OkStatus();
    });
  }

  void RunRound() {
    for (auto& [name, origin] : world_.origins) {
      origin.busy_keys.clear();
      if (origin.definition.keep_state()) {
        origin.exports[world_.settled] = origin.book.latest();
      }
    }
    for (int count = 1 + world_.Below(4); count > 0; --count) {
      const bool may_reverse =
          std::ranges::none_of(senders_, &Sender::reverses);
      senders_.emplace_back(world_, ++luws_, may_reverse);
    }
    if (world_.Chance(20)) {
      PlanChange();
    }
    for (int step = 0;
         step < 20 || change_ || !std::ranges::all_of(senders_, &Sender::done);
         ++step) {
      ASSERT_LT(step, 100'000) << "no progress";
      Step();
    }
  }

  // A new field in the middle, a wider key figure, and perhaps state.
  void PlanChange() {
    const Origin& origin = world_.Pick(world_.origins).second;
    change_ = origin.definition;
    if (!origin.has_extra) {
      change_->mutable_fields(2)->set_type("decimal(20,0)");
      *change_->add_fields() = FromText<v1::Field>("name: 'E' type: 'text'");
      change_->mutable_fields()->SwapElements(2, 3);
    }
    change_->set_keep_state(change_->keep_state() ||
                            (origin.modes != "A" && world_.Chance(50)));
  }

  void Step() {
    KeepLoaded();
    const int draw = world_.Below(100);
    if (draw < 30 && !rig_.tasks.empty()) {
      rig_.RunTask(world_.Below(rig_.tasks.size()));
    } else if (draw < 55) {
      world_.Pick(senders_).Step();
    } else if (draw < 94) {
      world_.Pick(loaders_).Step(8);
    } else {
      Operate();
    }
  }

  void KeepLoaded() {
    while (!rig_.engine || rig_.engine->closed()) {
      ++(*world_.seen)["reload"];
      const absl::Status status = rig_.Load();
      ASSERT_TRUE(status.ok() || IsRetryable(status)) << status;
    }
  }

  void Operate() {
    const std::string& source = world_.Pick(world_.origins).first;
    absl::Status status;
    if (change_) {
      status = Apply(*change_);
      if (status.ok()) {
        Origin& origin = world_.origins.at(change_->name());
        origin.definition = *std::exchange(change_, std::nullopt);
        origin.has_extra = true;
        ++(*world_.seen)["schema change"];
      }
    } else if (const int draw = world_.Below(100); draw < 30) {
      rig_.now += absl::Minutes(world_.Below(200));
      status = rig_.engine->Tick();
    } else if (draw < 60) {
      status = Collect(source);
    } else if (draw < 88) {
      v1::PurgeRequest call;
      call.set_source(source);
      call.set_force(world_.Chance(12));
      const auto purged = rig_.engine->Purge(call);
      status = purged.status();
      (*world_.seen)["purge"] +=
          purged.ok() && purged->removed().luws() != 0 ? 1 : 0;
    } else if (draw < 94) {
      rig_.Crash();
    } else {
      // Another owner takes over, while the old one's tasks run on.
      const auto deposed = rig_.engine;
      rig_.Load().IgnoreError();
    }
    EXPECT_TRUE(status.ok() || IsRetryable(status)) << status;
  }

  absl::Status Collect(const std::string& source) {
    v1::CollectRequest call;
    call.set_source(source);
    return rig_.engine->Collect(call).status();
  }

  // Every position up to the head belongs to exactly one LUW.
  void Settle() {
    KeepLoaded();
    static const auto kDescribe =
        FromText<v1::DescribeSourceRequest>("source: 'a'");
    const uint64_t head = rig_.engine->DescribeSource(kDescribe).value().head();
    std::map<uint64_t, const Sender*> stored;
    const Sender* unsure = nullptr;
    for (const Sender& sender : senders_) {
      if (sender.position()) {
        ASSERT_TRUE(stored.emplace(*sender.position(), &sender).second);
      } else if (sender.reverses()) {
        unsure = &sender;
      }
    }
    while (world_.settled < head) {
      const auto known = stored.extract(++world_.settled);
      const Sender* sender =
          known ? known.mapped() : std::exchange(unsure, nullptr);
      ASSERT_NE(sender, nullptr)
          << "nobody was given position " << world_.settled;
      for (const auto& [source, posting] : sender->postings()) {
        Origin& origin = world_.origins.at(source);
        origin.book.Post(world_.settled, posting);
        if (posting.kind == Posting::Kind::kSetup) {
          origin.exports.clear();
        }
      }
    }
    ASSERT_TRUE(stored.empty()) << "an acknowledged LUW is lost";
    senders_.clear();
    std::ranges::for_each(loaders_, &Loader::Audit);
  }

  void CatchUp() {
    rig_.RunTasks();
    KeepLoaded();
    bool all_filled = true;
    const auto listed = rig_.engine->ListSources({}).value();
    for (const v1::SourceStatus& status : listed.sources()) {
      const Book& book = world_.origins.at(status.source().name()).book;
      all_filled = all_filled && !status.unfilled();
      EXPECT_TRUE(!book.has_state() ||
                  status.state_rows() == book.latest().size());
      ASSERT_TRUE(Collect(status.source().name()).ok());
    }
    for (Loader& loader : loaders_) {
      loader.Rouse();
      for (int step = 0; step < 500 && !loader.caught_up(); ++step) {
        loader.Step(0);
        rig_.RunTasks();
      }
      loader.Audit();
      // A subscription that needs state cannot start while that is unfilled.
      ASSERT_TRUE(loader.caught_up() || !all_filled);
      if (loader.caught_up()) {
        loader.AuditFinal();
      }
    }
  }

  void CheckNothingIsLeft() {
    loaders_.clear();
    ASSERT_TRUE(rig_.Load().ok());
    for (const char* name : {"x", "y"}) {
      v1::DeleteSubscriptionRequest call;
      call.set_subscription(name);
      ASSERT_TRUE(rig_.engine->DeleteSubscription(call).ok());
    }
    for (const auto& [name, origin] : world_.origins) {
      v1::DeleteSourceRequest call;
      call.set_source(name);
      ASSERT_TRUE(rig_.engine->DeleteSource(call).ok());
    }
    for (const char* area : {"c", "l", "r"}) {
      for (const std::string& key : rig_.KeysUnder(area)) {
        // The head, the epochs, and the receipts.
        EXPECT_THAT(key.substr(0, 2), testing::AnyOf("cS", "cE", "cr", "rn"));
      }
    }
    EXPECT_EQ(rig_.budget.used(), 0);
  }

  World world_;
  server::Rig& rig_ = world_.rig;
  std::list<Loader> loaders_;
  std::list<Sender> senders_;
  std::optional<v1::DataSource> change_;
  int luws_ = 0;
  int fault_percent_ = 0;
  bool in_commit_ = false;
};

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

TEST(SimulationTest, EveryRequestLeadsFromTheBooksAtItsStartToThoseAtItsEnd) {
  const uint64_t first = Setting("DELTAQ_SEED", 1);
  const uint64_t count =
      Setting("DELTAQ_SEEDS", std::getenv("DELTAQ_SEED") ? 1 : 3000);
  std::map<std::string, int> seen;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    Simulation(seed, seen).Run();
    ASSERT_FALSE(HasFailure()) << "replay it with DELTAQ_SEED=" << seed;
  }
  for (const char* event :
       {"push OK", "push MISMATCH", "upload OK", "snapshot OK",
        "snapshot STALE_SNAPSHOT", "setup OK", "reversal OK",
        "reversal NOT_REVERSIBLE", "REQUEST_MODE_INIT",
        "REQUEST_MODE_INIT_NO_DATA", "REQUEST_MODE_DELTA", "REQUEST_MODE_FULL",
        "repeat", "rewind OK", "schema change", "purge", "reload"}) {
    EXPECT_TRUE(count < 200 || seen[event] > 0) << "no run had " << event;
    fmt::print("{:>10} {}\n", seen[event], event);
  }
}

}  // namespace
}  // namespace deltaq::simulation
