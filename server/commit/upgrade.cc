#include "server/commit/upgrade.h"

#include <algorithm>

#include "server/format/parse.h"
#include "server/state/figures.h"

namespace deltaq::server {
namespace {

// Format 1 kept no checksum of the state. It also dated a snapshot's rows by
// their commit, so a snapshot whose base lies before that cannot be merged.
absl::Status UpgradeState(storage::ClaimedStore& store, size_t step_bytes,
                          Source& source, storage::WriteBatch& out) {
  StateFigures found;
  Position latest{source.queue.oldest_base()};
  DQ_TRY(ForEachRow(store, source.definition->id, step_bytes,
                    [&](const std::string& key, const StoredRow& row) {
                      found.Add(key, row);
                      latest = std::max(latest, row.as_of);
                    }));
  DQ_TRY(found.CheckAgainst(source.queue, source.definition->name()));
  source.queue.set_checksum(found.checksum);
  source.queue.set_highest_key(found.highest_key);
  source.queue.set_oldest_base(Number(latest));
  out.Put(keys::Named(keys::kQueues, source.definition->name()),
          source.queue.SerializeAsString());
  return absl::OkStatus();
}

// Format 1 could not alter a subscription, so its pointers and requests list
// their DataSources by their places in it. Returns whether there was work to
// do.
bool UpgradePointer(const Catalog& catalog, Subscriber& subscriber) {
  stored::Pointer& pointer = subscriber.pointer;
  std::vector<stored::Request*> requests;
  if (pointer.has_open()) {
    requests.push_back(pointer.mutable_open());
  }
  if (pointer.has_last_confirmed()) {
    requests.push_back(pointer.mutable_last_confirmed());
  }
  for (stored::Request& full : *pointer.mutable_fulls()) {
    requests.push_back(&full);
  }
  bool upgraded = !pointer.format_1_totals().empty();
  const std::vector<SubscribedSource>& all = subscriber.subscription->sources;
  for (int i = 0; std::cmp_less(i, all.size()); ++i) {
    // Only a store that awaits its salvage lacks the DataSource.
    const auto source = catalog.FindSource(all[i].source);
    if (!source.ok()) {
      continue;
    }
    const Definition& definition = *(*source)->definition;
    for (stored::Request* request : requests) {
      if (i < request->parts_size() && !request->parts(i).has_subscribed()) {
        stored::Request::Part& part = *request->mutable_parts(i);
        *part.mutable_subscribed() = ToStored(all[i]);
        part.set_source_id(Number(definition.id));
        upgraded = true;
      }
    }
    if (i < pointer.format_1_totals_size()) {
      const stored::Request& last = pointer.last_confirmed();
      stored::ConfirmedView& view = (*pointer.mutable_views())[all[i].source];
      *view.mutable_subscribed() = ToStored(all[i]);
      view.set_source_id(Number(definition.id));
      view.set_schema_version(i < last.parts_size()
                                  ? last.parts(i).schema_version()
                                  : definition.version());
      *view.mutable_totals() = pointer.format_1_totals(i);
      view.set_missed_through(pointer.init_position());
    }
  }
  pointer.clear_format_1_totals();
  return upgraded;
}

// Moves the views out of a pointer, to keys of their own. Returns whether it
// had any.
bool SeparateViews(Subscriber& subscriber, storage::WriteBatch& out) {
  stored::Pointer& pointer = subscriber.pointer;
  if (pointer.views().empty()) {
    return false;
  }
  for (const auto& [source, view] : pointer.views()) {
    out.Put(keys::ConfirmedViews(SubscriptionId{pointer.id()}) + source,
            view.SerializeAsString());
    subscriber.views[source] =
        std::make_shared<const stored::ConfirmedView>(view);
  }
  pointer.clear_views();
  pointer.set_separate_views(static_cast<uint32_t>(subscriber.views.size()));
  return true;
}

}  // namespace

absl::Status UpgradeCatalog(storage::ClaimedStore& store, size_t step_bytes,
                            Catalog& catalog, storage::WriteBatch& out) {
  for (auto& [name, source] : catalog.sources) {
    if (source.queue.has_checksum()) {
      continue;
    }
    // A damaged state stays as it is. Each whole read of it will report the
    // damage, and the other DataSources go on working.
    absl::Status upgraded = UpgradeState(store, step_bytes, source, out);
    if (!upgraded.ok() && ReasonOf(upgraded) != Reason::kDamaged) {
      return upgraded;
    }
  }

  for (auto& [name, subscriber] : catalog.subscribers) {
    const bool upgraded = UpgradePointer(catalog, subscriber);
    if (SeparateViews(subscriber, out) || upgraded) {
      out.Put(keys::Named(keys::kPointers, name),
              subscriber.pointer.SerializeAsString());
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
