#include "server/commit/catalog.h"

#include "fmt/format.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

// Calls `take(name, message)` for each key under the prefix.
template <typename Message, typename Take>
absl::Status LoadEach(storage::ClaimedStore& store, std::string_view prefix,
                      Take take) {
  return storage::RangeCursor(store, keys::Under(prefix), 1 << 20)
      .ForEach([&](const std::string& key,
                   const std::string& value) -> absl::Status {
        DQ_ASSIGN(Message message, Parse<Message>(value));
        return take(key.substr(prefix.size()), std::move(message));
      });
}

template <typename Message>
absl::StatusOr<ByName<Message>> LoadAll(storage::ClaimedStore& store,
                                        std::string_view prefix) {
  ByName<Message> all;
  DQ_TRY(
      LoadEach<Message>(store, prefix, [&](std::string name, Message message) {
        all.emplace(std::move(name), std::move(message));
        return absl::OkStatus();
      }));
  return all;
}

// A definition and its counters are written in one commit, and so are a
// subscription and its pointer.
template <typename Message>
Message TakePartner(ByName<Message>& all, const std::string& name,
                    std::set<std::string>& holes) {
  auto node = all.extract(name);
  if (!node) {
    holes.insert(name);
    return {};
  }
  return std::move(node.mapped());
}

absl::Status LoadViews(storage::ClaimedStore& store, Subscriber& subscriber) {
  return LoadEach<stored::ConfirmedView>(
      store, keys::ConfirmedViews(SubscriptionId{subscriber.pointer.id()}),
      [&](std::string source, stored::ConfirmedView view) {
        subscriber.views[std::move(source)] =
            std::make_shared<const stored::ConfirmedView>(std::move(view));
        return absl::OkStatus();
      });
}

std::set<std::string> BusySources(const Subscriber& subscriber,
                                  const ByName<Source>& sources) {
  std::set<std::string> names;
  for (const SubscribedSource& wanted : subscriber.subscription->sources) {
    const auto source = sources.find(wanted.source);
    if (source == sources.end() ||
        source->second.queue.head() > subscriber.pointer.position()) {
      names.insert(wanted.source);
    }
  }
  for (const stored::Request* request : LiveRequests(subscriber.pointer)) {
    for (const stored::Request::Part& part : request->parts()) {
      names.insert(part.subscribed().source());
    }
  }
  return names;
}

absl::Status CheckComplete(const Catalog& catalog,
                           std::set<std::string> holes) {
  for (const auto& [name, subscriber] : catalog.subscribers) {
    if (subscriber.views.size() != subscriber.pointer.separate_views()) {
      holes.insert(name);
    }
    for (const std::string& source : subscriber.SourceNames()) {
      if (!catalog.sources.contains(source)) {
        holes.insert(source);
      }
    }
  }
  if (!holes.empty()) {
    return Damaged("the catalog has lost a part of " + *holes.begin());
  }
  for (const auto& [name, source] : catalog.sources) {
    if (source.queue.head() > catalog.system.head() ||
        Number(source.definition->id) > catalog.system.last_id()) {
      return Damaged("the source system's counters lie behind those of " +
                     name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<const stored::Request*> LiveRequests(
    const stored::Pointer& pointer) {
  std::vector<const stored::Request*> requests;
  if (pointer.has_open()) {
    requests.push_back(&pointer.open());
  }
  if (pointer.has_last_confirmed()) {
    requests.push_back(&pointer.last_confirmed());
  }
  for (const stored::Request& full : pointer.fulls()) {
    requests.push_back(&full);
  }
  return requests;
}

std::vector<std::string> Subscriber::SourceNames() const {
  std::vector<std::string> names;
  for (const SubscribedSource& subscribed : subscription->sources) {
    names.push_back(subscribed.source);
  }
  return names;
}

std::set<std::string> Subscriber::UsedSources() const {
  std::set<std::string> names;
  for (const SubscribedSource& subscribed : subscription->sources) {
    names.insert(subscribed.source);
  }
  for (const auto& [source, view] : views) {
    names.insert(source);
  }
  for (const stored::Request* request : LiveRequests(pointer)) {
    for (const stored::Request::Part& part : request->parts()) {
      names.insert(part.subscribed().source());
    }
  }
  return names;
}

absl::StatusOr<Catalog> Catalog::Load(storage::ClaimedStore& store,
                                      bool allow_holes) {
  Catalog catalog;
  DQ_ASSIGN(auto system, LoadAll<stored::System>(store, keys::kSystem));
  DQ_ASSIGN(auto queues, LoadAll<stored::Queue>(store, keys::kQueues));
  DQ_ASSIGN(auto pointers, LoadAll<stored::Pointer>(store, keys::kPointers));
  DQ_ASSIGN(catalog.confirmations,
            LoadAll<stored::Confirmations>(store, keys::kConfirmations));
  DQ_ASSIGN(catalog.jobs, LoadAll<stored::Job>(store, keys::kJobs));
  DQ_ASSIGN(catalog.extractors,
            LoadAll<stored::Extractor>(store, keys::kExtractors));
  catalog.system = system[""];
  // The names of which the store has only a part.
  std::set<std::string> holes;
  DQ_TRY(LoadEach<stored::Definition>(
      store, keys::kDefinitions,
      [&](const std::string& name,
          const stored::Definition& stored) -> absl::Status {
        DQ_ASSIGN(DefinitionPtr definition, FromStored(stored));
        catalog.sources[name] = {std::move(definition),
                                 TakePartner(queues, name, holes)};
        return absl::OkStatus();
      }));
  DQ_TRY(LoadEach<stored::Subscription>(
      store, keys::kSubscriptions,
      [&](const std::string& name, const stored::Subscription& stored) {
        Subscriber& subscriber = catalog.subscribers[name] = {
            std::make_shared<const Subscription>(FromStored(stored)),
            TakePartner(pointers, name, holes)};
        return subscriber.pointer.separate_views() == 0
                   ? absl::OkStatus()
                   : LoadViews(store, subscriber);
      }));
  for (const auto& [name, queue] : queues) {
    holes.insert(name);
  }
  for (const auto& [name, pointer] : pointers) {
    holes.insert(name);
  }
  DQ_TRY(allow_holes ? absl::OkStatus() : CheckComplete(catalog, holes));
  return catalog;
}

absl::StatusOr<const Source*> Catalog::FindSource(
    const std::string& name) const {
  const auto found = sources.find(name);
  if (found == sources.end()) {
    return UnknownSource(name);
  }
  return &found->second;
}

absl::StatusOr<const Source*> Catalog::FindSource(
    const Definition& definition) const {
  const auto found = sources.find(definition.name());
  return CheckNotDeleted(definition,
                         found == sources.end() ? nullptr : &found->second);
}

absl::StatusOr<const Subscriber*> Catalog::FindSubscriber(
    const std::string& name) const {
  const auto found = subscribers.find(name);
  if (found == subscribers.end()) {
    return UnknownSubscription(name);
  }
  return &found->second;
}

absl::StatusOr<SubscriberWithSources> Catalog::CopySubscriber(
    const std::string& name, CopiedSources which) const {
  DQ_ASSIGN(const Subscriber* subscriber, FindSubscriber(name));
  SubscriberWithSources copy{*subscriber, {}, Position{system.head()}};
  for (const std::string& used : which == CopiedSources::kAll
                                     ? subscriber->UsedSources()
                                     : BusySources(*subscriber, sources)) {
    DQ_ASSIGN(const Source* source, FindSource(used));
    copy.sources.emplace_hint(copy.sources.end(), used, *source);
  }
  return copy;
}

DefinitionsById Catalog::Definitions() const {
  DefinitionsById definitions;
  for (const auto& [name, source] : sources) {
    definitions[source.definition->id] = source.definition;
  }
  return definitions;
}

absl::Status UnknownSource(const std::string& name) {
  return Error(Reason::kUnknownSource,
               fmt::format("there is no DataSource \"{:.200}\"", name));
}

absl::Status UnknownSubscription(const std::string& name) {
  return Error(Reason::kUnknownSubscription,
               fmt::format("there is no subscription \"{:.200}\"", name));
}

absl::StatusOr<const Source*> CheckNotDeleted(const Definition& definition,
                                              const Source* found) {
  if (found == nullptr || found->definition->id != definition.id) {
    return Error(Reason::kUnknownSource,
                 "DataSource " + definition.name() +
                     " was deleted meanwhile, or emptied for a refill");
  }
  return found;
}

}  // namespace deltaq::server
