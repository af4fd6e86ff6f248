#include "server/commit/holders.h"

#include <algorithm>

#include "fmt/format.h"
#include "server/format/totals.h"

namespace deltaq::server {

void Holders::Add(const Subscriber& subscriber, int index) {
  const stored::Pointer& pointer = subscriber.pointer;
  subscriptions.push_back(subscriber.subscription->name);
  const bool reads_all =
      std::any_of(pointer.fulls().begin(), pointer.fulls().end(),
                  [index](const stored::Request& full) {
                    return !full.parts(index).has_copy();
                  });
  if (!pointer.cut_off().empty() && !pointer.has_open() && !reads_all) {
    return;
  }
  const bool from_start = reads_all || pointer.init() == 0;
  const Position position{from_start ? 0 : pointer.position()};
  if (slowest.empty() || position < confirmed.position) {
    slowest = subscriber.subscription->name;
    confirmed.position = position;
    totals = from_start ? stored::Totals() : pointer.confirmed(index);
  }
  confirmed.time =
      std::max(confirmed.time, absl::FromUnixMicros(pointer.confirm_time()));
}

stored::Totals Holders::Held(const stored::Queue& queue) const {
  stored::Totals held;
  AddBetween(totals.luws() > queue.purged().luws() ? totals : queue.purged(),
             queue.queued(), held);
  return held;
}

ByName<Holders> FindHolders(const Catalog& catalog) {
  ByName<Holders> holders;
  for (const auto& [name, subscriber] : catalog.subscribers) {
    int index = 0;
    for (const SubscribedSource& subscribed :
         subscriber.subscription->sources) {
      holders[subscribed.source].Add(subscriber, index++);
    }
  }
  return holders;
}

std::string DescribeLargestHold(const Catalog& catalog) {
  ByName<Holders> holders = FindHolders(catalog);
  uint64_t most_bytes = 0;
  std::string sentence = "No subscription holds data back, so free some space";
  for (const auto& [name, source] : catalog.sources) {
    const Holders& holding = holders[name];
    const uint64_t bytes = holding.Held(source.queue).bytes();
    if (bytes <= most_bytes) {
      continue;
    }
    most_bytes = bytes;
    sentence = holding.slowest.empty()
                   ? fmt::format(
                         "DataSource {} keeps {} bytes for no "
                         "subscription: purge it, or free some space",
                         name, bytes)
                   : fmt::format(
                         "Subscription {} holds back {} bytes of {}: load "
                         "or remove it, or free some space",
                         holding.slowest, bytes, name);
  }
  return sentence;
}

}  // namespace deltaq::server
