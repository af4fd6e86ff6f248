#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/errors.h"

namespace deltaq::storage {

// The layout of keys and values that this build reads and writes. A store
// refuses data of a later format. Before it writes to data of an earlier one,
// it marks them with this version, which keeps earlier releases out.
inline constexpr uint32_t kFormatVersion = 2;

// A key's first byte. It tells the store how the key is used, so that each kind
// can be kept in the way that suits it. A range stays within one area.
enum class Area : char {
  // Small values that are often rewritten.
  kCatalog = 'c',
  // Large, compressed values: written once, read in order, deleted by range.
  kLog = 'l',
  // Many small values, read and written at random.
  kRows = 'r',
};

// The longest key that every store takes.
inline constexpr size_t kMaxKeyBytes = 2048;

// The right to read and write one source system's keys. Its token is a fencing
// token: the next claim on that system makes this one void.
struct Claim {
  std::string system;
  uint64_t token = 0;
};

// The keys in [begin, end). Keys compare as unsigned bytes.
struct KeyRange {
  std::string begin;
  std::string end;
};

struct Page {
  std::vector<std::pair<std::string, std::string>> items;
  // False only if the range holds nothing further.
  bool more = false;
};

// Changes that are committed together, and take effect in their order.
struct WriteBatch {
  struct Change {
    enum class Kind : uint8_t { kPut, kDelete, kDeleteRange };
    Kind kind;
    std::string key;
    // For kDeleteRange, this is the range's end, and `key` is its beginning.
    std::string value;
  };

  void Put(std::string key, std::string value) {
    changes.push_back({Change::Kind::kPut, std::move(key), std::move(value)});
  }
  void Delete(std::string key) {
    changes.push_back({Change::Kind::kDelete, std::move(key), {}});
  }
  void DeleteRange(KeyRange range) {
    changes.push_back({Change::Kind::kDeleteRange, std::move(range.begin),
                       std::move(range.end)});
  }

  std::vector<Change> changes;
};

enum class Durability : uint8_t {
  kSynced,
  // Durable no later than the next synced commit under the same claim.
  kDeferred,
};

struct [[nodiscard]] CommitResult {
  enum class Outcome : uint8_t {
    kCommitted,
    // Nothing was or will be written. The reason is kNotOwner if the claim is
    // void; with any other, the claim still holds.
    kRejected,
    // The batch may have been written, whole. A new claim settles it: what that
    // claim reads is durable, and the batch cannot appear later.
    kUnknown,
  };
  Outcome outcome = Outcome::kCommitted;
  absl::Status status;
};

struct Space {
  enum class Level : uint8_t {
    kAmple,
    // The caller should purge confirmed records before their retention ends.
    kLow,
    // The remaining space is reserved for acknowledgements and purges.
    kFull,
  };
  Level level = Level::kAmple;
  std::optional<uint64_t> used_bytes;
  std::optional<uint64_t> free_bytes;
  // Half of the reserve is gone, so even accepted work must pause. The level is
  // then kFull.
  bool reserve_is_running_out = false;
};

// Says that some work must be done in smaller pieces.
inline absl::Status TooMuchAtOnce() {
  return Error(Reason::kOverloaded, "too many large values are needed at once");
}
inline bool IsTooMuchAtOnce(const absl::Status& status) {
  return !status.ok() && status == TooMuchAtOnce();
}

// An ordered key-value store, with a key space for each source system. Calls
// are thread-safe and may block. Each read sees one moment, with every commit
// that has returned. A call under a void claim fails with kNotOwner, and damage
// is kDamaged, never a missing key.
class Store {
 public:
  virtual ~Store() = default;

  // Returns every source system that was ever claimed.
  virtual absl::StatusOr<std::vector<std::string>> ListSystems() = 0;

  // Voids every earlier claim on the system, which it creates if need be.
  virtual absl::StatusOr<Claim> ClaimSystem(const std::string& system) = 0;
  // Fails with kNotOwner if the claim is void.
  virtual absl::Status CheckClaim(const Claim& claim) = 0;

  // Returns one result for each key, which is nullopt if the key is absent.
  // Fails with TooMuchAtOnce if the values have over `max_bytes` together.
  virtual absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const Claim& claim, std::span<const std::string> keys,
      size_t max_bytes) = 0;

  // Returns the range's first items, up to the one that reaches `max_bytes` of
  // keys and values. The page is empty only if the range is.
  virtual absl::StatusOr<Page> Scan(const Claim& claim, const KeyRange& range,
                                    size_t max_bytes) = 0;

  // Writes all of the batch or none of it.
  virtual CommitResult Commit(const Claim& claim, const WriteBatch& batch,
                              Durability durability) = 0;

  // Returns the end of as much of the range as the store deletes in a moment.
  // That is all of it, unless the store deletes key by key.
  virtual absl::StatusOr<std::string> EndOfQuickDeletion(
      const Claim& /*claim*/, const KeyRange& range) {
    return range.end;
  }

  // Returns a recent measurement. Never blocks.
  virtual Space space() const = 0;
};

}  // namespace deltaq::storage
