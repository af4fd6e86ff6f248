// Reads a request: one DataSource after another, fenced by the attempt.

#include "server/delivery/read.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fmt/format.h"
#include "server/commit/view_changes.h"
#include "server/delivery/packager.h"
#include "server/delivery/reports.h"
#include "server/delivery/request_plan.h"
#include "server/delivery/transitions.h"
#include "server/format/paging.h"

namespace deltaq::server {

struct Delivery::Reader {
  // A stretch of the request that comes from one queue or from one copy.
  struct Section {
    const stored::Request::Part* part;
    bool is_copy;
  };
  // The request, the section, and the four numbers of a Packager::Place.
  using Cursor = Token<6>;

  const std::string& name() const { return subscriber.name(); }

  void ListSections(const v1::ReadRequest& call);
  absl::Status Resume(const std::string& text);
  absl::Status BeginSection(std::optional<Packager::Place> from);
  // Whether the request is marked as delivered. Fails once this reader is
  // fenced.
  absl::StatusOr<bool> CheckAttempt() const;
  // Whether a refill has discarded the present section's records.
  bool SectionWasDiscarded() const;
  absl::StatusOr<std::optional<v1::Records>> NextRecords();
  absl::Status CheckSize(const v1::ReadResponse& response) const;
  absl::StatusOr<v1::ReadResponse> ToResponse(v1::Records records) const;
  absl::Status MarkEnd(Transitions& transitions) const;
  absl::StatusOr<std::optional<v1::ReadResponse>> Next();

  std::shared_ptr<System> system;
  SubscriberWithSources subscriber;
  stored::Request request;
  std::vector<Section> sections;
  // What it means to have read all sections.
  enum class Ending : uint8_t { kNothing, kSourcesRead, kDelivered };
  Ending ending = Ending::kDelivered;
  // The first message has yet to describe the request.
  bool describe = false;
  v1::Encoding encoding = v1::ENCODING_ROWS;
  std::vector<std::string> as_text;
  bool stamps = false;
  bool accepts_large_packages = false;
  std::shared_ptr<void> reading;

  size_t section = 0;
  std::optional<Packager> packager;
  // Where the section goes on if there is no packager.
  std::optional<Packager::Place> place;
  // An estimate for the copies from the catalog.
  size_t catalog_bytes = 0;
};

void Delivery::Reader::ListSections(const v1::ReadRequest& call) {
  const absl::flat_hash_set<std::string_view> wanted(call.sources().begin(),
                                                     call.sources().end());
  bool reaches_end = true;
  for (const stored::Request::Part& part : request.parts()) {
    reaches_end = wanted.empty() || wanted.contains(part.subscribed().source());
    if (!reaches_end) {
      continue;
    }
    if (ReadsQueue(part)) {
      sections.push_back({&part, false});
    }
    if (part.has_copy()) {
      sections.push_back({&part, true});
    }
  }
  if (call.peek() || (call.keeps_track_itself() && !reaches_end)) {
    ending = Ending::kNothing;
  } else if (!wanted.empty() && !call.keeps_track_itself()) {
    ending = Ending::kSourcesRead;
  }
}

absl::Status Delivery::Reader::MarkEnd(Transitions& transitions) const {
  const RequestId id{request.id()};
  if (ending == Ending::kDelivered) {
    return transitions.MarkDelivered(id, request.attempt());
  }
  std::vector<uint32_t> source_ids;
  source_ids.reserve(sections.size());
  for (const Section& each : sections) {
    source_ids.push_back(each.part->source_id());
  }
  return transitions.MarkRead(id, request.attempt(), source_ids);
}

absl::Status Delivery::Reader::Resume(const std::string& text) {
  if (text.empty()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const Cursor cursor, ParseToken<6>(text, {}));
  const auto [id, index, after, chunks, luws, records] = cursor;
  if (id != request.id() || index >= sections.size()) {
    return BadToken();
  }
  section = index;
  return BeginSection(Packager::Place{
      {Position{after}, static_cast<uint32_t>(chunks)}, luws, records});
}

absl::Status Delivery::Reader::BeginSection(
    std::optional<Packager::Place> from) {
  const stored::Request::Part& part = *sections[section].part;
  const bool is_copy = sections[section].is_copy;
  const DefinitionPtr& definition = subscriber.SourceOf(part).definition;
  DQ_ASSIGN(View view, ViewOfSection(*definition, part, is_copy));
  const size_t step_bytes = system->limits().step_bytes;
  // As text, a package can grow to four times its size.
  const bool has_text = encoding == v1::ENCODING_ARROW
                            ? !as_text.empty()
                            : encoding != v1::ENCODING_COLUMNS;
  Packager::Options options{
      .definition = definition,
      .schema_version = part.schema_version(),
      .encoding = encoding,
      .as_text = as_text,
      .stamps = stamps,
      .package_bytes = has_text ? step_bytes / 2 : step_bytes};
  if (stamps) {
    DQ_TRY(CheckRoomForStamps(definition->name(), *view.schema()));
  }
  if (is_copy) {
    options.stamp_of_copy = {request.end(), request.open_time()};
    options.end_luws = part.copy().chunks() == 0 ? 0 : 1;
    const Packager::Place start = from.value_or(Packager::Place{});
    packager.emplace(PieceReader(system->store(), part.copy(), start.log),
                     std::move(view), std::move(options), start);
    return absl::OkStatus();
  }
  options.end_luws = part.end().luws();
  const Packager::Place start = from.value_or(
      Packager::Place{{QueueStart(request, part)}, part.start().luws()});
  packager.emplace(
      PieceReader(system->store(), SourceId{part.source_id()}, start.log,
                  Position{request.end()}, step_bytes / 2),
      std::move(view), std::move(options), start);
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

bool Delivery::Reader::SectionWasDiscarded() const {
  const stored::Request::Part& part = *sections[section].part;
  return request.mode() != stored::Request::FULL &&
         system->group_commit().ReadCatalog([&part](const Catalog& catalog) {
           const auto source = catalog.FindSource(part.subscribed().source());
           return source.ok() && WasDiscarded(part, **source);
         });
}

absl::StatusOr<std::optional<v1::Records>> Delivery::Reader::NextRecords() {
  DQ_ASSIGN(const size_t bytes, packager->NextPieceBytes());
  const auto turn = system->environment().AwaitTurn(bytes);
  return packager->Next();
}

absl::Status Delivery::Reader::CheckSize(
    const v1::ReadResponse& response) const {
  if (accepts_large_packages || response.ByteSizeLong() <= kStockMessageBytes) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kLimitExceeded,
      fmt::format("a record of {} in request {} needs a package of {} bytes, "
                  "and this reader takes at most 4 MiB; "
                  "upgrade deltaq or its SDK, or in your own client raise "
                  "gRPC's receive limit and set accepts_large_packages",
                  response.records().source(), request.id(),
                  response.ByteSizeLong()));
}

absl::StatusOr<v1::ReadResponse> Delivery::Reader::ToResponse(
    v1::Records records) const {
  v1::ReadResponse response;
  if (records.encoding_case() != v1::Records::ENCODING_NOT_SET) {
    const Packager::Place& end = packager->place();
    *response.mutable_records() = std::move(records);
    response.set_cursor(
        FormatToken(Cursor{request.id(), section, Number(end.log.after),
                           end.log.chunks, end.luws, end.records}));
    DQ_TRY(CheckSize(response));
  }
  return response;
}

absl::StatusOr<std::optional<v1::ReadResponse>> Delivery::Reader::Next() {
  DQ_ASSIGN(const bool delivered, CheckAttempt());
  if (std::exchange(describe, false)) {
    DQ_ASSIGN(v1::OpenResponse opened,
              ReportOpened(*system, name(), request, RequestId{}));
    v1::ReadResponse response;
    response.mutable_request()->Swap(opened.mutable_request());
    return response;
  }
  if (section < sections.size()) {
    if (!packager) {
      DQ_TRY(BeginSection(std::exchange(place, std::nullopt)));
    }
    absl::StatusOr<std::optional<v1::Records>> next = NextRecords();
    if (!SectionWasDiscarded()) {
      DQ_TRY(next.status());
      if (next->has_value()) {
        return ToResponse(**std::move(next));
      }
    }
    packager.reset();
    if (++section < sections.size()) {
      return v1::ReadResponse();
    }
  }
  if (!delivered && ending != Ending::kNothing) {
    DQ_TRY(system->Change([this](Transaction& transaction) {
      return ChangePointer(
          transaction, name(),
          [this](Transitions& transitions) { return MarkEnd(transitions); });
    }));
  }
  reading.reset();
  return std::nullopt;
}

Delivery::Delivery(std::unique_ptr<Reader> reader)
    : reader_(std::move(reader)) {}

Delivery::~Delivery() {
  if (reader_->reading && reader_->request.mode() == stored::Request::FULL) {
    System& system = *reader_->system;
    system.readers().NoteBreak(RequestId{reader_->request.id()},
                               system.environment().now());
  }
}

void Delivery::Suspend() { reader_->reading.reset(); }

size_t Delivery::held_bytes() const {
  return reader_->catalog_bytes +
         (reader_->packager ? reader_->packager->held_bytes() : 0);
}

void Delivery::FreeHeldBytes() {
  reader_->place = reader_->packager->place();
  reader_->packager.reset();
}

absl::StatusOr<std::optional<v1::ReadResponse>> Delivery::Next() {
  return reader_->Next();
}

absl::StatusOr<std::unique_ptr<Delivery>> Read(System& system,
                                               const v1::ReadRequest& request) {
  auto reader = std::make_unique<Delivery::Reader>();
  reader->system = system.shared_from_this();
  DQ_ASSIGN(reader->subscriber, system.FindSubscriber(request.subscription(),
                                                      CopiedSources::kBusy));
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
  DQ_TRY(CheckRepeatable(reader->request, reader->subscriber));
  reader->ListSections(request);
  reader->encoding = request.encoding();
  reader->stamps = request.stamps();
  reader->describe = request.describe();
  if (static_cast<size_t>(request.as_text_size()) >
      system.limits().max_fields) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("as_text may name at most {} fields",
                             system.limits().max_fields));
  }
  reader->as_text.assign(request.as_text().begin(), request.as_text().end());
  reader->accepts_large_packages = request.accepts_large_packages();
  reader->reading = system.readers().Begin(id);
  // A part is there twice, and its DataSource once.
  constexpr size_t kBytesOfPart = 2048;
  reader->catalog_bytes =
      kBytesOfPart * reader->request.parts_size() + request.ByteSizeLong();
  DQ_TRY(reader->Resume(request.cursor()));
  return std::make_unique<Delivery>(std::move(reader));
}

}  // namespace deltaq::server
