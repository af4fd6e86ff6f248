#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "model/arrow/array.h"
#include "model/arrow/body.h"
#include "model/arrow/schema_reader.h"

namespace deltaq::arrow {

namespace ipc {
struct DictionaryBatch;
struct Message;
struct Schema;
}  // namespace ipc

// Whether these first eight bytes begin an Arrow stream or an Arrow file.
bool StartsAsArrow(std::string_view start);

// Where a stream's bytes come from.
struct Input {
  // A message, which is known to be whole. It may not be compressed, so that
  // measuring it takes no memory.
  static Input InMessage(std::string_view bytes);

  uint64_t size = 0;
  // Returns exactly `count` bytes, which it may keep in the empty `storage`.
  std::function<absl::StatusOr<std::string_view>(uint64_t offset, size_t count,
                                                 std::string& storage)>
      read;
  // A file may be compressed, and must have the end marker.
  bool is_file = true;
  // For one batch with its dictionaries, compressed and not.
  uint64_t max_batch_bytes = uint64_t{1} << 31;
};

// Reads Arrow's IPC stream format, and its file format, also known as Feather.
// It is safe on any bytes, and holds one batch at a time.
class StreamReader {
 public:
  static absl::StatusOr<StreamReader> Open(Input input);

  const std::vector<Heading>& headings() const { return headings_; }
  uint64_t bytes_read() const { return bytes_read_; }

  // Returns null at the end. The batch is valid until the next call.
  absl::StatusOr<const Batch*> Next();

 private:
  struct StoredDictionary {
    Type type;
    Dictionary values;
    std::vector<std::unique_ptr<Body>> bodies;
    uint64_t bytes = 0;
  };

  absl::StatusOr<std::string_view> Take(uint64_t count, std::string& storage);
  // The result is valid until the next call.
  template <typename Table>
  absl::StatusOr<const Table*> TakeTable(uint32_t size);
  absl::StatusOr<const ipc::Schema*> TakeFirstMessage();
  absl::StatusOr<const ipc::Schema*> TakeFooter();
  // Returns null at the end.
  absl::StatusOr<const ipc::Message*> TakeMetadata();
  absl::StatusOr<std::unique_ptr<Body>> TakeBody(const ipc::Message& message,
                                                 uint64_t& room);
  absl::Status TakeDictionary(const ipc::Message& message);
  absl::Status TakeBatch(const ipc::Message& message);

  Input input_;
  uint64_t offset_ = 0;
  uint64_t bytes_read_ = 0;
  // In a file, where the remaining messages lie, with the next one last.
  std::optional<std::vector<uint64_t>> blocks_;
  bool ended_ = false;
  // Words, because the metadata must be aligned.
  std::vector<uint64_t> metadata_;
  std::vector<Heading> headings_;
  std::map<int64_t, StoredDictionary> dictionaries_;
  uint64_t dictionary_bytes_ = 0;
  std::unique_ptr<Body> body_;
  Batch batch_;
};

}  // namespace deltaq::arrow
