#include "client/load/tables/alteration.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "base/check.h"
#include "base/try.h"
#include "base/utf8.h"
#include "client/load/tables/column_changes.h"
#include "client/sql/value_checks.h"
#include "deltaq/errors.h"
#include "deltaq/target.h"
#include "fmt/format.h"
#include "model/rules/type_changes.h"

namespace deltaq::load {
namespace {

class TableAlteration {
 public:
  TableAlteration(sql::Connection& db, const TableEntry& entry,
                  const TableDemand& demand, Layout& layout,
                  const Notify& notify)
      : db_(db),
        dialect_(db.dialect()),
        table_(entry),
        demand_(demand),
        change_(demand.view.change()),
        layout_(layout),
        notify_(notify),
        matches_(layout.columns.size()) {}

  absl::StatusOr<std::vector<ColumnEntry>> Run() && {
    DQ_TRY(ReadEntries());
    MatchColumns();
    DQ_ASSIGN(replaces_key_, NeedsNewKey());
    DQ_TRY(Store());
    if (replaces_key_) {
      DQ_TRY(EmptyTable());
      DQ_TRY(ReplaceKey({}));
    }
    DQ_TRY(KeepHistory());
    // SQLite has no table without columns.
    const sql::ColumnDef placeholder{.name = "deltaq_placeholder",
                                     .type = {FieldType::Kind::kInt}};
    const bool needs_placeholder =
        dialect_.traits().transactional_ddl &&
        std::ranges::none_of(
            matches_, [](const auto& match) { return match.has_value(); });
    if (needs_placeholder) {
      DQ_TRY(dialect_.AddColumn(db_, layout_.name, placeholder));
    }
    if (dialect_.traits().transactional_ddl) {
      DQ_TRY(DropColumnsNow());
    }
    DQ_TRY(RenameColumns());
    DQ_TRY(FitColumns());
    if (needs_placeholder) {
      DQ_TRY(dialect_.DropColumn(db_, layout_.name, placeholder.name));
    }
    if (replaces_key_) {
      DQ_TRY(ReplaceKey(sql::KeyColumns(layout_.Definition())));
    }
    DQ_TRY(Store());
    return std::move(entries_);
  }

 private:
  bool SameName(const std::string& a, const std::string& b) const {
    return dialect_.traits().case_sensitive_columns
               ? a == b
               : absl::EqualsIgnoreCase(a, b);
  }
  const sql::ResultColumn* Actual(const std::string& name) const {
    return FindColumn(dialect_, actual_, name);
  }
  const Field& FieldOf(const TableColumn& column) const {
    return (*layout_.schema)[column.field];
  }
  bool IsMatched(size_t entry) const {
    return std::ranges::count(matches_, std::optional(entry)) > 0;
  }

  absl::Status Store() {
    if (entries_ != stored_) {
      DQ_TRY(StoreAtomically(db_, [&] {
        return StoreColumnEntries(db_, layout_.name, entries_);
      }));
      stored_ = entries_;
    }
    return absl::OkStatus();
  }

  size_t AddEntry(ColumnEntry entry) {
    for (const ColumnEntry& other : entries_) {
      entry.number = std::max(entry.number, other.number);
    }
    ++entry.number;
    entry.init = demand_.init;
    entries_.push_back(std::move(entry));
    return entries_.size() - 1;
  }

  // Whether the request builds on the values that were loaded into the column.
  bool HoldsValuesThatStay(const ColumnEntry& entry) const {
    return !demand_.begins && !entry.removed && !entry.loaded_as.empty() &&
           std::ranges::any_of(layout_.columns, [&](const TableColumn& column) {
             return HasIdOf(column, entry) &&
                    !IsClearedBy(demand_, layout_, column);
           });
  }

  // Leaves each of the table's columns with exactly one entry.
  absl::Status ReadEntries() {
    DQ_ASSIGN(stored_, FindColumnEntries(db_, layout_.name));
    DQ_TRY(DropRemovedColumns(db_, layout_.name, stored_, notify_));
    DQ_ASSIGN(actual_, dialect_.ListColumns(db_, layout_.name));
    for (ColumnEntry entry : stored_) {
      if (Actual(NameWhileMoving(entry)) != nullptr) {
        entry.column = NameWhileMoving(entry);
      }
      // The first release loads an init without updating the entries.
      const bool is_stale = entry.init != demand_.init && !demand_.begins;
      if (const auto* actual = Actual(entry.column); actual && !is_stale) {
        entry.column = actual->name;
        entries_.push_back(std::move(entry));
      } else if (!is_stale && HoldsValuesThatStay(entry)) {
        return WithSourceToReload(
            CannotFit(fmt::format("has lost its column {}", entry.column)),
            table_.source);
      }
    }
    for (const sql::ResultColumn& actual : actual_) {
      if (std::ranges::count(entries_, actual.name, &ColumnEntry::column) ==
          0) {
        AddEntry({.column = actual.name, .loaded_as = actual.name});
      }
    }
    return absl::OkStatus();
  }

  // Gives each column of the layout that has no entry yet the first free one
  // that `is_match` accepts.
  template <typename Predicate>
  void MatchBy(const Predicate& is_match) {
    std::vector<bool> taken(entries_.size());
    for (const std::optional<size_t>& match : matches_) {
      if (match) {
        taken[*match] = true;
      }
    }
    for (size_t i = 0; i < matches_.size(); ++i) {
      for (size_t e = 0; e < entries_.size() && !matches_[i]; ++e) {
        if (!taken[e] && !entries_[e].removed &&
            is_match(layout_.columns[i], entries_[e])) {
          matches_[i] = e;
          taken[e] = true;
        }
      }
    }
  }

  bool HasIdOf(const TableColumn& column, const ColumnEntry& entry) const {
    return entry.field_id != 0 &&
           entry.field_id == FieldIdOf(demand_.view, column) &&
           entry.is_seventh_digit ==
               (column.content == TableColumn::Content::kSeventhDigit);
  }

  void MatchColumns() {
    if (demand_.begins && (demand_.init == RequestId{} ||
                           entries_.front().init != demand_.init)) {
      MatchAfterInterruption();
    } else {
      MatchWithinHistory();
    }
    for (size_t i = 0; i < matches_.size(); ++i) {
      if (matches_[i]) {
        ColumnEntry& entry = entries_[*matches_[i]];
        entry.field_id = FieldIdOf(demand_.view, layout_.columns[i]);
        entry.is_seventh_digit =
            layout_.columns[i].content == TableColumn::Content::kSeventhDigit;
      }
    }
  }

  // A column without an id has the name that the server last delivered.
  void MatchWithinHistory() {
    MatchBy([&](const TableColumn& column, const ColumnEntry& entry) {
      return HasIdOf(column, entry);
    });
    const auto is_free = [&](const ColumnEntry& entry) {
      return entry.field_id == 0 &&
             !WasLoadedAsAny(entry, change_.removed_fields());
    };
    MatchBy([&](const TableColumn& column, const ColumnEntry& entry) {
      const auto old = change_.renamed_fields().find(FieldOf(column).name);
      return HoldsField(column) && old != change_.renamed_fields().end() &&
             is_free(entry) &&
             SameName(entry.loaded_as, ColumnNamedAfter(column, old->second));
    });
    MatchBy([&](const TableColumn& column, const ColumnEntry& entry) {
      return SameName(entry.column, column.name) &&
             (FieldIdOf(demand_.view, column) == 0 || is_free(entry));
    });
  }

  // The DataSource may have been deleted and created again since the table was
  // loaded, which gives ids to other fields. So they count only together with
  // `renamed_from`.
  void MatchAfterInterruption() {
    const auto had_former_name = [&](const TableColumn& column,
                                     const ColumnEntry& entry) {
      return HoldsField(column) && !FieldOf(column).renamed_from.empty() &&
             SameName(entry.loaded_as,
                      ColumnNamedAfter(column, FieldOf(column).renamed_from));
    };
    MatchBy([&](const TableColumn& column, const ColumnEntry& entry) {
      return HasIdOf(column, entry) && had_former_name(column, entry);
    });
    MatchBy([&](const TableColumn& column, const ColumnEntry& entry) {
      return SameName(entry.column, column.name) ||
             (entry.column == NameWhileMoving(entry) && HasIdOf(column, entry));
    });
    MatchBy([&](const TableColumn& column, const ColumnEntry& entry) {
      return had_former_name(column, entry) ||
             (HasIdOf(column, entry) && !FieldOf(column).renamed_from.empty());
    });
    for (ColumnEntry& entry : entries_) {
      entry.field_id = 0;
    }
  }

  absl::Status CannotFit(std::string_view problem) const {
    return Error(Reason::kIncompatibleChange,
                 fmt::format("table {} {}. Change that, or run `deltaq reset "
                             "{} --source {}` and load again",
                             layout_.name, problem, table_.owner.subscription,
                             table_.source));
  }

  absl::StatusOr<bool> NeedsNewKey() const {
    std::vector<std::string> names;
    for (size_t i = 0; i < matches_.size(); ++i) {
      if (layout_.columns[i].key && matches_[i]) {
        const ColumnEntry& entry = entries_[*matches_[i]];
        names.push_back(entry.loaded_as.empty() ? entry.column
                                                : entry.loaded_as);
      }
    }
    if (names.size() == layout_.KeyColumns().size() &&
        SameName(fmt::to_string(fmt::join(names, ",")), table_.key_columns)) {
      return false;
    }
    if (dialect_.traits().needs_probe) {
      return Error(
          Reason::kUnsupported,
          fmt::format("table {} has another key, {}, which the loader "
                      "cannot change in this database. Drop the table, "
                      "run `deltaq reset`, and load again",
                      layout_.name, table_.key_columns));
    }
    if (layout_.kind == TargetKind::kHistory) {
      return Error(Reason::kIncompatibleChange,
                   fmt::format("table {} has the history of another key than "
                               "{}. Rename the table, run `deltaq reset {} "
                               "--source {}`, and load again",
                               layout_.name, KeyNames(layout_),
                               table_.owner.subscription, table_.source));
    }
    if (!demand_.deletes_rows) {
      return CannotFit("lacks a key column, or has another key than " +
                       KeyNames(layout_));
    }
    return true;
  }

  // The entry is changed first, so that no delta trusts the table afterwards,
  // and so that a key that is half replaced is replaced again.
  absl::Status EmptyTable() {
    DQ_CHECK(demand_.deletes_rows, "only rows that are replaced are deleted");
    if (std::exchange(is_empty_, true)) {
      return absl::OkStatus();
    }
    TableEntry emptied = table_;
    emptied.init = {};
    if (replaces_key_) {
      emptied.key_columns.clear();
    }
    return StoreAtomically(db_, [&]() -> absl::Status {
      DQ_TRY(StoreTableEntry(db_, layout_.name, emptied));
      return dialect_.DeleteAllRows(db_, layout_.name);
    });
  }

  absl::Status ReplaceKey(const std::vector<sql::ColumnDef>& key) {
    return sql::Explained(
        dialect_.ReplaceKey(db_, layout_.name, key),
        "cannot replace the key of table " + layout_.name.ToString(),
        "Drop what is in the way, and load again");
  }

  // Returns nullopt if the type that the column was loaded with is not known.
  std::optional<TypeChange> ChangeOf(const TableColumn& column,
                                     const ColumnEntry& entry) const {
    const absl::StatusOr<FieldType> old = FieldType::Parse(entry.type);
    if (column.content != TableColumn::Content::kField || !old.ok()) {
      return std::nullopt;
    }
    const TypeChange change = ChangeOfType(*old, FieldOf(column).type);
    if (entry.native_type == FieldOf(column).native_type) {
      return change;
    }
    // The values from before a refill need not suit the new native type.
    return std::max(change,
                    demand_.begins && !FieldOf(column).native_type.empty()
                        ? TypeChange::kLossy
                        : TypeChange::kCast);
  }

  absl::StatusOr<bool> Fit(const ColumnEntry& entry, TableColumn& column) {
    sql::ColumnDef under_old_name = column;
    under_old_name.name = entry.column;
    absl::StatusOr<bool> fits = dialect_.FitColumn(
        db_, layout_.name, *Actual(entry.column), under_old_name);
    DQ_TRY(ColumnObstacle(fits.status(), "widen", layout_.name, entry.column));
    under_old_name.name = column.name;
    static_cast<sql::ColumnDef&>(column) = under_old_name;
    return fits;
  }

  // A psa's records and a history's versions are not sent again. So a column
  // whose values the database cannot convert keeps them, and its field gets a
  // new column.
  absl::Status KeepHistory() {
    if (!KeepsPast(layout_.kind) || demand_.deletes_rows ||
        (!demand_.view.has_change() && !demand_.begins)) {
      return absl::OkStatus();
    }
    for (size_t i = 0; i < matches_.size(); ++i) {
      TableColumn& column = layout_.columns[i];
      if (!matches_[i] || column.content != TableColumn::Content::kField) {
        continue;
      }
      ColumnEntry& entry = entries_[*matches_[i]];
      const std::optional<TypeChange> change = ChangeOf(column, entry);
      if (change ? *change <= TypeChange::kCast
                 : !demand_.begins &&
                       std::ranges::count(change_.cleared_fields(),
                                          FieldOf(column).name) == 0) {
        continue;
      }
      bool fits = false;
      if (!change || FieldType::Parse(entry.type)->kind == column.type.kind) {
        DQ_ASSIGN(fits, Fit(entry, column));
      }
      if (!fits) {
        GiveUpField(i);
      }
    }
    DQ_ASSIGN(actual_, dialect_.ListColumns(db_, layout_.name));
    return absl::OkStatus();
  }

  // Takes the columns of a field away from it.
  void GiveUpField(size_t field) {
    for (size_t i = 0; i < matches_.size(); ++i) {
      const TableColumn& column = layout_.columns[i];
      if (matches_[i] && HoldsField(column) && column.field == field) {
        entries_[*matches_[i]].field_id = 0;
        entries_[*matches_[i]].loaded_as.clear();
        matches_[i].reset();
      }
    }
  }

  absl::Status DropColumnsNow() {
    for (size_t e = entries_.size(); e-- > 0;) {
      const std::string& name = entries_[e].column;
      if (IsMatched(e) || !IsRemovedBy(demand_, layout_, entries_[e])) {
        continue;
      }
      DQ_TRY(ColumnObstacle(dialect_.DropColumn(db_, layout_.name, name),
                            "drop", layout_.name, name));
      entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(e));
      for (std::optional<size_t>& match : matches_) {
        if (match && *match > e) {
          --*match;
        }
      }
    }
    return absl::OkStatus();
  }

  // Returns a name that neither the table nor the layout has.
  std::string NameAside(const std::string& name,
                        const std::vector<std::string>& chosen) const {
    for (int number = 1;; ++number) {
      std::string aside = fmt::format("deltaq_old{}_{}", number, name);
      aside.resize(std::min(aside.size(), kLongestNameBytes));
      aside.resize(utf8::ValidPrefixSize(aside));
      if (Actual(aside) == nullptr &&
          std::ranges::none_of(chosen, [&](const std::string& other) {
            return SameName(other, aside);
          })) {
        return aside;
      }
    }
  }

  // Returns the name that each entry's column shall have.
  std::vector<std::string> ChooseNames() const {
    std::vector<std::string> names(entries_.size());
    for (size_t i = 0; i < matches_.size(); ++i) {
      if (matches_[i]) {
        names[*matches_[i]] = layout_.columns[i].name;
      }
    }
    for (size_t e = 0; e < entries_.size(); ++e) {
      if (!names[e].empty()) {
        continue;
      }
      const ColumnEntry& entry = entries_[e];
      const bool is_moving = entry.column == NameWhileMoving(entry);
      const bool is_in_the_way =
          std::ranges::any_of(layout_.columns, [&](const TableColumn& column) {
            return SameName(column.name, entry.column);
          });
      if (!is_moving && !is_in_the_way) {
        names[e] = entry.column;
        continue;
      }
      names[e] = NameAside(is_moving ? entry.loaded_as : entry.column, names);
      if (!IsRemovedBy(demand_, layout_, entry)) {
        notify_(
            fmt::format("column {} of table {} makes room for a field, and "
                        "keeps its values as {}",
                        entry.column, layout_.name, names[e]));
      }
    }
    return names;
  }

  absl::Status Rename(const std::string& from, const std::string& to) {
    return from == to ? absl::OkStatus()
                      : ColumnObstacle(
                            dialect_.RenameColumn(db_, layout_.name, from, to),
                            "rename", layout_.name, from);
  }

  absl::Status RenameColumns() {
    const std::vector<std::string> names = ChooseNames();
    std::vector<size_t> moving;
    for (size_t e = 0; e < entries_.size(); ++e) {
      // Only a request changes the case of a name.
      if (demand_.view.has_change() ? names[e] != entries_[e].column
                                    : !SameName(names[e], entries_[e].column)) {
        moving.push_back(e);
      }
    }
    if (moving.empty()) {
      return absl::OkStatus();
    }
    DQ_TRY(CreateColumnEntries(db_));
    stored_.clear();
    DQ_TRY(Store());
    for (const size_t e : moving) {
      DQ_TRY(Rename(entries_[e].column, NameWhileMoving(entries_[e])));
      entries_[e].column = names[e];
    }
    DQ_TRY(Store());
    for (const size_t e : moving) {
      DQ_TRY(Rename(NameWhileMoving(entries_[e]), names[e]));
    }
    DQ_ASSIGN(actual_, dialect_.ListColumns(db_, layout_.name));
    return absl::OkStatus();
  }

  absl::Status FitColumns() {
    std::vector<const TableColumn*> missing;
    for (size_t i = 0; i < matches_.size(); ++i) {
      TableColumn& column = layout_.columns[i];
      if (matches_[i]) {
        DQ_TRY(FitOrConvert(entries_[*matches_[i]], column));
      } else {
        DescribeField(demand_, layout_, column,
                      entries_[AddEntry({.column = column.name})]);
        missing.push_back(&column);
      }
    }
    DQ_TRY(Store());
    for (const TableColumn* column : missing) {
      DQ_TRY(dialect_.AddColumn(db_, layout_.name, *column));
    }
    return absl::OkStatus();
  }

  absl::Status FitOrConvert(ColumnEntry& entry, TableColumn& column) {
    const std::optional<TypeChange> change = ChangeOf(column, entry);
    const bool is_cleared = IsClearedBy(demand_, layout_, column);
    const bool loses_values = demand_.deletes_rows || is_cleared;
    // The server does not announce a change of a field that it never delivered.
    const bool is_unused = entry.loaded_as.empty() &&
                           !demand_.view.has_change() && !demand_.begins &&
                           change != TypeChange::kLossy;
    const bool may_convert =
        loses_values ||
        (change ? (*change == TypeChange::kCast &&
                   (demand_.view.has_change() || demand_.begins)) ||
                      (is_unused && *change > TypeChange::kWider)
                : demand_.view.has_change() && !demand_.begins);
    sql::ColumnDef as_key = column;
    as_key.key = !column.key;
    const bool must_convert = (may_convert && change > TypeChange::kWider) ||
                              (replaces_key_ && dialect_.TypeName(as_key) !=
                                                    dialect_.TypeName(column));
    bool fits = false;
    if (!must_convert) {
      DQ_ASSIGN(fits, Fit(entry, column));
    }
    const sql::ResultColumn& actual = *Actual(entry.column);
    if (!fits && !may_convert) {
      return CannotFit(fmt::format("has {} as {}, where the field needs {}",
                                   column.name, actual.declared_type,
                                   dialect_.TypeName(column)));
    }
    if (!fits) {
      if (demand_.deletes_rows) {
        DQ_TRY(EmptyTable());
      } else if (is_cleared) {
        DQ_TRY(dialect_.ClearColumns(db_, layout_.name, {column}));
      } else {
        DQ_TRY(sql::CheckConversion(db_, layout_.name, column));
      }
      DQ_TRY(ColumnObstacle(
          dialect_.ConvertColumn(db_, layout_.name, actual, column), "convert",
          layout_.name, column.name));
    }
    // A loader with an outdated view may ask for less than the column has.
    if (!fits || change != TypeChange::kLossy || demand_.begins) {
      DescribeField(demand_, layout_, column, entry);
    }
    return absl::OkStatus();
  }

  sql::Connection& db_;
  const sql::Dialect& dialect_;
  const TableEntry& table_;
  const TableDemand& demand_;
  const v1::ViewChange& change_;
  Layout& layout_;
  const Notify& notify_;

  std::vector<sql::ResultColumn> actual_;
  std::vector<ColumnEntry> entries_;
  // What deltaq_columns holds.
  std::vector<ColumnEntry> stored_;
  // For each column of the layout, the index of its entry if it exists.
  std::vector<std::optional<size_t>> matches_;
  bool replaces_key_ = false;
  bool is_empty_ = false;
};

}  // namespace

absl::StatusOr<std::vector<ColumnEntry>> AlterTable(sql::Connection& db,
                                                    const TableEntry& entry,
                                                    const TableDemand& demand,
                                                    Layout& layout,
                                                    const Notify& notify) {
  // Until then, a table of the first release takes no right to create tables.
  if (demand.view.has_change()) {
    DQ_TRY(CreateColumnEntries(db));
  }
  return TableAlteration(db, entry, demand, layout, notify).Run();
}

std::vector<ColumnEntry> EntriesOfNewTable(const TableDemand& demand,
                                           const Layout& layout) {
  std::vector<ColumnEntry> entries;
  for (const TableColumn& column : layout.columns) {
    ColumnEntry entry{.number = entries.size() + 1,
                      .column = column.name,
                      .init = demand.init};
    DescribeField(demand, layout, column, entry);
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace deltaq::load
