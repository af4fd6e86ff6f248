#include "tests/simulation/administrator.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fmt/format.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {
namespace {

v1::Field& FieldToEdit(v1::DataSource& definition, const std::string& name) {
  return *std::ranges::find(*definition.mutable_fields(), name,
                            &v1::Field::name);
}

// Puts E in the middle, and makes Q so wide that it is stored differently.
void AddFieldAndWiden(Dice& dice, v1::DataSource& definition) {
  if (FindField(definition, "E") != nullptr) {
    return;
  }
  FieldToEdit(definition, "Q").set_type("decimal(20,0)");
  v1::Field& extra = *definition.add_fields();
  extra.set_name("E");
  extra.set_type("text");
  extra.set_hidden(dice.Chance(20));
  definition.mutable_fields()->SwapElements(2, 3);
}

// Shows a hidden field, or else hides one. The key is the first field.
void HideOrShowField(Dice& dice, v1::DataSource& definition) {
  auto& fields = *definition.mutable_fields();
  const auto hidden = std::ranges::find(fields, true, &v1::Field::hidden);
  if (hidden != fields.end()) {
    hidden->set_hidden(false);
  } else {
    fields[1 + dice.Below(fields.size() - 1)].set_hidden(true);
  }
}

void SwitchState(Dice&, v1::DataSource& definition) {
  definition.set_keep_state(!definition.keep_state() ||
                            ProcessOf(definition).always_keeps_state);
  definition.set_awaits_setup(false);
}

void SwitchOnMismatch(Dice&, v1::DataSource& definition) {
  definition.set_on_mismatch(definition.on_mismatch() == v1::ON_MISMATCH_CORRECT
                                 ? v1::ON_MISMATCH_REFUSE
                                 : v1::ON_MISMATCH_CORRECT);
}

void ShortenText(Dice&, v1::DataSource& definition) {
  FieldToEdit(definition, "C").set_type("text(1)");
}

// Compares what the alterations above can change.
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
      R"pb(fields { name: "K" type: "int" key: true }
           fields { name: "C" type: "text(2)" selection: true }
           fields { name: "Q" type: "decimal(9,0)" key_figure: true })pb");
  const ProcessRules& process = dice_.Pick(AllProcesses());
  v1::DataSource definition = kFields;
  definition.set_name(name);
  definition.set_process(process.name);
  FieldToEdit(definition, "Q")
      .set_inversion(process.Accepts('U') && dice_.Chance(60));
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
  ASSERT_EQ(Apply(definition), absl::OkStatus());
}

absl::Status Administrator::Apply(const v1::DataSource& definition) {
  v1::ApplySourceRequest call;
  *call.mutable_source() = definition;
  absl::Status status = world_.engine().ApplySource(call).status();
  if (world_.verbose) {
    fmt::print("{}: apply {}\n", server::Outcome(status),
               definition.ShortDebugString());
  }
  return status;
}

Subscribed Administrator::DrawSubscribed(const std::string& source) {
  static const std::vector<std::vector<std::string>> kFieldLists = {
      {"Q", "K"}, {"K", "C"}, {"C", "Q", "K"}};
  return {
      .source = source,
      .form = static_cast<v1::ImageForm>(1 + dice_.Below(4)),
      .fields = dice_.Chance(35) ? dice_.Pick(kFieldLists)
                                 : std::vector<std::string>(),
      .filter = dice_.Chance(30) ? &Filters().front() : &dice_.Pick(Filters())};
}

void Administrator::CreateSubscription(const std::string& name) {
  while (!testing::Test::HasFailure()) {
    v1::CreateSubscriptionRequest call;
    call.mutable_subscription()->set_name(name);
    std::vector<Subscribed> parts;
    Prediction prediction;
    const std::string& first = dice_.Pick(world_.sources).first;
    for (const auto& [source, simulated] : world_.sources) {
      if (source != first && dice_.Chance(50)) {
        continue;
      }
      const Subscribed& part = parts.emplace_back(DrawSubscribed(source));
      *call.mutable_subscription()->add_sources() = part.ToWire();
      const v1::DataSource& definition = simulated.definition();
      const auto is_named_but_hidden = [&](const v1::Field& field) {
        return field.hidden() &&
               (part.filter->Uses(field.name()) ||
                std::ranges::count(part.fields, field.name()) != 0);
      };
      prediction.RefuseIf(
          !part.IsPossible(definition, definition.keep_state()) ||
              std::ranges::any_of(definition.fields(), is_named_but_hidden),
          "IMPOSSIBLE_SUBSCRIPTION");
    }
    const absl::Status status =
        world_.engine().CreateSubscription(call).status();
    world_.Expect("subscribe", status, prediction);
    if (status.ok()) {
      world_.subscriptions[name] = parts;
      return;
    }
  }
}

void Administrator::DrawAlteration() {
  using Alter = void (*)(Dice&, v1::DataSource&);
  // An alteration that is listed twice is drawn twice as often.
  static const std::vector<Alter> kAlterations = {
      AddFieldAndWiden, AddFieldAndWiden, HideOrShowField,  HideOrShowField,
      SwitchState,      SwitchState,      SwitchOnMismatch, ShortenText};
  alteration_ = dice_.Pick(world_.sources).second.definition();
  do {
    dice_.Pick(kAlterations)(dice_, *alteration_);
  } while (dice_.Chance(25));
}

Prediction Administrator::PredictAlteration(const v1::DataSource& altered) {
  const std::string& source = altered.name();
  const v1::DataSource& present = world_.sources.at(source).definition();
  Prediction prediction;
  const auto refuse_if = [&](bool condition) {
    prediction.RefuseIf(condition, "INCOMPATIBLE_CHANGE");
  };
  refuse_if(present.keep_state() && !altered.keep_state());
  refuse_if(!present.keep_state() && altered.keep_state() &&
            ProcessOf(altered).additive());
  refuse_if(FindField(altered, "C")->type() != FindField(present, "C")->type());
  for (const v1::Field& field : present.fields()) {
    const bool hidden = FindField(altered, field.name())->hidden();
    prediction.MayRefuseIf(
        field.hidden() && !hidden && !altered.keep_state() &&
            world_.ReadSourceStatus(source).purged_through() != 0,
        "INCOMPATIBLE_CHANGE");
    for (const auto& [name, parts] : world_.subscriptions) {
      for (const Subscribed& part : parts) {
        refuse_if(hidden && part.source == source &&
                  part.filter->Uses(field.name()));
      }
    }
  }
  return prediction;
}

void Administrator::TryAlteration() {
  const v1::DataSource altered = *alteration_;
  SimulatedSource& source = world_.sources.at(altered.name());
  Prediction prediction = PredictAlteration(altered);
  const absl::Status status = Apply(altered);
  // Calls that were waiting for the writer went first.
  prediction.AddAlternative(PredictAlteration(altered));
  const auto is_shown = [&](const v1::Field& field) {
    return field.hidden() && !FindField(altered, field.name())->hidden();
  };
  const bool shows =
      std::ranges::any_of(source.definition().fields(), is_shown);
  // After an error that invites a retry, either outcome is possible.
  const bool applied =
      IsSameDefinition(world_.ReadDefinition(altered.name()), altered);
  if (IsRetryable(status) && !applied) {
    return;
  }
  world_.Expect(shows ? "show field" : "alter",
                IsRetryable(status) ? absl::OkStatus() : status, prediction);
  EXPECT_EQ(applied, status.ok() || IsRetryable(status)) << status;
  if (applied) {
    source.versions.push_back({world_.ReadHead(), altered});
  }
  alteration_.reset();
}

void Administrator::Step() {
  if (alteration_) {
    return TryAlteration();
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
