#include "client/pipeline/postgres/change_mapper.h"

#include <algorithm>

#include "base/try.h"

namespace deltaq::pipeline {
namespace {

std::optional<std::string_view> TextOf(const LogCell& cell) {
  return cell.kind == LogCell::Kind::kText ? std::optional(cell.text)
                                           : std::nullopt;
}

}  // namespace

ChangeMapper::ChangeMapper(Tables& tables, int money_places)
    : money_places_(money_places) {
  for (auto& [name, table] : tables) {
    // A table that is gone still gets its last changes, unless its relation
    // now belongs to another table, as after a rename.
    const bool takes_changes =
        table.is_followed() || (table.memo.status() == TableMemo::STATUS_GONE &&
                                table.memo.copy_reason().empty());
    for (const uint32_t oid : table.memo.relations()) {
      if (takes_changes && (table.is_followed() || !relations_.contains(oid))) {
        relations_[oid].table = &table;
      }
    }
  }
}

void ChangeMapper::Describe(const LogMessage& message) {
  const auto found = relations_.find(message.relation);
  if (found == relations_.end()) {
    return;
  }
  Relation& relation = found->second;
  const Table& table = *relation.table;
  relation.cells = message.columns.size();
  relation.places.clear();
  for (const ColumnMemo& column : table.memo.columns()) {
    const auto place =
        std::ranges::find(message.columns, column.name(), &LogColumn::name);
    const bool identifies_row =
        !table.has_key() || (*table.schema)[relation.places.size()].key;
    if (place == message.columns.end() ||
        (identifies_row && !place->in_identity)) {
      relation.places.clear();
      return;
    }
    relation.places.push_back(place - message.columns.begin());
  }
  if (!relation.parser) {
    relation.parser = std::make_unique<RowParser>(table, money_places_);
  }
}

ChangeMapper::Relation* ChangeMapper::FindRelation(uint32_t oid, Lsn commit) {
  const auto found = relations_.find(oid);
  if (found == relations_.end()) {
    return nullptr;
  }
  Table* table = found->second.table;
  return commit < table->memo.copied_at() || stale_.contains(table)
             ? nullptr
             : &found->second;
}

void ChangeMapper::MarkStale(Table& table, std::string_view reason) {
  // A table that is gone cannot be read again.
  if (table.is_followed()) {
    stale_.emplace(&table, reason);
  }
}

absl::Status ChangeMapper::Apply(const LogMessage& message, Lsn commit,
                                 PendingLuw& luw) {
  using Kind = LogMessage::Kind;
  if (message.kind == Kind::kTruncate) {
    return Truncate(message, commit, luw);
  }
  Relation* relation = FindRelation(message.relation, commit);
  if (relation == nullptr) {
    return absl::OkStatus();
  }
  const bool has_key = relation->table->has_key();
  const bool needs_old_row = message.kind == Kind::kDelete ||
                             (message.kind == Kind::kUpdate && !has_key);
  const bool is_complete = !relation->places.empty() &&
                           (message.old_row.size() == relation->cells ||
                            (message.old_row.empty() && !needs_old_row)) &&
                           (message.new_row.size() == relation->cells ||
                            message.kind == Kind::kDelete);
  if (!is_complete) {
    MarkStale(*relation->table,
              "the log has changes from a time when it had other columns or "
              "another key");
    return absl::OkStatus();
  }
  const bool deletes = needs_old_row || ChangesKey(*relation, message);
  if (deletes) {
    DQ_TRY(DeleteOldRow(*relation, message, luw));
  }
  return message.kind == Kind::kDelete
             ? absl::OkStatus()
             : PutNewRow(*relation, message, /*has_moved=*/deletes, luw);
}

bool ChangeMapper::ChangesKey(const Relation& relation,
                              const LogMessage& message) {
  return !message.old_row.empty() &&
         std::ranges::any_of(relation.table->schema->keys(), [&](size_t key) {
           const size_t place = relation.places[key];
           return message.new_row[place].kind != LogCell::Kind::kUnchanged &&
                  TextOf(message.new_row[place]) !=
                      TextOf(message.old_row[place]);
         });
}

absl::Status ChangeMapper::DeleteOldRow(Relation& relation,
                                        const LogMessage& message,
                                        PendingLuw& luw) {
  const Table& table = *relation.table;
  texts_.assign(relation.places.size(), std::nullopt);
  for (size_t i = 0; i < texts_.size(); ++i) {
    if (!table.has_key() || (*table.schema)[i].key) {
      texts_[i] = TextOf(message.old_row[relation.places[i]]);
    }
  }
  DQ_ASSIGN(const std::span<const Value> row, relation.parser->Parse(texts_));
  return luw.Delete(table, row);
}

absl::Status ChangeMapper::PutNewRow(Relation& relation,
                                     const LogMessage& message, bool has_moved,
                                     PendingLuw& luw) {
  Table& table = *relation.table;
  texts_.resize(relation.places.size());
  unchanged_.clear();
  for (size_t i = 0; i < texts_.size(); ++i) {
    const size_t place = relation.places[i];
    texts_[i] = TextOf(message.new_row[place]);
    if (message.new_row[place].kind != LogCell::Kind::kUnchanged) {
      continue;
    }
    if (!message.old_row.empty()) {
      texts_[i] = TextOf(message.old_row[place]);
    }
    if (texts_[i]) {
      continue;
    }
    // The server can complete a value only if it can find the row.
    if (!table.has_key() || (*table.schema)[i].key) {
      MarkStale(table, "the log lacks a large value that identifies a row");
      return absl::OkStatus();
    }
    unchanged_.push_back(i);
  }
  DQ_ASSIGN(const std::span<const Value> row, relation.parser->Parse(texts_));
  return luw.Put(table, row, {.fields = unchanged_, .moved = has_moved});
}

absl::Status ChangeMapper::Truncate(const LogMessage& message, Lsn commit,
                                    PendingLuw& luw) {
  std::map<Table*, int> truncated_relations;
  for (const uint32_t oid : message.truncated) {
    if (const Relation* relation = FindRelation(oid, commit)) {
      ++truncated_relations[relation->table];
    }
  }
  for (const auto& [table, count] : truncated_relations) {
    if (count == table->memo.relations_size()) {
      DQ_TRY(luw.Truncate(*table));
    } else {
      MarkStale(*table, "one of its partitions was truncated");
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::pipeline
