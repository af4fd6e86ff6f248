#include "server/commit/holders.h"

#include <algorithm>

#include "fmt/format.h"
#include "server/commit/view_changes.h"
#include "server/format/totals.h"

namespace deltaq::server {

namespace {

// The DataSources whose queues the subscriber reads, or will read, from their
// very start.
std::set<std::string> WholeQueuesOf(const Subscriber& subscriber,
                                    const Catalog& catalog) {
  const stored::Pointer& pointer = subscriber.pointer;
  std::set<std::string> names;
  for (const stored::Request* request : LiveRequests(pointer)) {
    const bool is_full = request->mode() == stored::Request::FULL;
    for (const stored::Request::Part& part : request->parts()) {
      if (request->state() != stored::Request::CONFIRMED && ReadsQueue(part) &&
          (is_full || part.change().replaces_rows())) {
        names.insert(part.subscribed().source());
      }
    }
  }
  for (const SubscribedSource& wanted : subscriber.subscription->sources) {
    if (NeedsWholeQueue(subscriber, wanted,
                        catalog.sources.at(wanted.source))) {
      names.insert(wanted.source);
    }
  }
  return names;
}

}  // namespace

void Holders::Add(const Subscriber& subscriber, const Source& source,
                  bool reads_whole_queue) {
  const stored::Pointer& pointer = subscriber.pointer;
  subscriptions.push_back(subscriber.name());
  const bool awaits_deltas =
      pointer.cut_off().empty() && pointer.temporary_since() == 0;
  if (!awaits_deltas && !pointer.has_open() && !reads_whole_queue) {
    return;
  }
  const bool from_start = reads_whole_queue || pointer.init() == 0;
  const Position position{from_start ? 0 : pointer.position()};
  const stored::ConfirmedView* view =
      from_start ? nullptr : FindConfirmedView(subscriber, *source.definition);
  passed_luws.emplace_back(subscriber.name(),
                           view == nullptr ? 0 : view->totals().luws());
  if (slowest.empty() || position < confirmed.position) {
    slowest = subscriber.name();
    confirmed.position = position;
    totals = view == nullptr ? stored::Totals() : view->totals();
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

std::vector<std::string> Holders::FurthestBehind(
    const stored::Queue& queue) const {
  std::vector<std::string> names = {slowest};
  for (const auto& [name, luws] : passed_luws) {
    if (name != slowest &&
        luws <= std::max(totals.luws(), queue.purged().luws())) {
      names.push_back(name);
    }
  }
  return names;
}

ByName<Holders> FindHolders(const Catalog& catalog) {
  ByName<Holders> holders;
  for (const auto& [name, subscriber] : catalog.subscribers) {
    const std::set<std::string> whole = WholeQueuesOf(subscriber, catalog);
    for (const std::string& used : subscriber.UsedSources()) {
      holders[used].Add(subscriber, catalog.sources.at(used),
                        whole.contains(used));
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
                         "DataSource {} keeps {} bytes that no subscription "
                         "needs: purge it, or free some space",
                         name, bytes)
                   : fmt::format(
                         "Subscription {} holds back {} bytes of {}: load "
                         "or remove it, or free some space",
                         holding.slowest, bytes, name);
  }
  return sentence;
}

}  // namespace deltaq::server
