#include "deltaq/producer.h"

#include "client/sdk/call.h"
#include "client/sdk/luw_writer.h"
#include "client/sdk/packing.h"
#include "client/sdk/push_lanes.h"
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

absl::Status SetName(Parcel& parcel, std::string_view name) {
  if (!name.empty()) {
    DQ_TRY(CheckUtf8("the LUW's name", name));
    parcel.luw.set_name(name.data(), name.size());
    parcel.bytes += name.size();
  }
  return absl::OkStatus();
}

absl::Status AddPart(Parcel& parcel, std::string_view source,
                     const RecordBatch& records) {
  parcel.bytes += records.bytes();
  return Pack(source, records, [&](v1::Records package) {
    *parcel.luw.add_records() = std::move(package);
    return absl::OkStatus();
  });
}

absl::StatusOr<Parcel> ParcelOf(const Luw& luw) {
  Parcel parcel;
  DQ_TRY(SetName(parcel, luw.name));
  for (const Luw::Part& part : luw.parts) {
    DQ_TRY(AddPart(parcel, part.source, part.records));
  }
  return parcel;
}

// Takes as many of the first LUWs as make one message. It stops at one that is
// too large or cannot be encoded.
std::vector<Parcel> FirstMessage(std::span<const Luw> luws) {
  std::vector<Parcel> parcels;
  size_t bytes = 0;
  for (const Luw& luw : luws) {
    bytes += BytesOf(luw);
    if (bytes > kMessageBytes || parcels.size() == PushLanes::kMessageLuws) {
      break;
    }
    absl::StatusOr<Parcel> parcel = ParcelOf(luw);
    if (!parcel.ok()) {
      break;
    }
    parcels.push_back(*std::move(parcel));
  }
  return parcels;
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
    : connection_(client.connection_),
      lanes_(std::make_shared<PushLanes>(connection_)) {}

absl::StatusOr<SourceDescription> Producer::Describe(
    std::string_view source) const {
  v1::DescribeSourceRequest request;
  request.set_source(std::string(source));
  DQ_ASSIGN(const v1::DescribeSourceResponse response,
            Call(*connection_, &v1::Producer::Stub::DescribeSource, request));
  SourceDescription description{.head = Position{response.head()}};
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
  DQ_ASSIGN(Parcel parcel, ParcelOf(luw));
  DQ_TRY(lanes_->Send({&parcel, 1}));
  return std::move(parcel.result);
}

absl::StatusOr<Receipt> Producer::Push(std::string_view source,
                                       const RecordBatch& records,
                                       std::string_view name) const {
  if (records.bytes() > kMessageBytes) {
    DQ_ASSIGN(LuwWriter writer, Begin({.name = std::string(name)}));
    DQ_TRY(writer.Add(source, records));
    return writer.Commit();
  }
  Parcel parcel;
  DQ_TRY(SetName(parcel, name));
  DQ_TRY(AddPart(parcel, source, records));
  DQ_TRY(lanes_->Send({&parcel, 1}));
  return std::move(parcel.result);
}

std::vector<absl::StatusOr<Receipt>> Producer::PushAll(
    std::span<const Luw> luws) const {
  std::vector<absl::StatusOr<Receipt>> results;
  results.reserve(luws.size());
  while (results.size() < luws.size()) {
    const std::span<const Luw> rest = luws.subspan(results.size());
    std::vector<Parcel> parcels = FirstMessage(rest);
    if (parcels.empty()) {
      results.push_back(Push(rest.front()));
    } else {
      lanes_->Send(parcels).IgnoreError();
      for (Parcel& parcel : parcels) {
        results.push_back(std::move(parcel.result));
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
  return LuwWriter(std::make_unique<LuwWriter::State>(connection_, lanes_,
                                                      std::move(header)));
}

}  // namespace deltaq
