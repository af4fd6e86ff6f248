#include "deltaq/producer.h"

#include "client/sdk/call.h"
#include "client/sdk/luw_writer.h"
#include "client/sdk/packing.h"
#include "client/sdk/push_batcher.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

size_t BytesOf(const Luw& luw) {
  size_t bytes = luw.name.size();
  for (const Luw::Part& part : luw.parts) {
    bytes += part.records.bytes();
  }
  return bytes;
}

absl::Status SetName(EncodedLuw& encoded, std::string_view name) {
  if (!name.empty()) {
    DQ_TRY(CheckUtf8("the LUW's name", name));
    encoded.luw.set_name(name.data(), name.size());
    encoded.bytes += name.size();
  }
  return absl::OkStatus();
}

absl::Status AddPart(EncodedLuw& encoded, std::string_view source,
                     const RecordBatch& records) {
  encoded.bytes += records.bytes();
  return Pack(source, records, [&](v1::Records package) {
    *encoded.luw.add_records() = std::move(package);
    return absl::OkStatus();
  });
}

absl::StatusOr<EncodedLuw> Encode(const Luw& luw) {
  EncodedLuw encoded;
  DQ_TRY(SetName(encoded, luw.name));
  for (const Luw::Part& part : luw.parts) {
    DQ_TRY(AddPart(encoded, part.source, part.records));
  }
  return encoded;
}

// Takes as many of the first LUWs as make one message. It stops at one that is
// too large or cannot be encoded.
std::vector<EncodedLuw> FirstMessage(std::span<const Luw> luws) {
  std::vector<EncodedLuw> encoded_luws;
  size_t bytes = 0;
  for (const Luw& luw : luws) {
    bytes += BytesOf(luw);
    if (bytes > kMessageBytes ||
        encoded_luws.size() == PushBatcher::kMessageLuws) {
      break;
    }
    absl::StatusOr<EncodedLuw> encoded = Encode(luw);
    if (!encoded.ok()) {
      break;
    }
    encoded_luws.push_back(*std::move(encoded));
  }
  return encoded_luws;
}

v1::Snapshot SnapshotToWire(const Snapshot& snapshot) {
  v1::Snapshot wire;
  wire.mutable_sources()->Add(snapshot.sources.begin(), snapshot.sources.end());
  if (snapshot.since) {
    wire.set_since(Number(*snapshot.since));
  }
  for (const Range& range : snapshot.selections) {
    *wire.add_selections() = ToWire(range);
  }
  wire.set_allow_mass_delete(snapshot.allow_mass_delete);
  return wire;
}

}  // namespace

Producer::Producer(const Client& client)
    : pool_(client.pool_), batcher_(std::make_shared<PushBatcher>(pool_)) {}

absl::StatusOr<SourceDescription> Producer::Describe(
    std::string_view source) const {
  v1::DescribeSourceRequest request;
  request.set_source(std::string(source));
  DQ_ASSIGN(const v1::DescribeSourceResponse response,
            Call(*pool_, &v1::Producer::Stub::DescribeSource, request));
  SourceDescription description{.head = Position{response.head()},
                                .awaits_snapshot = response.awaits_snapshot()};
  DQ_ASSIGN(description.definition, FromWire(response.source()));
  description.schema =
      std::make_shared<const Schema>(description.definition.fields);
  return description;
}

absl::StatusOr<Receipt> Producer::Push(const Luw& luw) const {
  if (BytesOf(luw) > kMessageBytes) {
    DQ_ASSIGN(LuwWriter writer, Begin({.name = luw.name}));
    for (const Luw::Part& part : luw.parts) {
      DQ_TRY(writer.Add(part.source, part.records));
    }
    return writer.Commit();
  }
  DQ_ASSIGN(EncodedLuw encoded, Encode(luw));
  DQ_TRY(batcher_->Send({&encoded, 1}));
  return std::move(encoded.result);
}

absl::StatusOr<Receipt> Producer::Push(std::string_view source,
                                       const RecordBatch& records,
                                       std::string_view name) const {
  if (records.bytes() > kMessageBytes) {
    DQ_ASSIGN(LuwWriter writer, Begin({.name = std::string(name)}));
    DQ_TRY(writer.Add(source, records));
    return writer.Commit();
  }
  EncodedLuw encoded;
  DQ_TRY(SetName(encoded, name));
  DQ_TRY(AddPart(encoded, source, records));
  DQ_TRY(batcher_->Send({&encoded, 1}));
  return std::move(encoded.result);
}

std::vector<absl::StatusOr<Receipt>> Producer::PushAll(
    std::span<const Luw> luws) const {
  std::vector<absl::StatusOr<Receipt>> results;
  results.reserve(luws.size());
  while (results.size() < luws.size()) {
    const std::span<const Luw> rest = luws.subspan(results.size());
    std::vector<EncodedLuw> encoded_luws = FirstMessage(rest);
    if (encoded_luws.empty()) {
      results.push_back(Push(rest.front()));
    } else {
      batcher_->Send(encoded_luws).IgnoreError();
      for (EncodedLuw& encoded : encoded_luws) {
        results.push_back(std::move(encoded.result));
      }
    }
    const absl::Status last = results.back().status();
    if (IsRetryable(last) || IsOutcomeUnknown(last)) {
      results.resize(luws.size(),
                     Error(Reason::kUnavailable,
                           "not sent, since an earlier LUW was given up"));
    }
  }
  return results;
}

absl::StatusOr<std::vector<bool>> Producer::FindKeys(
    std::string_view source, const RecordBatch& keys) const {
  std::vector<bool> found;
  found.reserve(keys.size());
  DQ_TRY(Pack(source, keys, [&](v1::Records package) -> absl::Status {
    v1::FindKeysRequest request;
    *request.mutable_keys() = std::move(package);
    // The call waits while a large LUW works on the DataSource.
    DQ_ASSIGN(const v1::FindKeysResponse response,
              Call(*pool_, &v1::Producer::Stub::FindKeys, request,
                   CallLength::kLong));
    found.insert(found.end(), response.found().begin(), response.found().end());
    return absl::OkStatus();
  }));
  if (found.size() != keys.size()) {
    return absl::InternalError("the server has not answered for every key");
  }
  return found;
}

absl::StatusOr<LuwWriter> Producer::Begin(LuwOptions options) const {
  v1::UploadHeader header;
  header.set_name(options.name);
  if (auto* snapshot = std::get_if<Snapshot>(&options.content)) {
    // Left to the server, the base would move with each try of the upload.
    if (!snapshot->since && !snapshot->sources.empty()) {
      DQ_ASSIGN(const SourceDescription source,
                Describe(snapshot->sources.front()));
      snapshot->since = source.head;
    }
    *header.mutable_snapshot() = SnapshotToWire(*snapshot);
  } else if (const auto* setup = std::get_if<Setup>(&options.content)) {
    header.mutable_setup()->mutable_sources()->Add(setup->sources.begin(),
                                                   setup->sources.end());
  }
  DQ_TRY(CheckUtf8(header));
  return LuwWriter(
      std::make_unique<LuwWriter::State>(pool_, batcher_, std::move(header)));
}

}  // namespace deltaq
