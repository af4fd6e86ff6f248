#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "server/cluster/membership.h"
#include "server/cluster/tracking_store.h"
#include "storage/postgres_store.h"

namespace deltaq::server {

// One database of a cluster, as this server uses it. It shares no connection,
// lease or lock with another database. Thread-safe.
class Database {
 public:
  Database(std::string url, storage::Postgres access, MembershipOptions options)
      : url_(std::move(url)),
        access_(std::move(access)),
        store_(*access_.store),
        membership_(*access_.leases, std::move(options)) {}

  const std::string& name() const { return access_.identity.name; }
  // It may hold a password.
  const std::string& url() const { return url_; }

  TrackingStore& store() { return store_; }
  Membership& membership() { return membership_; }
  storage::postgres::Directory& directory() { return *access_.directory; }
  // For Environment::large_steps. Its holder may wait for the database.
  std::mutex& large_steps() { return large_steps_; }

  // Returns why this server cannot use the database now, or OK.
  absl::Status trouble() const;
  // Returns whether calls are waiting for it longer than they should.
  bool is_slow() const;

 private:
  const std::string url_;
  const storage::Postgres access_;
  TrackingStore store_;
  Membership membership_;
  std::mutex large_steps_;
};

}  // namespace deltaq::server
