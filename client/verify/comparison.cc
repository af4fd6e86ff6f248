#include "client/verify/comparison.h"

#include <charconv>

#include "base/try.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"

namespace deltaq::verify {
namespace {

// The reverse of PackCells.
CanonicalRow Unpack(std::string_view packed) {
  CanonicalRow cells;
  while (!packed.empty()) {
    if (packed.front() == '-') {
      cells.emplace_back();
      packed.remove_prefix(1);
      continue;
    }
    size_t size = 0;
    std::from_chars(packed.data(), packed.data() + packed.size(), size);
    packed.remove_prefix(packed.find(':') + 1);
    cells.emplace_back(packed.substr(0, size));
    packed.remove_prefix(size);
  }
  return cells;
}

// Returns the cell in units of its last place, with 0 for null. Returns nullopt
// if it is not a number of the field's scale.
std::optional<Int128> UnitsOf(const Field& figure,
                              const std::optional<std::string>& cell) {
  if (!cell) {
    return 0;
  }
  const FieldType widest{FieldType::Kind::kDecimal, sql::kWidestDecimal,
                         figure.type.scale};
  std::string buffer;
  const absl::StatusOr<Value> value = ParseValue(widest, *cell, buffer);
  if (!value.ok() || IsNull(*value)) {
    return std::nullopt;
  }
  return std::get<Int128>(*value);
}

}  // namespace

// The rows that agree in everything but what is added up.
struct Comparison::Group {
  struct Sum {
    Total total;
    std::optional<std::string> unreadable;
  };

  std::string rest;
  BySide<uint64_t> count{};
  BySide<std::vector<Sum>> sums;
};

struct Comparison::KeyRows {
  std::string key;
  bool differs = false;
  // A row that the other side lacks.
  struct Unmatched {
    // As it was sorted.
    std::string rest;
    CanonicalRow sums;
  };
  BySide<std::optional<Unmatched>> unmatched;
  // How often each side has that row.
  BySide<uint64_t> copies{};
};

absl::StatusOr<Comparison> Comparison::Make(const v1::SourceView& view,
                                            TargetKind kind,
                                            std::shared_ptr<Scratch> scratch) {
  Comparison made;
  made.source_ = view.source();
  made.additive_ = kind != TargetKind::kDso;
  made.counts_copies_ = !made.additive_ && !view.whole_key();
  DQ_ASSIGN(made.schema_, SchemaOf(view));
  for (size_t i = 0; i < made.schema_->size(); ++i) {
    const Field& field = (*made.schema_)[i];
    if (field.key_figure) {
      made.figures_.emplace_back(i, made.schema_->Find(field.unit));
    }
    if (field.key_figure && made.additive_) {
      made.summed_.push_back(i);
    } else {
      (field.key || !view.whole_key() ? made.key_ : made.rest_).push_back(i);
    }
  }
  made.scratch_ = std::move(scratch);
  DQ_ASSIGN(made.table_, made.scratch_->AddTable("key, rest, summed, side"));
  made.insert_ = fmt::format("INSERT INTO {} VALUES (?, ?, ?, ?)", made.table_);
  return made;
}

absl::Status Comparison::Add(Side side, const CanonicalRow& row) {
  for (const auto& [figure, unit] : figures_) {
    totals_[{figure, unit ? row[*unit] : std::nullopt}][side].Add(
        UnitsOf((*schema_)[figure], row[figure]).value_or(0));
  }
  DQ_ASSIGN(const std::string key,
            scratch_->Shorten(load::PackCells(row, key_)));
  DQ_ASSIGN(const std::string rest,
            scratch_->Shorten(load::PackCells(row, rest_)));
  return scratch_->db().Run(
      insert_, {key, rest, load::PackCells(row, summed_), int64_t{side}});
}

absl::StatusOr<Verdict> Comparison::Finish(size_t most_differences) {
  Verdict verdict{source_};
  for (const auto& [of, totals] : totals_) {
    const Field& figure = (*schema_)[of.first];
    verdict.totals.push_back({figure.name,
                              of.second,
                              {totals[kSource].ToString(figure.type.scale),
                               totals[kTarget].ToString(figure.type.scale)}});
  }
  DQ_ASSIGN(
      const auto sorted,
      scratch_->db().Query(
          fmt::format("SELECT * FROM {} ORDER BY key, rest", table_), {}));
  DQ_ASSIGN(bool more, sorted->Next());
  while (more) {
    KeyRows rows{std::string(*sorted->cell(0))};
    while (more && sorted->cell(0) == rows.key) {
      Group group{std::string(*sorted->cell(1))};
      group.sums.fill(std::vector<Group::Sum>(summed_.size()));
      while (more && sorted->cell(0) == rows.key &&
             sorted->cell(1) == group.rest) {
        AddFigures(Unpack(*sorted->cell(2)),
                   sorted->cell(3) == "0" ? kSource : kTarget, group);
        DQ_ASSIGN(more, sorted->Next());
      }
      CompareGroup(group, rows, verdict);
    }
    if (rows.differs && verdict.differing_keys++ < most_differences) {
      DQ_ASSIGN(verdict.differences.emplace_back(), Describe(rows));
    }
  }
  return verdict;
}

void Comparison::AddFigures(const CanonicalRow& figures, Side side,
                            Group& group) const {
  ++group.count[side];
  for (size_t i = 0; i < summed_.size(); ++i) {
    if (const auto units = UnitsOf((*schema_)[summed_[i]], figures[i])) {
      group.sums[side][i].total.Add(*units);
    } else {
      group.sums[side][i].unreadable = figures[i];
    }
  }
}

void Comparison::CompareGroup(const Group& group, KeyRows& rows,
                              Verdict& verdict) const {
  BySide<uint64_t> count = additive_ ? BySide<uint64_t>{} : group.count;
  BySide<CanonicalRow> sums;
  for (const Side side : {kSource, kTarget}) {
    for (size_t i = 0; i < summed_.size(); ++i) {
      const Group::Sum& sum = group.sums[side][i];
      sums[side].emplace_back(sum.unreadable.value_or(
          sum.total.ToString((*schema_)[summed_[i]].type.scale)));
      if (sum.unreadable || !sum.total.is_zero()) {
        count[side] = 1;
      }
    }
    verdict.rows[side] += count[side];
  }
  if (count[kSource] == count[kTarget] && sums[kSource] == sums[kTarget]) {
    return;
  }
  rows.differs = true;
  for (const Side side : {kSource, kTarget}) {
    if (count[side] > 0 && !rows.unmatched[side]) {
      rows.unmatched[side] = {group.rest, sums[side]};
      rows.copies[side] = count[side];
    }
  }
}

absl::StatusOr<Difference> Comparison::Describe(const KeyRows& rows) const {
  Difference difference;
  DQ_ASSIGN(const std::string packed_key, scratch_->Restore(rows.key));
  const CanonicalRow key = Unpack(packed_key);
  for (size_t i = 0; i < key_.size(); ++i) {
    difference.key.emplace_back((*schema_)[key_[i]].name, key[i]);
  }
  if (!rows.unmatched[kSource] || !rows.unmatched[kTarget] || counts_copies_) {
    difference.kind = rows.copies[kSource] > rows.copies[kTarget]
                          ? Difference::Kind::kMissing
                          : Difference::Kind::kExtra;
    return difference;
  }
  BySide<CanonicalRow> cells;
  for (const Side side : {kSource, kTarget}) {
    const auto& [rest, sums] = *rows.unmatched[side];
    DQ_ASSIGN(const std::string packed_rest, scratch_->Restore(rest));
    cells[side] = Unpack(packed_rest);
    cells[side].insert(cells[side].end(), sums.begin(), sums.end());
  }
  const auto& [source, target] = cells;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source[i] != target[i]) {
      const size_t field =
          i < rest_.size() ? rest_[i] : summed_[i - rest_.size()];
      difference.fields.push_back(
          {(*schema_)[field].name, {source[i], target[i]}});
    }
  }
  return difference;
}

}  // namespace deltaq::verify
