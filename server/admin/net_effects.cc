#include "server/admin/net_effects.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fmt/format.h"
#include "model/rules/images.h"
#include "model/types/total.h"
#include "server/commit/view_changes.h"
#include "server/delivery/reports.h"
#include "server/format/paging.h"
#include "server/log/pieces.h"

namespace deltaq::server {
namespace {

// For one LUW or request.
constexpr size_t kMaxNetTotals = 1000;
constexpr size_t kMaxUnitBytes = 256;
// What it costs to begin with a DataSource, however few its records are.
constexpr uint64_t kBytesOfBeginning = 4096;

constexpr const char* kRecordsGone = "the records are cleaned up";

std::string TooLargeToSum(const Limits& limits) {
  return fmt::format("the records have over {} MiB, too much to add up",
                     MaxSummedBytes(limits) >> 20);
}

// The totals of some key figures of one DataSource, by currency or unit.
class FigureSums {
 public:
  // `figures` are indexes into the schema. `room` is the most totals to keep.
  FigureSums(const Definition& definition, const Schema& schema,
             const std::vector<size_t>& figures, size_t room)
      : definition_(&definition), room_(room) {
    for (const size_t field : figures) {
      figures_.push_back({.field = field,
                          .name = schema[field].name,
                          .scale = schema[field].type.scale,
                          .unit = schema.Find(schema[field].unit)});
    }
  }

  // Adds those of the records [begin, end) that pass the selection.
  // REQUIRES: they have been through ApplyFactors.
  void Add(const RecordBatch& records, size_t begin, size_t end, bool completed,
           const Selection& selection) {
    std::vector<size_t> selected;
    for (size_t record = begin; record < end; ++record) {
      if (selection.Matches(records, record)) {
        selected.push_back(record);
      }
    }
    if (!selected.empty() && !completed &&
        definition_->process->images == Process::Images::kAfter) {
      GiveUp("after images without state do not tell what they replace");
    }
    for (Figure& figure : figures_) {
      if (is_known()) {
        AddFigure(records, selected, figure);
      }
    }
  }

  // Makes all these totals unknown. The first reason stays.
  void GiveUp(const std::string& why) {
    if (is_known()) {
      unknown_ = why;
    }
  }
  bool is_known() const { return unknown_.empty(); }
  const std::string& unknown() const { return unknown_; }

  // Appends the totals that are not zero, if they are known.
  void Report(v1::NetEffect& effect) const {
    for (const Figure& figure : figures_) {
      for (const auto& [unit, total] : figure.totals) {
        if (!is_known() || total.is_zero()) {
          continue;
        }
        v1::NetEffect::Total& report = *effect.add_totals();
        report.set_source(definition_->name());
        report.set_field(figure.name);
        report.set_unit(unit);
        const std::string amount = total.ToString(figure.scale);
        report.set_amount(amount.starts_with('-') ? amount : "+" + amount);
      }
    }
  }

 private:
  struct Figure {
    size_t field;
    std::string name;
    uint8_t scale;
    std::optional<size_t> unit;
    std::map<std::string, Total> totals;
  };

  void AddFigure(const RecordBatch& records,
                 const std::vector<size_t>& selected, Figure& figure) {
    const Column& amounts = records.column(figure.field);
    // Neighbours mostly share their unit.
    Total* total = nullptr;
    Value last_unit;
    for (const size_t record : selected) {
      if (amounts.is_null(record)) {
        continue;
      }
      const Value unit =
          figure.unit ? records.value(record, *figure.unit) : Value();
      if (total == nullptr || unit != last_unit) {
        last_unit = unit;
        total = TotalOf(
            figure,
            IsNull(unit)
                ? ""
                : FormatValue(records.schema()[*figure.unit].type, unit));
        if (total == nullptr) {
          return;
        }
      }
      total->Add(amounts.number(record));
    }
  }

  // Gives up and returns null beyond the limits.
  Total* TotalOf(Figure& figure, const std::string& unit) {
    if (unit.size() > kMaxUnitBytes) {
      GiveUp(fmt::format("a unit of {} has over {} bytes", figure.name,
                         kMaxUnitBytes));
      return nullptr;
    }
    const auto [place, is_new] = figure.totals.try_emplace(unit);
    if (is_new && ++count_ > room_) {
      GiveUp(fmt::format("there are over {} totals", kMaxNetTotals));
      return nullptr;
    }
    return &place->second;
  }

  const Definition* definition_;
  size_t room_;
  size_t count_ = 0;
  std::vector<Figure> figures_;
  std::string unknown_;
};

// Adds up one request, DataSource by DataSource.
class RequestSums {
 public:
  RequestSums(System& system, const stored::Request& request)
      : system_(system), request_(request) {}

  absl::Status AddPart(const stored::Request::Part& part) {
    read_bytes_ += kBytesOfBeginning;
    const std::string& name = part.subscribed().source();
    const absl::StatusOr<Source> source = system_.FindSource(name);
    if (ReasonOf(source.status()) == Reason::kUnknownSource) {
      NoteUnknown(name, kRecordsGone);
      return absl::OkStatus();
    }
    DQ_TRY(source.status());
    const Definition& definition = *source->definition;
    if (part.source_id() != Number(definition.id)) {
      NoteUnknown(name, kRecordsGone);
      return absl::OkStatus();
    }
    DQ_ASSIGN(const SchemaPtr schema,
              definition.SchemaOf(part.schema_version()));
    const std::vector<size_t> figures = SummedFigures(part, *schema);
    if (figures.empty()) {
      return absl::OkStatus();
    }
    FigureSums sums(definition, *schema, figures,
                    kMaxNetTotals - effect_.totals_size());
    // Net changes add up to what the queue does, which outlasts their copy.
    if (request_.net() || ReadsQueue(part)) {
      DQ_TRY(AddQueue(*source, part, sums));
    }
    if (!request_.net() && part.copy().chunks() != 0) {
      DQ_ASSIGN(const uint64_t luws,
                AddSection(PieceReader(system_.store(), part.copy(), {}),
                           definition, part, /*is_copy=*/true, sums));
      if (luws == 0) {
        sums.GiveUp("the request's copy of the state is gone");
      }
    }
    sums.Report(effect_);
    if (!sums.is_known()) {
      NoteUnknown(name, sums.unknown());
    }
    return absl::OkStatus();
  }

  uint64_t read_bytes() const { return read_bytes_; }

  v1::NetEffect Finish() && {
    if (reasons_ > kMaxReasons) {
      effect_.mutable_unknown()->append(
          fmt::format("; and {} more", reasons_ - kMaxReasons));
    }
    return std::move(effect_);
  }

 private:
  static constexpr int kMaxReasons = 3;

  void NoteUnknown(const std::string& source, const std::string& why) {
    if (++reasons_ <= kMaxReasons) {
      effect_.mutable_unknown()->append(
          fmt::format("{}{}: {}", reasons_ == 1 ? "" : "; ", source, why));
    }
  }

  // The delivered key figures, without those that no sum can speak for.
  std::vector<size_t> SummedFigures(const stored::Request::Part& part,
                                    const Schema& schema) {
    const SubscribedSource subscribed = FromStored(part.subscribed());
    const auto is_cleared = [&part](const std::string& field) {
      return std::ranges::count(part.change().cleared_fields(), field) != 0;
    };
    std::vector<size_t> figures;
    for (const size_t index : DeliveredFields(subscribed, schema)) {
      const Field& field = schema[index];
      if (!field.key_figure) {
        continue;
      }
      if (part.change().replaces_rows()) {
        NoteUnknown(subscribed.source, "the request replaces all its rows");
        return {};
      }
      if (is_cleared(field.name) || is_cleared(field.unit)) {
        NoteUnknown(subscribed.source,
                    "the request replaces all values of " +
                        (is_cleared(field.name) ? field.name : field.unit));
      } else if (IsHashed(subscribed, field.unit)) {
        NoteUnknown(subscribed.source,
                    fmt::format("the unit of {} is hashed", field.name));
      } else {
        figures.push_back(index);
      }
    }
    return figures;
  }

  absl::Status AddQueue(const Source& source, const stored::Request::Part& part,
                        FigureSums& sums) {
    const uint64_t luws = part.end().luws() - part.start().luws();
    const uint64_t bytes = part.end().bytes() - part.start().bytes();
    const Limits& limits = system_.limits();
    if (luws == 0) {
      return absl::OkStatus();
    }
    if (source.queue.purged().luws() > part.start().luws()) {
      sums.GiveUp(kRecordsGone);
    } else if (summed_bytes_ + bytes > MaxSummedBytes(limits)) {
      sums.GiveUp(TooLargeToSum(limits));
    }
    const PieceReader pieces(
        system_.store(), source.definition->id, {QueueStart(request_, part)},
        Position{request_.end()},
        std::min<uint64_t>(limits.step_bytes / 4, bytes + kBytesOfBeginning));
    DQ_ASSIGN(const uint64_t found, AddSection(pieces, *source.definition, part,
                                               /*is_copy=*/false, sums));
    if (found != luws) {
      sums.GiveUp(kRecordsGone);
    }
    return absl::OkStatus();
  }

  // Returns how many whole LUWs it has added. A copy counts as one.
  absl::StatusOr<uint64_t> AddSection(PieceReader pieces,
                                      const Definition& definition,
                                      const stored::Request::Part& part,
                                      bool is_copy, FigureSums& sums) {
    DQ_ASSIGN(const View view, ViewOfSection(definition, part, is_copy));
    uint64_t luws = 0;
    while (sums.is_known()) {
      DQ_ASSIGN(const auto piece, pieces.Next());
      if (!piece) {
        break;
      }
      if (summed_bytes_ > MaxSummedBytes(system_.limits())) {
        sums.GiveUp(TooLargeToSum(system_.limits()));
        break;
      }
      read_bytes_ += piece->DecodedBytes();
      const auto turn = system_.environment().AwaitTurn(piece->DecodedBytes());
      DQ_ASSIGN(RecordBatch records,
                piece->Decode(definition, part.schema_version()));
      summed_bytes_ += records.bytes();
      ApplyFactors(records);
      sums.Add(records, 0, records.size(), piece->entry->completed(),
               view.selection());
      luws += piece->luws_after() - piece->luws_before();
    }
    return luws;
  }

  System& system_;
  const stored::Request& request_;
  v1::NetEffect effect_;
  int reasons_ = 0;
  // The request's own records, and all that was decoded to get at them.
  uint64_t summed_bytes_ = 0;
  uint64_t read_bytes_ = 0;
};

// Empty unless the request as a whole has no totals.
std::string WhyNothingIsSummed(const stored::Request& request) {
  if (request.state() == stored::Request::PREPARING) {
    return "the request is still being prepared";
  }
  if (request.state() == stored::Request::CANCELLED) {
    return "the request was cancelled";
  }
  if (request.parts().empty() &&
      (request.totals().records() != 0 || request.omits_parts())) {
    return "the history does not have the request's fields and selections";
  }
  return "";
}

}  // namespace

absl::StatusOr<int> AddNetEffects(
    System& system, const Definition& definition,
    google::protobuf::RepeatedPtrField<v1::LuwStatus>& luws) {
  const Schema& schema = *definition.schema();
  const bool has_figures = !schema.key_figures().empty();
  uint64_t through = 0;
  for (v1::LuwStatus& luw : luws) {
    v1::NetEffect& effect = *luw.mutable_net_effect();
    if (has_figures && luw.bytes() > MaxSummedBytes(system.limits())) {
      effect.set_unknown(TooLargeToSum(system.limits()));
    } else if (has_figures) {
      // This stays if clean-up overtakes the reading.
      effect.set_unknown(kRecordsGone);
      through = luw.position();
    }
  }
  if (through == 0) {
    return luws.size();
  }
  PieceReader pieces(system.store(), definition.id,
                     {Position{luws[0].position() - 1}}, Position{through},
                     system.limits().step_bytes / 4);
  const FigureSums none(definition, schema, schema.key_figures(),
                        kMaxNetTotals);
  FigureSums sums = none;
  size_t page_bytes = 0;
  for (int next = 0;;) {
    DQ_ASSIGN(const auto piece, pieces.Next());
    if (!piece) {
      return luws.size();
    }
    const auto turn = system.environment().AwaitTurn(piece->DecodedBytes());
    DQ_ASSIGN(RecordBatch records,
              piece->Decode(definition, definition.version()));
    ApplyFactors(records);
    size_t begin = 0;
    for (int i = piece->first_luw; i < piece->end_luw; ++i) {
      const stored::Luw& luw = piece->entry->luws(i);
      // A chunk of a large LUW has only some of its records.
      const size_t end = std::min(records.size(), begin + luw.records());
      sums.Add(records, std::exchange(begin, end), end,
               piece->entry->completed(), Selection());
      if (piece->end.chunks != 0) {
        continue;
      }
      while (luws[next].position() < luw.position()) {
        ++next;
      }
      v1::NetEffect& effect = *luws[next].mutable_net_effect();
      effect.set_unknown(sums.unknown());
      std::exchange(sums, none).Report(effect);
      page_bytes += effect.ByteSizeLong();
      if (page_bytes >= kPageBytes) {
        return next + 1;
      }
    }
  }
}

absl::StatusOr<v1::NetEffect> NetEffectOf(System& system,
                                          const stored::Request& request,
                                          uint64_t& read_bytes) {
  v1::NetEffect effect;
  effect.set_unknown(WhyNothingIsSummed(request));
  if (!effect.unknown().empty()) {
    return effect;
  }
  RequestSums sums(system, request);
  for (const stored::Request::Part& part : request.parts()) {
    DQ_TRY(sums.AddPart(part));
  }
  read_bytes += sums.read_bytes();
  return std::move(sums).Finish();
}

}  // namespace deltaq::server
