// The queue browser, and a key's history.

#include <xxhash.h>

#include <algorithm>

#include "base/utf8.h"
#include "fmt/format.h"
#include "model/rules/images.h"
#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/admin/net_effects.h"
#include "server/admin/recipients.h"
#include "server/format/paging.h"
#include "server/format/period.h"
#include "server/format/reports.h"
#include "server/log/pieces.h"

namespace deltaq::server {
namespace {

// Each of these is tried on each record, whereas a range table is searched.
constexpr size_t kMaxSeparateSelections = 100;

absl::StatusOr<Selection> CompileEach(const Schema& schema,
                                      const std::vector<Range>& ranges) {
  Selection all;
  for (const Range& range : ranges) {
    DQ_ASSIGN(Selection one, Selection::Compile(schema, {&range, 1}));
    all.Narrow(std::move(one));
  }
  return all;
}

absl::StatusOr<Selection> BrowseSelection(const v1::ListRecordsRequest& request,
                                          const Schema& schema,
                                          const Limits& limits) {
  const size_t most =
      request.all_selections() ? kMaxSeparateSelections : limits.max_selections;
  if (std::cmp_greater(request.selections_size(), most)) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a call may have at most {} selections", most));
  }
  DQ_ASSIGN(const std::vector<Range> ranges, FromWire(request.selections()));
  DQ_ASSIGN(Selection selection, request.all_selections()
                                     ? CompileEach(schema, ranges)
                                     : Selection::Compile(schema, ranges));
  if (request.key().empty()) {
    return selection;
  }
  std::vector<Range> key;
  std::vector<std::string> names;
  for (const size_t field : schema.keys()) {
    names.push_back(schema[field].name);
  }
  if (std::cmp_not_equal(request.key_size(), names.size())) {
    return Error(
        Reason::kInvalidArgument,
        names.empty()
            ? request.source() + " has no key"
            : fmt::format("the key of {} needs one value for each of {}",
                          request.source(), absl::StrJoin(names, ", ")));
  }
  for (const std::string& value : request.key()) {
    key.push_back({.field = names[key.size()], .low = value});
  }
  DQ_ASSIGN(Selection by_key, Selection::Compile(schema, key));
  selection.Narrow(std::move(by_key));
  return selection;
}

// The checksum lets a reader see whether two long values differ.
void Abbreviate(v1::Row& row, size_t max_value_bytes) {
  for (std::string& value : *row.mutable_values()) {
    if (value.size() > max_value_bytes) {
      // Assigning could keep the long value's memory.
      fmt::format("{}… ({} bytes, checksum {:016x})",
                  utf8::Truncate(value, max_value_bytes), value.size(),
                  XXH3_64bits(value.data(), value.size()))
          .swap(value);
    }
  }
}

class RecordPage {
 public:
  RecordPage(Selection selection, Recipients recipients,
             const v1::ListRecordsRequest& request)
      : selection_(std::move(selection)),
        recipients_(std::move(recipients)),
        unnegated_(request.select_unnegated()),
        size_(PageSize(request.page_size())),
        max_value_bytes_(request.max_value_bytes()) {}

  // Adds the records from `first` on. If the page fills, returns the next
  // record.
  absl::StatusOr<std::optional<size_t>> Add(const Piece& piece,
                                            const RecordBatch& records,
                                            size_t first) {
    recipients_.BeginPiece(piece);
    int luw = piece.first_luw;
    size_t luw_end = piece.entry->luws(luw).records();
    for (size_t i = first; i < records.size(); ++i) {
      while (i >= luw_end && luw + 1 < piece.end_luw) {
        luw_end += piece.entry->luws(++luw).records();
      }
      if (!Matches(records, i)) {
        continue;
      }
      if (response.records_size() == size_ || bytes_ >= kPageBytes) {
        return i;
      }
      v1::Row row = ToRow(records, i);
      if (max_value_bytes_ != 0) {
        Abbreviate(row, max_value_bytes_);
      }
      // A large record gets a page of its own.
      if (bytes_ != 0 && row.ByteSizeLong() > kPageBytes) {
        return i;
      }
      v1::ListRecordsResponse::Record& record = *response.add_records();
      record.set_position(piece.entry->luws(luw).position());
      record.set_luw_name(piece.entry->luws(luw).name());
      record.set_allocated_time(ReportTime(piece.entry->time()));
      *record.mutable_row() = std::move(row);
      DQ_ASSIGN(const std::vector<std::string> names,
                recipients_.Of(records, i, Position{record.position()}));
      record.mutable_confirmed_by()->Assign(names.begin(), names.end());
      bytes_ += record.ByteSizeLong();
    }
    return std::nullopt;
  }

  v1::ListRecordsResponse response;

 private:
  bool Matches(const RecordBatch& records, size_t record) {
    const RecordMode mode = DeliveredMode(records.mode(record));
    if (!unnegated_ ||
        (mode != RecordMode::kBefore && mode != RecordMode::kReverse)) {
      return selection_.Matches(records, record);
    }
    values_.clear();
    for (const Field& field : records.schema().fields()) {
      const Value value = records.value(record, values_.size());
      // With inversion, the producer has sent it as the source held it.
      const bool is_negated =
          field.key_figure && !field.inversion && !IsNull(value);
      values_.push_back(is_negated ? Value(-std::get<Int128>(value)) : value);
    }
    return selection_.Matches(values_);
  }

  Selection selection_;
  Recipients recipients_;
  bool unnegated_;
  std::vector<Value> values_;
  int size_;
  size_t max_value_bytes_;
  size_t bytes_ = 0;
};

absl::StatusOr<v1::ListRecordsResponse> IfCallerTakes(
    v1::ListRecordsResponse page, const v1::ListRecordsRequest& request) {
  if (request.accepts_large_pages() || page.records().empty() ||
      page.ByteSizeLong() <= kStockMessageBytes) {
    return page;
  }
  return Error(Reason::kLimitExceeded,
               fmt::format("a record of {} at position {} needs a page of {} "
                           "bytes, and this caller takes at most 4 MiB; "
                           "upgrade deltaq or its SDK, or in your own client "
                           "set max_value_bytes or accepts_large_pages",
                           request.source(), page.records(0).position(),
                           page.ByteSizeLong()));
}

// Where a listing's first page begins.
template <typename Request>
absl::StatusOr<uint64_t> FirstAfter(System& system, const Source& source,
                                    const Request& request) {
  const Position after{
      std::max(request.after(), source.queue.purged_through())};
  if (!request.page_token().empty()) {
    return Number(after);
  }
  DQ_ASSIGN(const Position found,
            PositionBefore(system.store(), source.definition->id,
                           Period(request.time()).since, after,
                           Position{source.queue.head()}));
  return Number(found);
}

v1::LuwStatus ReportLuw(const stored::Luw& luw, const stored::Entry& entry,
                        const stored::Queue& queue) {
  v1::LuwStatus status;
  status.set_position(luw.position());
  status.set_name(luw.name());
  status.set_allocated_time(ReportTime(entry.time()));
  status.set_records(luw.records());
  status.set_bytes(luw.bytes());
  status.set_snapshot(luw.snapshot());
  status.set_reverses(luw.reverses());
  status.set_waiting(queue.first_waiting() != 0 &&
                     luw.position() >= queue.first_waiting());
  return status;
}

// The page without net effects, but short enough for them if they are wanted.
absl::StatusOr<v1::ListLuwsResponse> PageOfLuws(
    System& system, const Source& source, const v1::ListLuwsRequest& request) {
  DQ_ASSIGN(const uint64_t first, FirstAfter(system, source, request));
  DQ_ASSIGN(const auto token, ParseToken<1>(request.page_token(), {first}));
  Position after{std::max(token[0], source.queue.purged_through())};
  const size_t step_bytes = system.limits().step_bytes;
  EntryCursor entries(system.store(), source.definition->id, after,
                      step_bytes / 4);
  const Period period(request.time());
  v1::ListLuwsResponse response;
  uint64_t bytes_to_sum = 0;
  while (Number(after) < source.queue.head()) {
    DQ_ASSIGN(const auto entry, entries.Next());
    if (!entry || period.HasEndedAt(entry->time())) {
      break;
    }
    for (int i = LuwAfter(*entry, after); i < entry->luws_size(); ++i) {
      if (response.luws_size() == PageSize(request.page_size()) ||
          bytes_to_sum >= kStepsPerPage * step_bytes) {
        response.set_next_page_token(FormatToken<1>({Number(after)}));
        return response;
      }
      const stored::Luw& luw = entry->luws(i);
      *response.add_luws() = ReportLuw(luw, *entry, source.queue);
      bytes_to_sum += request.net_effects() ? luw.bytes() : 0;
      after = Position{luw.position()};
    }
  }
  return response;
}

}  // namespace

absl::StatusOr<v1::ListLuwsResponse> ListLuws(
    System& system, const v1::ListLuwsRequest& request) {
  DQ_ASSIGN(const Source source, system.FindSource(request.source()));
  DQ_ASSIGN(v1::ListLuwsResponse page, PageOfLuws(system, source, request));
  if (!request.net_effects()) {
    return page;
  }
  auto& luws = *page.mutable_luws();
  DQ_ASSIGN(const int count, AddNetEffects(system, *source.definition, luws));
  if (count < luws.size()) {
    luws.DeleteSubrange(count, luws.size() - count);
    page.set_next_page_token(FormatToken<1>({luws.rbegin()->position()}));
  }
  return page;
}

absl::StatusOr<v1::ListRecordsResponse> ListRecords(
    System& system, const v1::ListRecordsRequest& request) {
  Source source;
  std::optional<Recipients> recipients;
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) -> absl::Status {
    DQ_ASSIGN(const Source* found, catalog.FindSource(request.source()));
    source = *found;
    recipients.emplace(catalog, source.definition);
    return absl::OkStatus();
  }));
  const Definition& definition = *source.definition;
  const Limits& limits = system.limits();
  DQ_ASSIGN(Selection selection,
            BrowseSelection(request, *definition.schema(), limits));
  RecordPage page(std::move(selection), *std::move(recipients), request);
  for (const Field& field : definition.schema()->fields()) {
    *page.response.add_fields() = ToWire(field);
  }

  DQ_ASSIGN(const uint64_t first, FirstAfter(system, source, request));
  // A LogPlace, and a record of the piece there.
  DQ_ASSIGN(Token<3> token, ParseToken<3>(request.page_token(), {first}));
  if (token[0] < source.queue.purged_through()) {
    token = {source.queue.purged_through()};
  }
  PieceReader pieces(system.store(), definition.id,
                     {Position{token[0]}, static_cast<uint32_t>(token[1])},
                     Position{source.queue.head()}, limits.step_bytes / 4);
  const Period period(request.time());
  for (size_t read_bytes = 0;; token[2] = 0) {
    DQ_ASSIGN(const auto piece, pieces.Next());
    if (!piece || period.HasEndedAt(piece->entry->time())) {
      return IfCallerTakes(std::move(page.response), request);
    }
    std::optional<size_t> stop = 0;
    if (read_bytes < kStepsPerPage * limits.step_bytes) {
      const auto turn = system.environment().AwaitTurn(piece->DecodedBytes());
      DQ_ASSIGN(const RecordBatch records,
                piece->Decode(definition, definition.version()));
      read_bytes += records.bytes();
      DQ_ASSIGN(stop, page.Add(*piece, records, token[2]));
    }
    if (stop) {
      page.response.set_next_page_token(FormatToken<3>(
          {Number(piece->begin.after), piece->begin.chunks, *stop}));
      return IfCallerTakes(std::move(page.response), request);
    }
  }
}

}  // namespace deltaq::server
