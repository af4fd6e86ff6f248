#include "storage/postgres_store.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "storage/postgres/schema.h"
#include "storage/postgres/session_pool.h"
#include "storage/postgres/table_leases.h"
#include "storage/postgres/table_store.h"

namespace deltaq::storage {
namespace {

constexpr size_t kCopyStepBytes = size_t{4} << 20;

// Returns the number of bytes in the copied keys and values.
absl::StatusOr<uint64_t> CopySystem(const std::string& system, Store& source,
                                    Store& target) {
  DQ_ASSIGN(const Claim reading, source.ClaimSystem(system));
  DQ_ASSIGN(const Claim writing, target.ClaimSystem(system));
  uint64_t bytes = 0;
  for (const Area area : {Area::kCatalog, Area::kLog, Area::kRows}) {
    const std::string first(1, static_cast<char>(area));
    KeyRange rest{first, first + std::string(kMaxKeyBytes, '\xff')};
    for (bool more = true; more;) {
      DQ_ASSIGN(Page page, source.Scan(reading, rest, kCopyStepBytes));
      if (page.items.empty()) {
        break;
      }
      more = page.more;
      rest.begin = page.items.back().first + '\0';
      WriteBatch batch;
      for (auto& [key, value] : page.items) {
        bytes += key.size() + value.size();
        batch.Put(std::move(key), std::move(value));
      }
      DQ_TRY(target.Commit(writing, batch, Durability::kSynced).status);
    }
  }
  return bytes;
}

absl::StatusOr<Copied> CopyAndCheck(Store& source, Store& target,
                                    const SystemCheck& check) {
  DQ_ASSIGN(const std::vector<std::string> systems, source.ListSystems());
  Copied copied{.systems = systems.size()};
  for (const std::string& system : systems) {
    DQ_ASSIGN(const uint64_t bytes, CopySystem(system, source, target));
    copied.bytes += bytes;
  }
  DQ_TRY(CheckEverySystem(target, check));
  return copied;
}

// `required_id` is as for CheckIdentity.
Postgres AccessTo(const std::string& url, postgres::Identity identity,
                  uint64_t required_id) {
  const auto pool = std::make_shared<postgres::SessionPool>(url);
  return {std::move(identity), postgres::NewTableStore(pool),
          postgres::NewTableLeases(pool, required_id),
          std::make_unique<postgres::Directory>(pool)};
}

absl::StatusOr<Postgres> OpenDatabase(const std::string& url, bool create) {
  DQ_TRY(postgres::CheckUrl(url));
  postgres::SessionPool pool(url);
  DQ_ASSIGN(const auto session, pool.Connect());
  DQ_ASSIGN(const bool exists, postgres::HoldsStore(*session));
  if (!exists && !create) {
    return Error(Reason::kInvalidArgument, "the database holds no store");
  }
  DQ_TRY(postgres::OpenSchema(*session));
  DQ_ASSIGN(const postgres::Identity identity,
            postgres::ReadIdentity(*session));
  DQ_ASSIGN(const pq::Result listed,
            session->Query({"SELECT FROM deltaq.databases"}));
  if (listed.rows() == 0 && identity.id != identity.cluster) {
    return Error(Reason::kInvalidArgument,
                 "adding the database to its cluster has not finished; run "
                 "deltaq database add again");
  }
  // A lone database may get a new id, when a failover undoes its upgrade.
  return AccessTo(url, identity, listed.rows() == 0 ? 0 : identity.id);
}

}  // namespace

absl::StatusOr<Postgres> OpenPostgres(const std::string& url) {
  return OpenDatabase(url, /*create=*/true);
}

absl::StatusOr<Postgres> OpenExistingPostgres(const std::string& url) {
  return OpenDatabase(url, /*create=*/false);
}

absl::StatusOr<Postgres> ReferToPostgres(const std::string& url,
                                         postgres::Identity identity) {
  DQ_TRY(postgres::CheckUrl(url));
  const uint64_t id = identity.id;
  return AccessTo(url, std::move(identity), id);
}

absl::StatusOr<postgres::Identity> IdentifyPostgres(const std::string& url) {
  DQ_TRY(postgres::CheckUrl(url));
  DQ_ASSIGN(const auto session, postgres::StoreSession::Open(url, nullptr));
  return postgres::ReadIdentity(*session);
}

absl::StatusOr<postgres::Identity> EnrollPostgres(const std::string& url,
                                                  const std::string& name,
                                                  uint64_t cluster) {
  DQ_TRY(postgres::CheckUrl(url));
  DQ_ASSIGN(const auto session, postgres::StoreSession::Open(url, nullptr));
  DQ_TRY(postgres::CreateInCluster(*session, name, cluster));
  return postgres::ReadIdentity(*session);
}

absl::StatusOr<std::string> WithoutPassword(const std::string& url) {
  DQ_TRY(postgres::CheckUrl(url));
  std::string plain = url;
  // CheckUrl allows only the @ that ends the user and the password.
  size_t host = plain.find("//") + 2;
  if (const size_t at = plain.find('@'); at != std::string::npos) {
    const size_t user_end = std::min(plain.find(':', host), at);
    plain.erase(user_end, at - user_end);
    host = user_end;
  }
  const size_t query = plain.find('?', host);
  if (query == std::string::npos) {
    return plain;
  }
  std::vector<std::string> parameters =
      absl::StrSplit(plain.substr(query + 1), '&');
  std::erase_if(parameters, [](std::string_view parameter) {
    // An escape could spell any name.
    const std::string_view name = parameter.substr(0, parameter.find('='));
    return name.ends_with("password") || name.find('%') != std::string::npos;
  });
  plain.resize(parameters.empty() ? query : query + 1);
  return plain + absl::StrJoin(parameters, "&");
}

absl::StatusOr<Copied> CopyToPostgres(Store& source, const std::string& url,
                                      const SystemCheck& check) {
  DQ_TRY(postgres::CheckUrl(url));
  const auto pool = std::make_shared<postgres::SessionPool>(url);
  DQ_ASSIGN(const auto session, pool->Connect());
  DQ_TRY(postgres::BeginCopy(*session));
  absl::StatusOr<Copied> copied =
      CopyAndCheck(source, *postgres::NewTableStore(pool), check);
  if (!copied.ok()) {
    // Should this fail too, the copy is still marked as unfinished.
    postgres::DiscardCopy(*session).IgnoreError();
    return copied;
  }
  DQ_TRY(postgres::FinishCopy(*session));
  return copied;
}

}  // namespace deltaq::storage
