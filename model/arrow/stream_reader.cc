#include "model/arrow/stream_reader.h"

#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "model/arrow/ipc_generated.h"

namespace deltaq::arrow {
namespace {

// A file starts with this and two zeros, and ends with it.
constexpr std::string_view kFileMagic = "ARROW1";
// Each message starts with this and the size of its metadata.
constexpr std::string_view kMessageMarker = "\xFF\xFF\xFF\xFF";
constexpr size_t kPrefixBytes = 8;
constexpr uint32_t kMaxMetadataBytes = 16 << 20;

bool StartsAsFile(std::string_view start) {
  return start.size() >= kPrefixBytes && start.starts_with(kFileMagic) &&
         start[kFileMagic.size()] == '\0';
}

absl::Status CutShort() {
  return Error(Reason::kInvalidRecord,
               "the Arrow data is cut short: its writer has failed, or was not "
               "closed");
}

absl::Status CheckIndexes(const Array& indexes, size_t dictionary_size) {
  for (size_t row = 0; row < indexes.size(); ++row) {
    if (!indexes.is_null(row) &&
        (indexes.integer(row) < 0 || indexes.integer(row) >= dictionary_size)) {
      return Malformed("an index lies outside its dictionary");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool StartsAsArrow(std::string_view start) {
  return StartsAsFile(start) || start.starts_with(kMessageMarker);
}

Input Input::InMessage(std::string_view bytes) {
  return {.size = bytes.size(),
          .read = [bytes](uint64_t offset, size_t count,
                          std::string&) { return bytes.substr(offset, count); },
          .is_file = false};
}

absl::StatusOr<StreamReader> StreamReader::Open(Input input) {
  StreamReader reader;
  reader.input_ = std::move(input);
  std::string storage;
  DQ_ASSIGN(const std::string_view start,
            reader.Take(std::min(kPrefixBytes, reader.input_.size), storage));
  if (!StartsAsArrow(start)) {
    return Error(Reason::kInvalidRecord,
                 "the data is neither an Arrow IPC stream nor an Arrow file");
  }
  reader.offset_ = reader.bytes_read_ = 0;
  DQ_ASSIGN(const ipc::Schema* schema, StartsAsFile(start)
                                           ? reader.TakeFooter()
                                           : reader.TakeFirstMessage());
  if (schema == nullptr) {
    return Malformed("it has no schema");
  }
  DQ_ASSIGN(reader.headings_, ReadSchema(*schema));
  for (const Heading& heading : reader.headings_) {
    if (heading.indexes && reader.dictionaries_
                                   .try_emplace(heading.indexes->dictionary_id,
                                                StoredDictionary{heading.type})
                                   .first->second.type != heading.type) {
      return Malformed("columns of different types share a dictionary");
    }
  }
  return reader;
}

absl::StatusOr<const Batch*> StreamReader::Next() {
  body_.reset();
  while (!ended_) {
    DQ_ASSIGN(const ipc::Message* message, TakeMetadata());
    if (message == nullptr) {
      ended_ = true;
    } else if (message->header_as_Batch() != nullptr) {
      DQ_TRY(TakeBatch(*message));
      return &batch_;
    } else {
      DQ_TRY(TakeDictionary(*message));
    }
  }
  return nullptr;
}

absl::StatusOr<std::string_view> StreamReader::Take(uint64_t count,
                                                    std::string& storage) {
  if (offset_ > input_.size || count > input_.size - offset_) {
    return CutShort();
  }
  bytes_read_ += count;
  if (bytes_read_ > input_.size) {
    return Malformed("its messages overlap");
  }
  storage.clear();
  return input_.read(std::exchange(offset_, offset_ + count), count, storage);
}

template <typename Table>
absl::StatusOr<const Table*> StreamReader::TakeTable(uint32_t size) {
  if (size > kMaxMetadataBytes) {
    return Malformed("its metadata has over 16 MiB");
  }
  std::string storage;
  DQ_ASSIGN(const std::string_view bytes, Take(size, storage));
  metadata_.resize(size / sizeof(uint64_t) + 1);
  std::memcpy(metadata_.data(), bytes.data(), size);
  flatbuffers::Verifier verifier(
      reinterpret_cast<const uint8_t*>(metadata_.data()), size);
  if (!verifier.VerifyBuffer<Table>(nullptr)) {
    return Malformed("its metadata is damaged");
  }
  const auto* table = flatbuffers::GetRoot<Table>(metadata_.data());
  if (table->version() != ipc::Version::V4 &&
      table->version() != ipc::Version::V5) {
    return Malformed("its metadata has neither version 4 nor 5");
  }
  return table;
}

absl::StatusOr<const ipc::Schema*> StreamReader::TakeFirstMessage() {
  DQ_ASSIGN(const ipc::Message* message, TakeMetadata());
  return message == nullptr ? nullptr : message->header_as_Schema();
}

// A file should hold a stream too, but not all writers keep to that.
absl::StatusOr<const ipc::Schema*> StreamReader::TakeFooter() {
  constexpr size_t kEndBytes = sizeof(uint32_t) + kFileMagic.size();
  std::string storage;
  const uint64_t footer_end = offset_ = input_.size - kEndBytes;
  DQ_ASSIGN(const std::string_view end, Take(kEndBytes, storage));
  if (!end.ends_with(kFileMagic)) {
    return CutShort();
  }
  const auto size = Load<uint32_t>(end.data());
  offset_ = footer_end - size;
  DQ_ASSIGN(const ipc::Footer* footer, TakeTable<ipc::Footer>(size));
  blocks_.emplace();
  for (const auto* blocks : {footer->batches(), footer->dictionaries()}) {
    for (size_t i = blocks == nullptr ? 0 : blocks->size(); i > 0; --i) {
      const auto* first = reinterpret_cast<const char*>(blocks->Data());
      blocks_->push_back(
          Load<ipc::Block>(first + (i - 1) * sizeof(ipc::Block)).offset());
    }
  }
  return footer->schema();
}

absl::StatusOr<const ipc::Message*> StreamReader::TakeMetadata() {
  if (blocks_ ? blocks_->empty() : offset_ == input_.size && !input_.is_file) {
    return nullptr;
  }
  if (blocks_) {
    offset_ = blocks_->back();
    blocks_->pop_back();
  }
  std::string storage;
  DQ_ASSIGN(const std::string_view prefix, Take(kPrefixBytes, storage));
  if (!prefix.starts_with(kMessageMarker)) {
    return Malformed("a message does not start where it should");
  }
  const auto size = Load<uint32_t>(prefix.data() + kMessageMarker.size());
  if (size != 0 || blocks_) {
    return TakeTable<ipc::Message>(size);
  }
  if (offset_ != input_.size) {
    return Error(Reason::kInvalidRecord,
                 "more data follows the end of the Arrow stream; push each "
                 "stream by itself");
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<Body>> StreamReader::TakeBody(
    const ipc::Message& message, uint64_t& room) {
  const ipc::Batch* batch = message.header_as_Batch() != nullptr
                                ? message.header_as_Batch()
                                : message.header_as_DictionaryBatch()->values();
  if (batch->compression() != nullptr && !input_.is_file) {
    return Error(Reason::kInvalidRecord,
                 "Arrow data in a message may not be compressed");
  }
  const auto size = static_cast<uint64_t>(message.body_bytes());
  if (size > room) {
    return BatchTooLarge();
  }
  room -= size;
  auto body = std::make_unique<Body>();
  DQ_ASSIGN(body->bytes, Take(size, body->stored));
  return body;
}

absl::Status StreamReader::TakeDictionary(const ipc::Message& message) {
  const ipc::DictionaryBatch* update = message.header_as_DictionaryBatch();
  if (update == nullptr || update->values() == nullptr ||
      !dictionaries_.contains(update->id())) {
    return Malformed("a message is neither a batch nor a column's dictionary");
  }
  StoredDictionary& dictionary = dictionaries_.at(update->id());
  if (!update->is_delta()) {
    dictionary_bytes_ -= dictionary.bytes;
    dictionary = StoredDictionary{dictionary.type};
  }
  const uint64_t room_before = input_.max_batch_bytes - dictionary_bytes_;
  uint64_t room = room_before;
  DQ_ASSIGN(dictionary.bodies.emplace_back(), TakeBody(message, room));
  DQ_ASSIGN(std::vector<Array> values,
            ReadArrays(*update->values(), {&dictionary.type, 1},
                       *dictionary.bodies.back(), room));
  dictionary.values.Append(std::move(values.front()));
  dictionary.bytes += room_before - room;
  dictionary_bytes_ += room_before - room;
  return absl::OkStatus();
}

absl::Status StreamReader::TakeBatch(const ipc::Message& message) {
  uint64_t room = input_.max_batch_bytes - dictionary_bytes_;
  DQ_ASSIGN(body_, TakeBody(message, room));
  std::vector<Type> types;
  types.reserve(headings_.size());
  for (const Heading& heading : headings_) {
    types.push_back(heading.indexes ? heading.indexes->type : heading.type);
  }
  const ipc::Batch& batch = *message.header_as_Batch();
  DQ_ASSIGN(std::vector<Array> arrays, ReadArrays(batch, types, *body_, room));
  batch_.rows = batch.length();
  batch_.columns.clear();
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Dictionary* dictionary = nullptr;
    if (const auto& indexes = headings_[i].indexes) {
      dictionary = &dictionaries_.at(indexes->dictionary_id).values;
      DQ_TRY(CheckIndexes(arrays[i], dictionary->size()));
    }
    batch_.columns.push_back({std::move(arrays[i]), dictionary});
  }
  return absl::OkStatus();
}

}  // namespace deltaq::arrow
