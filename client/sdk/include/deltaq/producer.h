#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/client.h"
#include "deltaq/data_source.h"
#include "deltaq/ids.h"
#include "deltaq/subscription.h"
#include "deltaq/v1/producer.pb.h"

namespace deltaq {

class PushBatcher;

struct SourceDescription {
  DataSource definition;
  // What to build its batches with. It stays valid when the DataSource changes.
  SchemaPtr schema;
  // The source system's latest position: the base of a snapshot read after now.
  Position head{};
  // After a refill or a salvage, inits wait for a whole snapshot. After
  // ApplyOptions::await_snapshot, all new requests do.
  bool awaits_snapshot = false;
};

// One transaction of a producer, stored whole or not at all.
struct Luw {
  struct Part {
    std::string source;
    RecordBatch records;
  };

  // Optional. The same name and content again stores nothing, even from another
  // process; other content is refused.
  std::string name;
  std::vector<Part> parts;
};

// The LUW is on disk.
struct Receipt {
  Position position{};
  // It was stored before: under its name, or by a try whose answer was lost.
  bool duplicate = false;
  // With state, these differ from the records pushed.
  uint64_t queued_records = 0;
  uint64_t corrected_mismatches = 0;
  // Rows of a snapshot or setup that gave way to a later row with their key.
  uint64_t overridden_rows = 0;
};

// The records are changes, each with its record mode.
struct Changes {};

// The records are the whole content of `sources`, as after images.
struct Snapshot {
  std::vector<std::string> sources;
  // Keys pushed after this position are left alone. Absent: the head at Begin.
  std::optional<Position> since;
  // Limits the snapshot to these rows, in each of `sources`.
  std::vector<Range> selections;
  bool allow_mass_delete = false;
};

// The records are the history of `sources`, whose state is unfilled.
struct Setup {
  std::vector<std::string> sources;
};

struct LuwOptions {
  // As Luw::name.
  std::string name;
  std::variant<Changes, Snapshot, Setup> content;
};

// Writes one LUW of any size in constant memory. Beyond 2 MiB it streams, and
// keeps a compressed copy in a nameless file under $TMPDIR, to send again if
// the connection breaks. Dropped before Commit, it stores nothing. After an
// error or Commit, every call fails. Not thread-safe.
class LuwWriter {
 public:
  LuwWriter(LuwWriter&& other) noexcept;
  LuwWriter& operator=(LuwWriter&& other) noexcept;
  ~LuwWriter();

  // Batches of about 1 MiB are the fastest. A refused record may be reported by
  // a later call; PlaceOf counts among all the records added for its source.
  absl::Status Add(std::string_view source, const RecordBatch& records);

  // In a LUW of changes, these two start one DataSource's share over, and drop
  // the records that were added for it so far. After BeginSnapshot, its records
  // are its whole content, and the head at that call is their base. Truncate
  // deletes all its rows, and changes may follow. PlaceOf then counts anew. See
  // Replacement in producer.proto.
  absl::Status BeginSnapshot(std::string_view source, bool allow_mass_delete);
  absl::Status Truncate(std::string_view source);

  // In a snapshot of `source`, the rows with these keys stay as they are if it
  // lacks them. Use it for rows that could not be read. Only the key fields of
  // `keys` count. A LUW may keep 4 MiB of keys, each counting 96 bytes more.
  absl::Status KeepRows(std::string_view source, const RecordBatch& keys);
  // The snapshot deletes no row of `source`. Use it if a key is not known.
  absl::Status KeepAllRows(std::string_view source);

  absl::StatusOr<Receipt> Commit();
  // Moves an extractor job's pointer in the same commit.
  absl::StatusOr<Receipt> Commit(const v1::ExtractorRun& run);

 private:
  friend class Producer;
  class State;

  explicit LuwWriter(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// An extractor that runs whenever a consumer opens a request.
struct ServedExtractor {
  std::string source;
  std::string job = "default";
  // Pushes what is new. Its error fails the consumer's call.
  std::function<absl::Status(absl::Duration time_limit)> run;
  // Optional. Called each time that the server has confirmed the attachment.
  std::function<void()> on_attached;
};

// Pushes LUWs. Each is stored once, however often it has to be sent. A push
// returns when its LUW is on disk, so one thread's LUWs keep their order.
//
// Thread-safe, and fastest when threads share one: LUWs that wait at the same
// time travel in one message.
class Producer {
 public:
  explicit Producer(const Client& client);

  absl::StatusOr<SourceDescription> Describe(std::string_view source) const;

  absl::StatusOr<Receipt> Push(const Luw& luw) const;
  absl::StatusOr<Receipt> Push(std::string_view source,
                               const RecordBatch& records,
                               std::string_view name = {}) const;

  // Pushes in order, many LUWs a message, and returns a result for each. A
  // refused LUW does not stop the later ones; giving up on the server does.
  std::vector<absl::StatusOr<Receipt>> PushAll(std::span<const Luw> luws) const;

  // For a LUW that may not fit in memory, a snapshot, a setup, or an
  // extractor's run. The writer may outlive the Producer.
  absl::StatusOr<LuwWriter> Begin(LuwOptions options = {}) const;

  // Returns for each record whether the state has a row with its key.
  absl::StatusOr<std::vector<bool>> FindKeys(std::string_view source,
                                             const RecordBatch& keys) const;

  // A job's pointer, and which of `ledger_entries` its ledger has.
  absl::StatusOr<v1::GetExtractorResponse> GetExtractor(
      std::string_view source, std::string_view job,
      std::span<const std::string> ledger_entries = {}) const;
  // All memos that the job's runs have stored, by name.
  absl::StatusOr<std::map<std::string, std::string>> ListMemos(
      std::string_view source, std::string_view job) const;
  absl::Status FailExtractor(std::string_view source, std::string_view job,
                             std::string_view message) const;

  // Stays attached, across restarts of the server, and does each run on the
  // calling thread. Returns OK once `stop` is requested.
  absl::Status ServeExtractor(const ServedExtractor& extractor,
                              const std::stop_token& stop) const;

 private:
  std::shared_ptr<ServerPool> pool_;
  std::shared_ptr<PushBatcher> batcher_;
};

}  // namespace deltaq
