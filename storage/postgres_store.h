#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/claimed_store.h"
#include "storage/leases.h"
#include "storage/postgres/directory.h"
#include "storage/postgres/identity.h"
#include "storage/store.h"

namespace deltaq::storage {

// The database that a cluster begins with. Every source system is created
// there.
inline constexpr std::string_view kFirstDatabase = "main";

// One server's access to a store in PostgreSQL.
struct Postgres {
  postgres::Identity identity;
  std::unique_ptr<Store> store;
  std::unique_ptr<Leases> leases;
  std::unique_ptr<postgres::Directory> directory;
};

// Opens the store in the schema `deltaq` of the URL's database, and creates it
// if need be. Of several hosts, the primary is used. No error quotes the URL.
//
// A claim is also void once the database has restarted or failed over, since it
// may then hold less than the claim's holder has written.
absl::StatusOr<Postgres> OpenPostgres(const std::string& url);
// As OpenPostgres, but a database without a store is kInvalidArgument.
absl::StatusOr<Postgres> OpenExistingPostgres(const std::string& url);
// Does no I/O. No lease is taken while the URL leads to any other database.
absl::StatusOr<Postgres> ReferToPostgres(const std::string& url,
                                         postgres::Identity identity);

// Returns the identity of the URL's database, whose id is 0 if it has none.
// Changes nothing.
absl::StatusOr<postgres::Identity> IdentifyPostgres(const std::string& url);
// As IdentifyPostgres, after making an empty database one of `cluster`.
absl::StatusOr<postgres::Identity> EnrollPostgres(const std::string& url,
                                                  const std::string& name,
                                                  uint64_t cluster);

// Returns the URL without its passwords. A malformed one is kInvalidArgument.
absl::StatusOr<std::string> WithoutPassword(const std::string& url);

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
