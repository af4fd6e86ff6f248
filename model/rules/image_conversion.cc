#include "model/rules/image_conversion.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "model/batch/internals.h"
#include "model/rules/images.h"
#include "model/types/arithmetic.h"

namespace deltaq {
namespace {

// One record to deliver.
struct Pick {
  size_t record;
  RecordMode mode;
  // A before image whose key figures are added to the record's.
  size_t addend = kUnpaired;
};

std::optional<Value> Difference(const RecordBatch& records, size_t field,
                                size_t before, size_t after) {
  return Sum(records.schema()[field].type, records.value(before, field),
             records.value(after, field));
}

bool FitsOneAdditiveImage(const ImageConversion& conversion, size_t before,
                          size_t after) {
  const RecordBatch& records = conversion.records;
  return std::ranges::all_of(conversion.fields, [&](size_t field) {
    return records.schema()[field].key_figure
               ? Difference(records, field, before, after).has_value()
               : SameValue(records.value(before, field),
                           records.value(after, field));
  });
}

// The record's mode in the full form, given whether it has a partner, and
// whether that passes the selection too.
RecordMode FullMode(RecordMode pushed, bool completed, bool paired,
                    bool partner_passes) {
  const RecordMode mode = DeliveredMode(pushed);
  if (paired && !partner_passes) {
    return mode == RecordMode::kBefore ? RecordMode::kReverse
                                       : RecordMode::kNew;
  }
  return mode == RecordMode::kAfter && !paired && completed ? RecordMode::kNew
                                                            : mode;
}

void PickAfter(size_t record, RecordMode full, std::vector<Pick>& picks) {
  if (full == RecordMode::kNew) {
    picks.push_back({record, RecordMode::kAfter});
  } else if (full == RecordMode::kReverse) {
    picks.push_back({record, RecordMode::kDelete});
  } else if (full != RecordMode::kBefore) {
    picks.push_back({record, full});
  }
}

void PickAdditive(const ImageConversion& conversion, size_t record,
                  RecordMode full, size_t partner, std::vector<Pick>& picks) {
  if (full == RecordMode::kBefore) {
    return;  // Its after image speaks for both.
  }
  if (full == RecordMode::kAfter && partner != kUnpaired) {
    if (FitsOneAdditiveImage(conversion, partner, record)) {
      picks.push_back({record, RecordMode::kAdditive, partner});
      return;
    }
    picks.push_back({partner, RecordMode::kAdditive});
  }
  picks.push_back({record, RecordMode::kAdditive});
}

std::vector<Pick> PickRecords(const ImageConversion& conversion) {
  const RecordBatch& records = conversion.records;
  const std::vector<size_t> partners = FindPartners(records);
  std::vector<bool> passes(records.size(), true);
  if (!conversion.selection.passes_all()) {
    for (size_t record = 0; record < records.size(); ++record) {
      passes[record] = conversion.selection.Matches(records, record);
    }
  }
  const bool can_add =
      conversion.completed || conversion.native != ImageForm::kAfter;

  std::vector<Pick> picks;
  picks.reserve(records.size());
  for (size_t record = 0; record < records.size(); ++record) {
    if (!passes[record]) {
      continue;
    }
    const size_t partner = partners.empty() ? kUnpaired : partners[record];
    const bool paired = partner != kUnpaired;
    const RecordMode full = FullMode(records.mode(record), conversion.completed,
                                     paired, paired && passes[partner]);
    if (conversion.form == ImageForm::kAfter) {
      PickAfter(record, full, picks);
    } else if (conversion.form == ImageForm::kAdditive && can_add) {
      PickAdditive(conversion, record, full, partner, picks);
    } else {
      picks.push_back({record, full});
    }
  }
  return picks;
}

void GatherField(const RecordBatch& records, size_t field,
                 std::span<const Pick> picks, Column& out) {
  const Field& definition = records.schema()[field];
  const auto is_blanked = [&](const Pick& pick) {
    return pick.mode == RecordMode::kDelete && !definition.key;
  };
  const auto is_summed = [&](const Pick& pick) {
    return pick.addend != kUnpaired && definition.key_figure;
  };
  for (size_t i = 0; i < picks.size();) {
    const Pick& first = picks[i++];
    if (is_blanked(first)) {
      Internals::AddNulls(out, 1);
    } else if (is_summed(first)) {
      Internals::Add(out,
                     *Difference(records, field, first.addend, first.record));
    } else {
      size_t end = first.record + 1;
      for (; i < picks.size() && picks[i].record == end &&
             !is_blanked(picks[i]) && !is_summed(picks[i]);
           ++i) {
        ++end;
      }
      Internals::Append(out, records.column(field), first.record, end);
    }
  }
}

}  // namespace

void ConvertImages(const ImageConversion& conversion, RecordBatch& out) {
  const std::vector<Pick> picks = PickRecords(conversion);
  for (const Pick& pick : picks) {
    Internals::modes(out).push_back(pick.mode);
  }
  for (size_t i = 0; i < conversion.fields.size(); ++i) {
    Column& column = Internals::columns(out)[i];
    if (std::ranges::count(conversion.withheld, conversion.fields[i]) != 0) {
      Internals::AddNulls(column, picks.size());
    } else {
      GatherField(conversion.records, conversion.fields[i], picks, column);
    }
  }
}

}  // namespace deltaq
