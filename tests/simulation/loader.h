#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/simulation/world.h"

namespace deltaq::simulation {

// A request that was read to its end.
struct Load {
  v1::Request request;
  // What the request is to deliver, and what was confirmed before it.
  std::vector<Part> parts;
  std::vector<Part> held;
  // Of a delta: the id of the request that the target had loaded last.
  uint64_t follows = 0;
  // The DataSources whose records a refill has taken from the request.
  std::set<std::string> discarded;
  // The records as text, by DataSource.
  std::map<std::string, std::vector<std::string>> lines;
};

// A consumer that follows the loader's protocol, and meets every mishap: lost
// acknowledgements, broken streams, a target restored from a backup. It
// predicts the answer to each call, and keeps what it read for the Auditor.
class Loader {
 public:
  Loader(World& world, std::string subscription);

  // Makes the next call. `mishaps` is a percentage.
  void Step(int mishaps);
  // Takes the reply to an Open, if one has arrived.
  // REQUIRES: no call of the engine is running.
  void TakeReply();

  const std::string& subscription() const { return subscription_; }
  // The requests that were read for the first time since the last call.
  std::vector<Load> TakeNewLoads() { return std::exchange(new_loads_, {}); }
  // What the target holds.
  // REQUIRES: it has been loaded.
  const v1::Checkpoint& checkpoint() const {
    return backups_.back().checkpoint;
  }
  uint64_t loaded_request() const { return backups_.back().request; }

  // Whether the engine has said, since ExpectNews, that there is nothing new.
  bool caught_up() const { return caught_up_; }
  void ExpectNews() { caught_up_ = false; }

 private:
  struct Backup {
    v1::Checkpoint checkpoint;
    uint64_t request = 0;
  };

  // An Open whose reply is outstanding.
  struct Opening {
    v1::OpenRequest call;
    // If the subscription is altered before the call is decided, it fails.
    std::vector<Subscribed> sources;
    Prediction prediction;
    int forced_purges = 0;
    int redefinitions = 0;
    // Whether one of `sources` kept no state when the call was made.
    bool reads_queue = false;
    std::optional<absl::StatusOr<v1::OpenResponse>> reply;
  };

  // Compares the target's checkpoint with the subscription, and acts on that.
  void Begin(int mishaps);
  // Returns whether the pointer now stands at the checkpoint.
  bool Settle(v1::Standing standing);
  // Offers the checkpoint of a target that another subscription has loaded.
  // REQUIRES: the target is loaded, and the subscription has an init.
  void SettleWrongTarget();
  v1::OpenRequest DrawOpen(int mishaps);
  v1::Encoding DrawEncoding();
  void Open(const v1::OpenRequest& call);
  // Keeps an Open outstanding that has found nothing new.
  void WaitForRecords(Opening opening);
  void StopWaiting();
  void Rewind();
  void Reset();
  void Read(int mishaps);
  void Keep(const v1::Records& records);
  // Commits the request in the target, and acknowledges it.
  void Commit(int mishaps);
  void Acknowledge(const v1::Request& request);

  // Finds out whether a call has confirmed the request that the target holds.
  void NoteConfirmation();

  // Updates `status_` and `last_confirmed_`, and checks the standing.
  v1::Standing ReadStatus();
  v1::Standing PredictStanding() const;
  void CheckChangedSources() const;
  // Whether the target has lost the confirmed init or the latest change.
  bool IsTargetLost() const;
  // These predict from `status_`.
  Prediction PredictSettle(v1::Standing standing);
  Prediction PredictRewind();
  Prediction PredictOpen(const Opening& opening);
  void AllowForWaiting(Opening& opening);
  Prediction PredictChange();
  Prediction PredictWholeContent(const Opening& opening);
  bool MayBePurged(const v1::Request& request);
  std::set<std::string> DiscardedSources(const v1::Request& request) const;
  // Checks the outcome of reading or acknowledging `request`.
  void ExpectOfRequest(const std::string& call, const absl::Status& status,
                       const v1::Request& request);
  // Checks the fields and forms of a request, and keeps it in `opened_`.
  void CheckViews(const v1::Request& request);
  const std::vector<Part>& PartsOf(const v1::Request& request) const;
  const std::vector<Part>& parts() const { return simulated_.parts(); }

  World& world_;
  const std::string subscription_;
  SimulatedSubscription& simulated_ = world_.subscriptions.at(subscription_);

  // What the target has held since its init, latest last.
  std::vector<Backup> backups_;
  // The latest request that the target committed.
  v1::Request committed_;
  // The next init is one without data.
  bool without_data_ = false;
  bool caught_up_ = false;

  // As of the last ReadStatus.
  v1::SubscriptionStatus status_;
  int forced_purges_at_status_ = 0;
  // What a repeat gets while no request is open.
  std::optional<v1::Request> last_confirmed_;
  // The end of the latest confirmed request, and its id.
  Backup confirmed_;
  // As they were at the latest Open that may have begun a delta.
  std::vector<Part> parts_at_open_;
  size_t full_requests_ = 0;

  std::optional<Opening> opening_;
  // The Open waits if it finds nothing new, and `watch_` is set meanwhile.
  bool waits_ = false;
  std::shared_ptr<void> watch_;
  std::optional<Load> reading_;
  std::unique_ptr<server::Delivery> delivery_;
  v1::Encoding encoding_ = v1::ENCODING_ROWS;
  std::string cursor_;

  // The next two are by request id.
  std::map<uint64_t, Load> opened_;
  std::map<uint64_t, Load> loads_;
  std::vector<Load> new_loads_;
};

}  // namespace deltaq::simulation
