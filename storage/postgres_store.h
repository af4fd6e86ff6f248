#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "storage/claimed_store.h"
#include "storage/leases.h"
#include "storage/store.h"

namespace deltaq::storage {

// One server's access to a store in PostgreSQL.
struct Postgres {
  std::unique_ptr<Store> store;
  std::unique_ptr<Leases> leases;
};

// Opens the store in the schema `deltaq` of the URL's database, and creates it
// if need be. Of several hosts, the primary is used. No error quotes the URL.
//
// A claim is also void once the database has restarted or failed over, since it
// may then hold less than the claim's holder has written.
absl::StatusOr<Postgres> OpenPostgres(const std::string& url);

struct Copied {
  uint64_t systems = 0;
  uint64_t bytes = 0;
};

// Copies every source system of `source`, which nothing else may be using, into
// a database that holds no store, and then runs `check` on the copy.
//
// OpenPostgres refuses the database until the copy has passed, and the next
// copy replaces an unfinished one. After a failure, the copied data are removed
// if the database can still be reached.
absl::StatusOr<Copied> CopyToPostgres(Store& source, const std::string& url,
                                      const SystemCheck& check);

}  // namespace deltaq::storage
