#include "client/pipeline/polled/selection.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/try.h"
#include "client/extract/window_sql.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/polled/table_reader.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline::polled {
namespace {

using extract::GenericDelta;

constexpr size_t kTablesPerGlance = 100;

// A window ends now, so only its overlap covers late commits.
GenericDelta WithPipelineDefaults(GenericDelta delta) {
  const int64_t overlap = delta.type == GenericDelta::Type::kTimestamp ? 300'000
                          : delta.type == GenericDelta::Type::kDay     ? 1
                                                                       : 1000;
  delta.lower = delta.lower.value_or(overlap);
  delta.upper = delta.upper.value_or(0);
  return delta;
}

std::string HashOfMethod(const Pipeline& pipeline, const SourceTable& source) {
  std::string method = std::to_string(static_cast<int>(source.method));
  if (source.method == Method::kGenericDelta) {
    const GenericDelta& delta = *pipeline.SettingsOf(source.name).generic_delta;
    method += fmt::format(" {} {} {}", static_cast<int>(delta.type),
                          delta.time_zone.name(), delta.field);
  }
  return extract::ShortHash(method);
}

TablePointer PointerOf(const Tables& known, const TableName& name) {
  const auto table = known.find(name);
  return TablePointer::Parse(
      table == known.end() ? "" : table->second.memo.pointer());
}

class Selector {
 public:
  Selector(const Pipeline& pipeline, sql::Connection& database,
           const Inventory& inventory, const Tables& known,
           const RunMoment& moment)
      : pipeline_(pipeline),
        database_(database),
        inventory_(inventory),
        known_(known),
        moment_(moment) {}

  absl::StatusOr<std::vector<Selection>> SelectAll() {
    DQ_ASSIGN(const std::set<TableName> quiet, FindQuietTables());
    std::vector<Selection> selections;
    for (const SourceTable& source : inventory_.report.tables) {
      Selection selection = Start(source);
      if (!selection.is_whole && quiet.contains(source.name)) {
        continue;
      }
      if (source.method == Method::kChangePointers) {
        DQ_TRY(SelectByNotes(selection));
      } else if (source.method == Method::kGenericDelta) {
        DQ_TRY(SelectByWindow(selection));
      }
      if (selection.is_whole) {
        selection.rows = source.expression + " r";
        selection.pointer.snapshot_time = absl::Now();
      }
      selections.push_back(std::move(selection));
    }
    return selections;
  }

 private:
  // Looks at the notes of many tables with one statement.
  absl::StatusOr<std::set<TableName>> FindQuietTables() {
    std::vector<TableName> names;
    std::vector<std::string> tests;
    for (const auto& [name, notes] : inventory_.notes) {
      if (notes->is_installed() && !moment_.was_altered) {
        names.push_back(name);
        tests.push_back(notes->IsQuiet(PointerOf(known_, name).place));
      }
    }
    std::set<TableName> quiet;
    for (size_t at = 0; at < tests.size(); at += kTablesPerGlance) {
      const auto some = std::span(tests).subspan(
          at, std::min(kTablesPerGlance, tests.size() - at));
      DQ_ASSIGN(const auto found,
                database_.Fetch("SELECT " +
                                extract::ListOf({some.begin(), some.end()},
                                                "CASE WHEN ", " THEN 1 END")));
      for (size_t i = 0; i < some.size(); ++i) {
        if (found.at(0).at(i)) {
          quiet.insert(names[at + i]);
        }
      }
    }
    return quiet;
  }

  Selection Start(const SourceTable& source) const {
    const std::string method = HashOfMethod(pipeline_, source);
    Selection selection{.source = &source,
                        .pointer = PointerOf(known_, source.name)};
    if (!WhyTableNeedsCopy(pipeline_, known_, source).empty()) {
      selection.is_whole = true;
    } else if (selection.pointer.method != method) {
      ReadWhole(selection, "its method has changed");
    } else {
      selection.is_whole = source.method == Method::kSnapshot ||
                           absl::Now() - selection.pointer.snapshot_time >=
                               SnapshotInterval(pipeline_, source);
      return selection;
    }
    selection.pointer = {.method = method};
    return selection;
  }

  static void ReadWhole(Selection& selection, std::string reason) {
    if (!std::exchange(selection.is_whole, true)) {
      selection.reason = std::move(reason);
    }
  }

  absl::Status SelectByNotes(Selection& selection) {
    const SourceTable& source = *selection.source;
    const TableNotes& notes = *inventory_.notes.at(source.name);
    if (!notes.is_installed()) {
      selection.is_whole = true;
      selection.pointer.place.clear();
      return absl::OkStatus();
    }
    absl::StatusOr<UnreadNotes> unread =
        notes.Read(database_, selection.pointer.place, moment_.was_altered);
    if (!unread.ok()) {
      const auto table = known_.find(source.name);
      return table == known_.end() ? unread.status()
                                   : AsMisfit(table->second, unread.status());
    }
    selection.needs_triggers = unread->pointer.empty();
    selection.pointer.place = std::move(unread->pointer);
    selection.clear_notes = std::move(unread->clear);
    if (!unread->gap.empty()) {
      ReadWhole(selection, std::move(unread->gap));
    }
    if (selection.is_whole || unread->notes.empty()) {
      return absl::OkStatus();
    }
    DQ_ASSIGN(extract::NotedRows noted,
              extract::SourceDialect::Of(database_).triggers()->SelectNotedRows(
                  database_, notes.watch(), unread->notes,
                  {.expression = source.expression}, notes.watch().keys));
    DQ_ASSIGN(const bool has_repeats, HasRepeatedKey(source, noted.present));
    if (has_repeats) {
      // Only in a snapshot does the server refuse a key that repeats.
      ReadWhole(selection, "its key may repeat");
      return absl::OkStatus();
    }
    selection.deleted = std::move(noted.deleted);
    selection.rows = std::move(noted.present);
    return absl::OkStatus();
  }

  // The database enforces its own key, but not one that the file names.
  absl::StatusOr<bool> HasRepeatedKey(const SourceTable& source,
                                      const std::string& rows) {
    if (pipeline_.SettingsOf(source.name).key.empty()) {
      return false;
    }
    DQ_ASSIGN(const auto repeated,
              database_.Fetch(fmt::format(
                  "SELECT 1 FROM {} GROUP BY {} HAVING count(*) > 1 LIMIT 1",
                  rows, extract::ListOf(QuotedKey(database_, source), "r."))));
    return !repeated.empty();
  }

  absl::Status OpenWindow(Selection& selection) const {
    const GenericDelta delta = WithPipelineDefaults(
        *pipeline_.SettingsOf(selection.source->name).generic_delta);
    DQ_ASSIGN(selection.window,
              extract::Window::Open(
                  delta, {.process = "A", .keep_state = true},
                  selection.is_whole ? std::nullopt
                                     : std::optional(selection.pointer.place),
                  {moment_.source_time, moment_.source_time}));
    return absl::OkStatus();
  }

  absl::Status SelectByWindow(Selection& selection) {
    const SourceTable& source = *selection.source;
    DQ_TRY(OpenWindow(selection));
    const GenericDelta delta = selection.window->delta();
    const auto& dialect = extract::SourceDialect::Of(database_);
    const SourceColumn& found =
        *std::ranges::find(source.columns, delta.field, &SourceColumn::name);
    const extract::DeltaColumn column{&dialect,
                                      "r." + database_.Quote(found.name),
                                      dialect.ColumnOf(found.name, found.type)};
    DQ_ASSIGN(const auto largest,
              extract::FetchColumn(
                  database_, fmt::format("SELECT MAX({}) FROM {} r",
                                         extract::SortOrder(delta, column),
                                         source.expression)));
    const std::string before =
        std::exchange(selection.pointer.largest, largest.at(0));
    if (selection.window->IsBefore(largest[0], before)) {
      ReadWhole(selection,
                "its newest row is gone, so the source may have been restored");
      return OpenWindow(selection);
    }
    if (selection.is_whole) {
      return absl::OkStatus();
    }
    selection.rows = fmt::format("{} r WHERE {}", source.expression,
                                 NearWindow(*selection.window, column));
    if (!extract::HasEncodedTimes(delta, column)) {
      return absl::OkStatus();
    }
    const absl::Status least = extract::CheckLeastValue(
        database_, {source.name.ToString(), source.expression},
        *selection.window, column);
    return ReasonOf(least) == Reason::kInvalidRecord
               ? Error(Reason::kExtractorFailed, MessageOf(least))
               : least;
  }

  const Pipeline& pipeline_;
  sql::Connection& database_;
  const Inventory& inventory_;
  const Tables& known_;
  const RunMoment& moment_;
};

}  // namespace

TablePointer TablePointer::Parse(const std::string& text) {
  std::vector<std::string> parts =
      absl::StrSplit(text, absl::MaxSplits(';', 3));
  parts.resize(4);
  return {parts[0],
          absl::FromUnixMillis(text::ToInteger<int64_t>(parts[1]).value_or(0)),
          parts[2], parts[3]};
}

std::string TablePointer::ToString() const {
  return fmt::format("{};{};{};{}", method, absl::ToUnixMillis(snapshot_time),
                     place, largest);
}

absl::StatusOr<std::vector<Selection>> SelectRows(const Pipeline& pipeline,
                                                  sql::Connection& database,
                                                  const Inventory& inventory,
                                                  const Tables& known,
                                                  const RunMoment& moment) {
  return Selector(pipeline, database, inventory, known, moment).SelectAll();
}

absl::Time NextSnapshotTime(const Pipeline& pipeline,
                            const SourceReport& report, const Tables& known) {
  absl::Time next = absl::InfiniteFuture();
  for (const SourceTable& source : report.tables) {
    if (source.method != Method::kSnapshot) {
      next = std::min(next, PointerOf(known, source.name).snapshot_time +
                                SnapshotInterval(pipeline, source));
    }
  }
  return next;
}

}  // namespace deltaq::pipeline::polled
