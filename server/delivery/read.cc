// Reads a request: one DataSource after another, fenced by the attempt.

#include "server/delivery/read.h"

#include "fmt/format.h"
#include "server/delivery/packager.h"
#include "server/delivery/reports.h"
#include "server/delivery/request_plan.h"
#include "server/delivery/transitions.h"
#include "server/format/paging.h"

namespace deltaq::server {

struct Delivery::Reader {
  // The request, the part, and the four numbers of a Packager::Place.
  using Cursor = Token<6>;

  const std::string& name() const { return subscriber.name(); }

  absl::Status Resume(const std::string& text);
  absl::Status BeginPart(std::optional<Packager::Place> from);
  // Whether the request is marked as delivered. Fails once this reader is
  // fenced.
  absl::StatusOr<bool> CheckAttempt() const;
  absl::StatusOr<std::optional<v1::ReadResponse>> Next();

  std::shared_ptr<System> system;
  SubscriberWithSources subscriber;
  stored::Request request;
  bool columns = false;
  std::shared_ptr<void> reading;

  int part = 0;
  std::optional<Packager> packager;
};

absl::Status Delivery::Reader::Resume(const std::string& text) {
  if (text.empty()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const Cursor cursor, ParseToken<6>(text, {}));
  const auto [id, index, after, chunks, luws, records] = cursor;
  if (id != request.id() ||
      std::cmp_greater_equal(index, request.parts_size())) {
    return BadToken();
  }
  part = static_cast<int>(index);
  return BeginPart(Packager::Place{
      {Position{after}, static_cast<uint32_t>(chunks)}, luws, records});
}

absl::Status Delivery::Reader::BeginPart(std::optional<Packager::Place> from) {
  const stored::Request::Part& frozen = request.parts(part);
  const DefinitionPtr& definition = subscriber.sources[part].definition;
  DQ_ASSIGN(View view, ViewOf(subscriber.subscription->sources[part],
                              *definition, frozen));
  const size_t step_bytes = system->limits().step_bytes;
  // As text, a package can grow to four times its size.
  Packager::Options options{
      .definition = definition,
      .schema = *definition->SchemaOf(frozen.schema_version()),
      .columns = columns,
      .package_bytes = columns ? step_bytes : step_bytes / 2};
  if (frozen.has_copy()) {
    options.end_luws = frozen.copy().chunks() == 0 ? 0 : 1;
    const Packager::Place place = from.value_or(Packager::Place{});
    packager.emplace(PieceReader(system->store(), frozen.copy(), place.log),
                     std::move(view), std::move(options), place);
    return absl::OkStatus();
  }
  options.end_luws = frozen.end().luws();
  const Packager::Place place = from.value_or(
      Packager::Place{{Position{request.start()}}, frozen.start().luws()});
  packager.emplace(PieceReader(system->store(), definition->id, place.log,
                               Position{request.end()}, step_bytes / 2),
                   std::move(view), std::move(options), place);
  return absl::OkStatus();
}

absl::StatusOr<bool> Delivery::Reader::CheckAttempt() const {
  return system->ReadCatalog(
      [this](const Catalog& catalog) -> absl::StatusOr<bool> {
        DQ_ASSIGN(const Subscriber* current, catalog.FindSubscriber(name()));
        DQ_ASSIGN(const stored::Request* present,
                  FindRequest(current->pointer, RequestId{request.id()},
                              request.attempt()));
        return present->delivered();
      });
}

absl::StatusOr<std::optional<v1::ReadResponse>> Delivery::Reader::Next() {
  DQ_ASSIGN(const bool delivered, CheckAttempt());
  for (; part < request.parts_size(); ++part, packager.reset()) {
    if (!packager) {
      DQ_TRY(BeginPart(std::nullopt));
    }
    DQ_ASSIGN(std::optional<v1::Records> records, packager->Next());
    if (records) {
      const Packager::Place& place = packager->place();
      v1::ReadResponse response;
      *response.mutable_records() = *std::move(records);
      response.set_cursor(FormatToken(Cursor{
          request.id(), static_cast<uint64_t>(part), Number(place.log.after),
          place.log.chunks, place.luws, place.records}));
      return response;
    }
  }
  if (!delivered) {
    DQ_TRY(system->Change([this](Transaction& transaction) {
      return ChangePointer(transaction, name(),
                           [this](Transitions& transitions) {
                             return transitions.MarkDelivered(
                                 RequestId{request.id()}, request.attempt());
                           });
    }));
  }
  reading.reset();
  return std::nullopt;
}

Delivery::Delivery(std::unique_ptr<Reader> reader)
    : reader_(std::move(reader)) {}

Delivery::~Delivery() = default;

absl::StatusOr<std::optional<v1::ReadResponse>> Delivery::Next() {
  return reader_->Next();
}

absl::StatusOr<std::unique_ptr<Delivery>> Read(System& system,
                                               const v1::ReadRequest& request) {
  auto reader = std::make_unique<Delivery::Reader>();
  reader->system = system.shared_from_this();
  DQ_ASSIGN(reader->subscriber, system.FindSubscriber(request.subscription()));
  const RequestId id{request.request()};
  const auto found =
      FindRequest(reader->subscriber.pointer, id, request.attempt());
  if (!found.ok()) {
    DQ_TRY(system.store().CheckClaim());
    return found.status();
  }
  reader->request = **found;
  if (reader->request.state() == stored::Request::PREPARING) {
    return Error(Reason::kUnavailable,
                 fmt::format("request {} is still being prepared; try again",
                             Number(id)));
  }
  DQ_TRY(CheckRepeatable(reader->request, reader->subscriber.sources));
  reader->columns = request.encoding() == v1::ENCODING_COLUMNS;
  reader->reading = system.BeginReading(id);
  DQ_TRY(reader->Resume(request.cursor()));
  return std::make_unique<Delivery>(std::move(reader));
}

}  // namespace deltaq::server
