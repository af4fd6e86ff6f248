#include "storage/postgres_store.h"

#include <utility>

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

}  // namespace

absl::StatusOr<Postgres> OpenPostgres(const std::string& url) {
  DQ_TRY(postgres::CheckUrl(url));
  const auto pool = std::make_shared<postgres::SessionPool>(url);
  DQ_ASSIGN(const auto session, pool->Connect());
  DQ_TRY(postgres::OpenSchema(*session));
  return Postgres{postgres::NewTableStore(pool),
                  postgres::NewTableLeases(pool)};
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
