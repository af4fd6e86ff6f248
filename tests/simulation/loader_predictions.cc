// What the rules allow the engine to answer to each of the Loader's calls.

#include <algorithm>

#include "model/wire/wire.h"
#include "tests/server/engine/fixture.h"
#include "tests/simulation/loader.h"

namespace deltaq::simulation {
namespace {

bool ComesFromQueue(const v1::Request& request, const v1::SourceView& view) {
  return !view.has_state() ||
         (request.has_start() && !view.change().replaces_rows());
}

}  // namespace

v1::Standing Loader::PredictStanding() const {
  if (backups_.empty()) {
    return v1::STANDING_UNSPECIFIED;
  }
  const v1::Checkpoint& open_end = status_.open_request().end();
  if (open_end.init() == checkpoint().init() &&
      open_end.position() == checkpoint().position()) {
    return v1::STANDING_AT_OPEN_REQUEST;
  }
  if (!status_.initialized() ||
      checkpoint().init() != confirmed_.checkpoint.init()) {
    return v1::STANDING_OTHER_INIT;
  }
  return checkpoint().position() == status_.pointer() ? v1::STANDING_AT_POINTER
                                                      : v1::STANDING_BEHIND;
}

Prediction Loader::PredictSettle(v1::Standing standing) {
  Prediction prediction =
      standing == v1::STANDING_BEHIND ? PredictRewind() : Prediction();
  prediction.RefuseIf(IsTargetLost(), "CHECKPOINT_CONFLICT");
  return prediction;
}

Prediction Loader::PredictRewind() {
  Prediction prediction;
  prediction.RefuseIf(!status_.cut_off().empty(), "CUT_OFF");
  for (const Part& part : simulated_.confirmed) {
    const std::string& source = part.subscribed.source;
    // After a refill, the next request needs none of the queue's past.
    prediction.RefuseIf(part.model == &world_.sources.at(source).model() &&
                            world_.ReadSourceStatus(source).purged_through() >
                                checkpoint().position(),
                        "PURGED");
  }
  return prediction;
}

Prediction Loader::PredictOpen(const Opening& opening) {
  const v1::OpenRequest& call = opening.call;
  const v1::RequestMode mode = call.mode();
  if (mode != v1::REQUEST_MODE_UNSPECIFIED && mode != v1::REQUEST_MODE_REPEAT) {
    return PredictWholeContent(opening);
  }
  Prediction prediction;
  bool changes = false;
  if (status_.has_open_request()) {
    changes = status_.open_request().changes();
  } else if (!status_.cut_off().empty()) {
    prediction.RefuseIf(true, "CUT_OFF");
  } else if (mode == v1::REQUEST_MODE_REPEAT) {
    changes = last_confirmed_ && last_confirmed_->changes();
    prediction.RefuseIf(!last_confirmed_, "UNKNOWN_REQUEST");
    prediction.MayRefuseIf(last_confirmed_ && MayBePurged(*last_confirmed_),
                           "PURGED");
  } else if (!status_.changed_sources().empty()) {
    changes = true;
    prediction = PredictChange();
  }
  prediction.RefuseIf(changes && !call.accepts_changes(),
                      "SUBSCRIPTION_CHANGED");
  return prediction;
}

// The call may have waited, and been decided at any moment until now.
void Loader::AllowForWaiting(Opening& opening) {
  Prediction& prediction = opening.prediction;
  ReadStatus();
  const bool was_cut_off = opening.forced_purges != world_.forced_purges &&
                           !status_.cut_off().empty();
  const bool was_redefined = opening.redefinitions != world_.redefinitions;
  const bool lacked_setup =
      prediction.Allows(opening.call.mode() == v1::REQUEST_MODE_INIT_NO_DATA
                            ? "IMPOSSIBLE_SUBSCRIPTION"
                            : "AWAITS_SETUP");
  const Prediction now = PredictOpen(opening);
  const bool was_purged = now.Allows("PURGED") &&
                          !prediction.Allows("PURGED") &&
                          !now.Allows("AWAITS_SETUP");
  // That moment may lie after the setup, and before the next obstacle.
  if (lacked_setup && (was_redefined || was_cut_off || was_purged)) {
    prediction.AddAlternative(Prediction());
  }
  prediction.AddAlternative(now);
  prediction.MayRefuseIf(was_cut_off, "REQUEST_CLOSED");
  // A cut-off hides the obstacles of a change that came before it.
  if (was_cut_off && opening.call.mode() == v1::REQUEST_MODE_UNSPECIFIED) {
    prediction.MayRefuseIf(PredictChange().Allows("AWAITS_SETUP"),
                           "AWAITS_SETUP");
  }
  // An obstacle may have come and gone: a new definition ends that of a
  // clean-up, and a DataSource that leaves the subscription takes its own
  // along.
  prediction.MayRefuseIf(
      was_redefined && opening.reads_queue && world_.clean_ups != 0, "PURGED");
  for (const Subscribed& part : opening.sources) {
    if (FindPart(parts(), part.source) == nullptr) {
      const v1::SourceStatus queue = world_.ReadSourceStatus(part.source);
      prediction.MayRefuseIf(queue.unfilled(), "AWAITS_SETUP");
      prediction.MayRefuseIf(opening.reads_queue && queue.purged_through() != 0,
                             "PURGED");
    }
  }
}

Prediction Loader::PredictChange() {
  Prediction prediction;
  for (const Part& part : parts()) {
    const std::string& source = part.subscribed.source;
    prediction.RefuseIf(world_.LacksEarlierRows(part, simulated_.confirmed),
                        "PURGED");
    prediction.RefuseIf(
        part.NeedsEarlierRows(FindPart(simulated_.confirmed, source)) &&
            world_.ReadSourceStatus(source).unfilled(),
        "AWAITS_SETUP");
  }
  return prediction;
}

// For an init, an init without data or a full request.
Prediction Loader::PredictWholeContent(const Opening& opening) {
  const v1::RequestMode mode = opening.call.mode();
  Prediction prediction;
  for (const Subscribed& part : opening.sources) {
    const v1::DataSource& definition =
        world_.sources.at(part.source).definition();
    const v1::SourceStatus queue = world_.ReadSourceStatus(part.source);
    if (mode == v1::REQUEST_MODE_INIT_NO_DATA) {
      prediction.RefuseIf(
          queue.unfilled() && !part.IsPossible(definition, /*has_state=*/false),
          "IMPOSSIBLE_SUBSCRIPTION");
    } else {
      prediction.RefuseIf(queue.unfilled(), "AWAITS_SETUP");
      prediction.RefuseIf(
          !definition.keep_state() && queue.purged_through() != 0, "PURGED");
    }
  }
  prediction.MayRefuseIf(
      mode == v1::REQUEST_MODE_FULL &&
          full_requests_ > world_.rig.limits.max_full_requests,
      "LIMIT_EXCEEDED");
  return prediction;
}

// Whether clean-up may have removed records of a confirmed or a full request.
// If the engine delivers them all the same, the Auditor checks them.
bool Loader::MayBePurged(const v1::Request& request) {
  const bool is_full = request.mode() == v1::REQUEST_MODE_FULL;
  if (is_full && !DiscardedSources(request).empty()) {
    return true;
  }
  return request.mode() != v1::REQUEST_MODE_INIT_NO_DATA &&
         std::ranges::any_of(request.sources(), [&](const auto& view) {
           const bool copies_state =
               view.has_state() && (!request.has_start() || view.has_change());
           const uint64_t start =
               view.change().replaces_rows() ? 0 : request.start().position();
           return (copies_state && !is_full && world_.clean_ups != 0) ||
                  (ComesFromQueue(request, view) &&
                   world_.ReadSourceStatus(view.source()).purged_through() >
                       start);
         });
}

// The one exception to exact requests: those of a DataSource that was refilled
// since leave out what they had in its queue.
std::set<std::string> Loader::DiscardedSources(
    const v1::Request& request) const {
  std::set<std::string> discarded;
  for (const v1::SourceView& view : request.sources()) {
    if (ComesFromQueue(request, view) &&
        FindPart(opened_.at(request.id()).parts, view.source())->model !=
            &world_.sources.at(view.source()).model()) {
      discarded.insert(view.source());
    }
  }
  return discarded;
}

void Loader::ExpectOfRequest(const std::string& call,
                             const absl::Status& status,
                             const v1::Request& request) {
  // Nothing but a forced purge takes an unconfirmed request from its consumer.
  if (IsRetryable(status) ||
      (status.ok() && forced_purges_at_status_ == world_.forced_purges)) {
    return;
  }
  ReadStatus();
  const bool reads = call == "read";
  Prediction prediction;
  if (request.mode() == v1::REQUEST_MODE_FULL) {
    prediction.MayRefuseIf(world_.rig.now - FromWire(request.open_time()) >=
                               world_.rig.limits.full_request_lifetime,
                           reads ? "UNKNOWN_REQUEST" : "REQUEST_CLOSED");
  } else if (request.id() == status_.open_request().id()) {
    return world_.Expect(call, status);
  } else {
    prediction.RefuseIf(!status_.cut_off().empty(),
                        reads ? "UNKNOWN_REQUEST" : "CUT_OFF");
  }
  prediction.MayRefuseIf(reads && MayBePurged(request), "PURGED");
  world_.Expect(call, status, prediction);
}

}  // namespace deltaq::simulation
