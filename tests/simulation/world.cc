#include "tests/simulation/world.h"

#include <utility>

#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {

SimulatedSource::SimulatedSource(Dice& dice, const v1::DataSource& definition,
                                 Table history)
    : versions{{0, definition}} {
  application.emplace(dice,
                      models.emplace_back(definition, std::move(history)));
}

World::World(uint64_t seed, EventCounts& counts)
    : rig(seed), dice(~seed), counts_(counts) {}

void World::KeepLoaded() {
  while (!rig.engine || rig.engine->closed()) {
    Count("reload");
    const absl::Status status = rig.Load();
    if (!status.ok() && !IsRetryable(status)) {
      throw absl::BadStatusOrAccess(status);
    }
  }
}

template <typename Call>
auto World::WithoutFaults(Call call) {
  KeepLoaded();
  const int percent = std::exchange(fault_percent, 0);
  auto response = call().value();
  fault_percent = percent;
  return response;
}

uint64_t World::ReadHead() {
  v1::DescribeSourceRequest call;
  call.set_source(sources.begin()->first);
  const uint64_t head =
      WithoutFaults([&] { return engine().DescribeSource(call); }).head();
  EXPECT_GE(head, known_head) << "the head went back";
  known_head = head;
  return head;
}

v1::DataSource World::ReadDefinition(const std::string& source) {
  v1::DescribeSourceRequest call;
  call.set_source(source);
  return WithoutFaults([&] { return engine().DescribeSource(call); }).source();
}

v1::SourceStatus World::ReadSourceStatus(const std::string& source) {
  v1::ListSourcesRequest call;
  call.set_source(source);
  call.set_omit_fields(true);
  return WithoutFaults([&] { return engine().ListSources(call); }).sources(0);
}

v1::DescribeSubscriptionResponse World::ReadSubscription(
    const v1::DescribeSubscriptionRequest& call) {
  return WithoutFaults([&] { return engine().DescribeSubscription(call); });
}

v1::SubscriptionStatus World::ReadSubscriptionStatus(const std::string& name) {
  v1::DescribeSubscriptionRequest call;
  call.set_subscription(name);
  return ReadSubscription(call).status();
}

void World::BeginPeriod() {
  rig.now += absl::Microseconds(1);
  for (auto& [name, subscription] : subscriptions) {
    std::vector<Part> parts;
    for (const Subscribed& subscribed : subscription.sources) {
      const SimulatedSource& source = sources.at(subscribed.source);
      parts.push_back({subscribed, &source.definition(), &source.model(),
                       subscription.reloads[subscribed.source]});
    }
    subscription.periods.push_back({rig.now, std::move(parts)});
  }
}

bool World::LacksEarlierRows(const Part& part, const std::vector<Part>& held) {
  const std::string& source = part.subscribed.source;
  return !part.definition->keep_state() &&
         part.NeedsEarlierRows(FindPart(held, source)) &&
         ReadSourceStatus(source).purged_through() != 0;
}

void World::Expect(const std::string& call, const absl::Status& status,
                   const Prediction& prediction) {
  if (IsRetryable(status)) {
    return;
  }
  const std::string outcome = server::Outcome(status);
  Count(call + " " + outcome);
  EXPECT_TRUE(prediction.Allows(outcome))
      << call << " got " << outcome << ", not " << prediction.ToString() << ": "
      << status.message();
}

}  // namespace deltaq::simulation
