#include "storage/postgres/table_store.h"

#include <algorithm>
#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "base/try.h"
#include "fmt/format.h"
#include "storage/postgres/schema.h"

namespace deltaq::storage::postgres {
namespace {

// It leaves out the keys from the one that passes the limit. Measuring a value
// does not read it, and OFFSET keeps each from being looked up twice.
constexpr const char* kGet = R"sql(
  SELECT number, value FROM (
    SELECT *, sum(octet_length(value)) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM (
      SELECT number, CASE substr(wanted, 1, 1)
        WHEN 'c' THEN (SELECT value FROM deltaq.catalog WHERE system = id AND key = wanted)
        WHEN 'l' THEN (SELECT value FROM deltaq.log WHERE system = id AND key = wanted)
        ELSE (SELECT value FROM deltaq.rows WHERE system = id AND key = wanted) END AS value
      FROM deltaq.claimed($1::text, $2::bigint) AS id,
        unnest($3::bytea[]) WITH ORDINALITY AS keys (wanted, number)
      OFFSET 0) AS found) AS measured
  WHERE coalesce(bytes, 0) <= $4::bigint)sql";

constexpr const char* kScan = R"sql(
  SELECT key, value FROM deltaq.scan($3::text, deltaq.claimed($1::text, $2::bigint),
    $4::bytea, $5::bytea, $6::bigint))sql";

// The next four are format strings, which take the table's name.
//
// A quick deletion has 16 MB, where each row counts as 1,600 bytes more.
constexpr std::string_view kLastOfQuickDeletion = R"sql(
  SELECT key FROM (
    SELECT key, sum(octet_length(value) + 1600)
      OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) AS bytes
    FROM deltaq.{}
    WHERE system = (SELECT deltaq.claimed($1::text, $2::bigint))
      AND key >= $3::bytea AND key < $4::bytea) AS measured
  WHERE bytes > 16000000 LIMIT 1)sql";
constexpr std::string_view kDeleteRange = R"sql(
  DELETE FROM deltaq.{}
  WHERE system = (SELECT id FROM deltaq.systems WHERE name = $1::text)
    AND key >= $2::bytea AND key < $3::bytea)sql";
// A plain `key = ANY` reads the whole system if the statistics are stale.
constexpr std::string_view kDelete = R"sql(
  DELETE FROM deltaq.{0} WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM deltaq.{0} WHERE system = id AND key = wanted)
    FROM deltaq.systems, unnest($2::bytea[]) AS wanted WHERE name = $1::text)))sql";
constexpr std::string_view kPut = R"sql(
  INSERT INTO deltaq.{}
  SELECT (SELECT id FROM deltaq.systems WHERE name = $1::text),
    unnest($2::bytea[]), unnest($3::bytea[])
  ON CONFLICT (system, key) DO UPDATE SET value = excluded.value)sql";

std::string_view TableOf(std::string_view key) {
  if (key.starts_with(static_cast<char>(Area::kCatalog))) {
    return "catalog";
  }
  return key.starts_with(static_cast<char>(Area::kLog)) ? "log" : "rows";
}

size_t WithinBigint(size_t number) {
  return std::min<size_t>(number, std::numeric_limits<int64_t>::max());
}

// Collects a batch's changes to one table, and drops each change that a later
// one overrules. What is left can run in a fixed order: the range deletions,
// then one statement for all deletions, then one for all puts.
class NetChanges {
 public:
  void Add(const WriteBatch::Change& change) {
    if (change.kind != WriteBatch::Change::Kind::kDeleteRange) {
      keys_[change.key] = &change;
    } else if (change.key < change.value) {
      keys_.erase(keys_.lower_bound(change.key),
                  keys_.lower_bound(change.value));
      ranges_.push_back(&change);
    }
  }

  void AppendTo(std::vector<Statement>& statements, std::string_view table,
                const std::string& system) const {
    for (const WriteBatch::Change* range : ranges_) {
      statements.push_back({fmt::format(kDeleteRange, table),
                            {system, range->key, range->value}});
    }
    std::vector<std::string_view> deleted;
    std::vector<std::string_view> put;
    std::vector<std::string_view> values;
    for (const auto& [key, change] : keys_) {
      if (change->kind == WriteBatch::Change::Kind::kDelete) {
        deleted.push_back(key);
      } else {
        put.push_back(key);
        values.push_back(change->value);
      }
    }
    if (!deleted.empty()) {
      statements.push_back(
          {fmt::format(kDelete, table), {system, ByteaArray(deleted)}});
    }
    if (!put.empty()) {
      statements.push_back(
          {fmt::format(kPut, table), {system, ByteaArray(put)}});
      statements.back().parameters.push_back(ByteaArray(values));
    }
  }

 private:
  std::vector<const WriteBatch::Change*> ranges_;
  std::map<std::string_view, const WriteBatch::Change*> keys_;
};

class TableStore : public Store {
 public:
  explicit TableStore(std::shared_ptr<SessionPool> pool)
      : pool_(std::move(pool)) {}

  absl::StatusOr<std::vector<std::string>> ListSystems() override {
    DQ_ASSIGN(
        const pq::Result names,
        pool_->Query({"SELECT name FROM deltaq.systems WHERE state = 'here'"}));
    return FirstColumn(names);
  }

  absl::StatusOr<Claim> ClaimSystem(const std::string& system) override {
    // A failover or a restore may have undone the upgrade since the start.
    DQ_TRY(pool_->Query(UpgradeStatement()).status());
    DQ_ASSIGN(const pq::Result token,
              pool_->Query({"SELECT deltaq.claim($1::text)", {system}}));
    return Claim{system, BigintAt(token, 0, 0)};
  }

  absl::Status CheckClaim(const Claim& claim) override {
    return pool_
        ->Query({"SELECT deltaq.claimed($1::text, $2::bigint)",
                 {claim.system, Bigint(claim.token)}})
        .status();
  }

  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const Claim& claim, std::span<const std::string> keys,
      size_t max_bytes) override {
    std::vector<std::optional<std::string>> values(keys.size());
    if (keys.empty()) {
      DQ_TRY(CheckClaim(claim));
      return values;
    }
    const std::vector<std::string_view> wanted(keys.begin(), keys.end());
    DQ_ASSIGN(
        const pq::Result found,
        pool_->Query({kGet,
                      {claim.system, Bigint(claim.token), ByteaArray(wanted),
                       Bigint(WithinBigint(max_bytes))}}));
    if (std::cmp_not_equal(found.rows(), keys.size())) {
      return TooMuchAtOnce();
    }
    for (int row = 0; row < found.rows(); ++row) {
      if (!found.IsNull(row, 1)) {
        values[BigintAt(found, row, 0) - 1] = found.Value(row, 1);
      }
    }
    return values;
  }

  absl::StatusOr<Page> Scan(const Claim& claim, const KeyRange& range,
                            size_t max_bytes) override {
    max_bytes = std::max<size_t>(WithinBigint(max_bytes), 1);
    DQ_ASSIGN(const pq::Result found,
              pool_->Query({kScan,
                            {claim.system, Bigint(claim.token),
                             std::string(TableOf(range.begin)), range.begin,
                             range.end, Bigint(max_bytes)}}));
    Page page;
    size_t bytes = 0;
    for (int row = 0; row < found.rows(); ++row) {
      const auto& [key, value] =
          page.items.emplace_back(found.Value(row, 0), found.Value(row, 1));
      bytes += key.size() + value.size();
    }
    page.more = bytes >= max_bytes;
    return page;
  }

  CommitResult Commit(const Claim& claim, const WriteBatch& batch,
                      Durability /*durability*/) override {
    std::map<std::string_view, NetChanges> tables;
    for (const WriteBatch::Change& change : batch.changes) {
      tables[TableOf(change.key)].Add(change);
    }
    std::vector<Statement> statements = {
        {"SELECT deltaq.hold($1::text, $2::bigint)",
         {claim.system, Bigint(claim.token)}}};
    for (const auto& [table, changes] : tables) {
      changes.AppendTo(statements, table, claim.system);
    }
    const TransactionResult transaction = pool_->Run(statements);
    if (transaction.status.ok()) {
      return {};
    }
    return {transaction.in_doubt ? CommitResult::Outcome::kUnknown
                                 : CommitResult::Outcome::kRejected,
            transaction.status};
  }

  absl::StatusOr<std::string> EndOfQuickDeletion(
      const Claim& claim, const KeyRange& range) override {
    DQ_ASSIGN(
        const pq::Result last,
        pool_->Query(
            {fmt::format(kLastOfQuickDeletion, TableOf(range.begin)),
             {claim.system, Bigint(claim.token), range.begin, range.end}}));
    return last.rows() == 0 ? range.end : std::string(last.Value(0, 0)) + '\0';
  }

  // SQL cannot tell how much room the database's disk has.
  Space space() const override { return {}; }

 private:
  const std::shared_ptr<SessionPool> pool_;
};

}  // namespace

std::unique_ptr<Store> NewTableStore(std::shared_ptr<SessionPool> pool) {
  return std::make_unique<TableStore>(std::move(pool));
}

}  // namespace deltaq::storage::postgres
