#include "tests/simulation/administrator.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fmt/format.h"
#include "model/wire/wire.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {
namespace {

// Compares what an alteration can change.
bool IsSameDefinition(const v1::DataSource& a, const v1::DataSource& b) {
  const auto bytes = [](const v1::Field& field) {
    return field.SerializeAsString();
  };
  return a.keep_state() == b.keep_state() &&
         a.on_mismatch() == b.on_mismatch() &&
         std::ranges::equal(a.fields(), b.fields(), {}, bytes, bytes);
}

}  // namespace

void Administrator::CreateSource(const std::string& name) {
  static const auto kFields = server::FromText<v1::DataSource>(
      R"pb(fields { name: "K" type: "int" key: true description: "K" }
           fields { name: "C" type: "text(2)" selection: true description: "C" }
           fields {
             name: "Q"
             type: "decimal(9,0)"
             key_figure: true
             description: "Q"
           })pb");
  const ProcessRules& process = dice_.Pick(AllProcesses());
  v1::DataSource definition = kFields;
  definition.set_name(name);
  definition.set_process(process.name);
  definition.mutable_fields(2)->set_inversion(process.Accepts('U') &&
                                              dice_.Chance(60));
  if (dice_.Chance(15)) {
    HideOrShowField(dice_, definition);
  }
  definition.set_keep_state(process.always_keeps_state || dice_.Chance(60));
  definition.set_awaits_setup(definition.keep_state() && !process.additive() &&
                              !process.modes.empty() && dice_.Chance(25));
  definition.set_on_mismatch(dice_.Chance(50) ? v1::ON_MISMATCH_CORRECT
                                              : v1::ON_MISMATCH_REFUSE);
  definition.set_on_repeated_key(definition.keep_state() && dice_.Chance(30)
                                     ? v1::ON_REPEATED_KEY_REFUSE
                                     : v1::ON_REPEATED_KEY_UNSPECIFIED);
  definition.set_update_mode(dice_.Chance(20) ? v1::UPDATE_MODE_QUEUED
                                              : v1::UPDATE_MODE_DIRECT);
  definition.mutable_retention()->set_seconds(dice_.Chance(50) ? 0 : 7200);
  Table history;
  for (int key = 0; definition.awaits_setup() && key < 4; ++key) {
    history[key] = RandomRow(dice_, key, definition);
  }
  world_.sources.try_emplace(name, dice_, definition, history);
  v1::ApplySourceRequest call;
  *call.mutable_source() = definition;
  ASSERT_EQ(Apply(call), absl::OkStatus());
}

absl::Status Administrator::Apply(const v1::ApplySourceRequest& call) {
  world_.applying_source = true;
  absl::Status status = world_.engine().ApplySource(call).status();
  world_.applying_source = false;
  if (world_.verbose) {
    fmt::print("{}: apply {}\n", server::Outcome(status),
               call.ShortDebugString());
  }
  return status;
}

Subscribed Administrator::DrawSubscribed(const std::string& source) {
  static const std::vector<std::string> kFieldLists = {"QK", "KC", "CQK", "EKQ",
                                                       "KFCE"};
  std::string fields = dice_.Chance(40) ? dice_.Pick(kFieldLists) : "";
  std::erase_if(fields, [&](char role) {
    return FindField(world_.sources.at(source).definition(), role) == nullptr;
  });
  return {
      .source = source,
      .form = static_cast<v1::ImageForm>(1 + dice_.Below(4)),
      .fields = fields,
      .filter = dice_.Chance(30) ? &Filters().front() : &dice_.Pick(Filters())};
}

v1::Subscription Administrator::ToWire(
    const std::string& name, const std::vector<Subscribed>& sources) const {
  v1::Subscription wire;
  wire.set_name(name);
  for (const Subscribed& part : sources) {
    *wire.add_sources() =
        part.ToWire(world_.sources.at(part.source).definition());
  }
  return wire;
}

bool Administrator::IsPossible(const std::vector<Subscribed>& sources) const {
  return std::ranges::all_of(sources, [this](const Subscribed& part) {
    const v1::DataSource& definition =
        world_.sources.at(part.source).definition();
    const auto is_named_but_hidden = [&](const v1::Field& field) {
      return field.hidden() &&
             (part.filter->Uses(RoleOf(field)) ||
              (!part.fields.empty() && part.Wants(RoleOf(field))));
    };
    return part.IsPossible(definition, definition.keep_state()) &&
           std::ranges::none_of(definition.fields(), is_named_but_hidden);
  });
}

void Administrator::CreateSubscription(const std::string& name) {
  while (!testing::Test::HasFailure()) {
    std::vector<Subscribed> sources;
    const std::string& first = dice_.Pick(world_.sources).first;
    for (const auto& [source, simulated] : world_.sources) {
      if (source == first || dice_.Chance(50)) {
        sources.push_back(DrawSubscribed(source));
      }
    }
    v1::CreateSubscriptionRequest call;
    *call.mutable_subscription() = ToWire(name, sources);
    Prediction prediction;
    prediction.RefuseIf(!IsPossible(sources), "IMPOSSIBLE_SUBSCRIPTION");
    const absl::Status status =
        world_.engine().CreateSubscription(call).status();
    world_.Expect("subscribe", status, prediction);
    if (status.ok()) {
      world_.subscriptions[name].sources = sources;
      world_.BeginPeriod();
      return;
    }
  }
}

std::vector<Subscribed> Administrator::DrawAlteredSources(
    std::vector<Subscribed> sources) {
  do {
    const Subscribed drawn = DrawSubscribed(dice_.Pick(world_.sources).first);
    const auto part =
        std::ranges::find(sources, drawn.source, &Subscribed::source);
    const int draw = dice_.Below(100);
    if (part == sources.end()) {
      sources.insert(sources.begin() + dice_.Below(sources.size() + 1), drawn);
    } else if (draw < 15 && sources.size() > 1) {
      sources.erase(part);
    } else if (draw < 50) {
      part->filter = drawn.filter;
    } else if (draw < 80) {
      part->fields = drawn.fields;
    } else {
      part->form = drawn.form;
    }
  } while (dice_.Chance(35));
  return sources;
}

absl::Status Administrator::Insist(const std::function<absl::Status()>& call) {
  absl::Status status;
  do {
    world_.KeepLoaded();
    status = call();
  } while (IsRetryable(status));
  return status;
}

void Administrator::AlterSubscription() {
  auto& [name, subscription] = dice_.Pick(world_.subscriptions);
  const std::vector<Subscribed> sources =
      DrawAlteredSources(subscription.sources);
  v1::AlterSubscriptionRequest call;
  *call.mutable_subscription() = ToWire(name, sources);
  const v1::SubscriptionStatus before = world_.ReadSubscriptionStatus(name);
  const Subscription present =
      FromWire(ToWire(name, subscription.sources)).value();
  EXPECT_TRUE(FromWire(before.subscription()).value() == present)
      << "renames and drops have led to " << before.ShortDebugString();
  Prediction prediction;
  prediction.RefuseIf(
      FromWire(call.subscription()).value() != present && !IsPossible(sources),
      "IMPOSSIBLE_SUBSCRIPTION");
  for (const Subscribed& subscribed : sources) {
    const SimulatedSource& source = world_.sources.at(subscribed.source);
    const Part part{subscribed, &source.definition(), &source.model(),
                    subscription.reloads[subscribed.source]};
    prediction.RefuseIf(
        before.initialized() &&
            world_.LacksEarlierRows(part, subscription.confirmed),
        "PURGED");
  }
  const absl::Status status =
      Insist([&] { return world_.engine().AlterSubscription(call).status(); });
  if (world_.verbose) {
    fmt::print("{}: alter {}\n", server::Outcome(status),
               call.ShortDebugString());
  }
  world_.Expect("alter subscription", status, prediction);
  if (status.ok()) {
    if (before.has_open_request()) {
      world_.Count("subscription altered under an open request");
    }
    subscription.sources = sources;
    world_.BeginPeriod();
  }
}

void Administrator::Reload() {
  auto& [name, subscription] = dice_.Pick(world_.subscriptions);
  const std::string& source = dice_.Pick(world_.sources).first;
  v1::ReloadRequest call;
  call.set_subscription(name);
  call.add_sources(source);
  const v1::SubscriptionStatus before = world_.ReadSubscriptionStatus(name);
  const Part* part = FindPart(subscription.parts(), source);
  Prediction prediction;
  prediction.RefuseIf(!before.cut_off().empty(), "CUT_OFF");
  prediction.RefuseIf(part == nullptr, "INVALID_ARGUMENT");
  prediction.RefuseIf(part != nullptr && before.initialized() &&
                          world_.LacksEarlierRows(*part, {}),
                      "PURGED");
  const absl::Status status =
      Insist([&] { return world_.engine().Reload(call).status(); });
  if (world_.verbose) {
    fmt::print("{}: reload {}\n", server::Outcome(status),
               call.ShortDebugString());
  }
  world_.Expect("reload source", status, prediction);
  if (status.ok()) {
    ++subscription.reloads[source];
    world_.BeginPeriod();
  }
}

void Administrator::PlanRefill() {
  alteration_ = DrawAlteration(dice_, dice_.Pick(world_.sources).second,
                               /*allow_refill=*/true);
}

Prediction Administrator::PredictAlteration() {
  const v1::DataSource& altered = alteration_->call.source();
  Prediction prediction;
  if (IsSameDefinition(world_.sources.at(altered.name()).definition(),
                       altered)) {
    return prediction;
  }
  const auto refuse_if = [&](bool condition) {
    prediction.RefuseIf(condition, "INCOMPATIBLE_CHANGE");
  };
  refuse_if(alteration_->forgets_field);
  refuse_if(alteration_->needs_refill && !alteration_->call.allow_refill());
  for (const auto& [name, subscription] : world_.subscriptions) {
    const Part* present = FindPart(subscription.parts(), altered.name());
    if (present == nullptr) {
      continue;
    }
    Part part = *present;
    part.definition = &altered;
    refuse_if(!part.subscribed.IsPossible(altered, altered.keep_state()));
    refuse_if(FindField(altered, 'C')->hidden() &&
              part.subscribed.filter->Uses('C'));
    refuse_if(!alteration_->needs_refill &&
              world_.LacksEarlierRows(part, subscription.confirmed) &&
              world_.ReadSubscriptionStatus(name).initialized());
  }
  return prediction;
}

void Administrator::TryAlteration() {
  const v1::DataSource& altered = alteration_->call.source();
  const Prediction prediction = PredictAlteration();
  const absl::Status status = Apply(alteration_->call);
  // After an error that invites a retry, either outcome is possible.
  const bool applied =
      IsSameDefinition(world_.ReadDefinition(altered.name()), altered);
  if (IsRetryable(status) && !applied) {
    return;
  }
  world_.Expect(alteration_->needs_refill ? "refill" : "alter",
                IsRetryable(status) ? absl::OkStatus() : status, prediction);
  EXPECT_EQ(applied, status.ok() || IsRetryable(status)) << status;
  if (applied) {
    NoteAlteration();
  }
  alteration_.reset();
}

void Administrator::NoteAlteration() {
  const v1::DataSource& altered = alteration_->call.source();
  SimulatedSource& source = world_.sources.at(altered.name());
  const uint64_t head = world_.ReadHead();
  source.versions.push_back({head, altered});
  ++world_.redefinitions;
  if (alteration_->needs_refill) {
    ++world_.refills;
    source.models.push_back(source.model().Emptied(altered, head));
    source.application.emplace(dice_, source.model());
  }
  world_.BeginPeriod();
}

void Administrator::Step() {
  if (!alteration_ && planned_alterations_ != 0) {
    --planned_alterations_;
    alteration_ = DrawAlteration(dice_, dice_.Pick(world_.sources).second,
                                 /*allow_refill=*/false);
  }
  if (alteration_) {
    return TryAlteration();
  }
  if (alters_subscriptions_ && dice_.Chance(30)) {
    return dice_.Chance(80) ? AlterSubscription() : Reload();
  }
  const std::string& source = dice_.Pick(world_.sources).first;
  if (const int draw = dice_.Below(100); draw < 35) {
    world_.rig.now += absl::Minutes(dice_.Below(200));
    ++world_.clean_ups;
    world_.Expect("tick", world_.engine().Tick());
  } else if (draw < 68) {
    Collect(source);
  } else {
    Purge(source);
  }
}

void Administrator::Collect(const std::string& source) {
  v1::CollectRequest call;
  call.set_source(source);
  world_.Expect("collect", world_.engine().Collect(call).status());
}

void Administrator::Purge(const std::string& source) {
  v1::PurgeRequest call;
  call.set_source(source);
  call.set_force(dice_.Chance(12));
  ++world_.clean_ups;
  world_.forced_purges += call.force() ? 1 : 0;
  const auto response = world_.engine().Purge(call);
  world_.Expect("purge", response.status());
  if (response.ok() && response->removed().luws() != 0) {
    world_.Count("purge that removed LUWs");
  }
}

}  // namespace deltaq::simulation
