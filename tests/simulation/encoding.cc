#include "tests/simulation/encoding.h"

#include <deque>
#include <memory>
#include <set>
#include <span>

#include "model/codec/package.h"
#include "model/wire/wire.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {
namespace {

SchemaPtr SchemaOfFields(
    const google::protobuf::RepeatedPtrField<v1::Field>& fields) {
  return std::make_shared<const Schema>(FromWire(fields).value());
}

bool IsOmitted(const Record& record, const v1::Field& field) {
  return record.omitted.roles.find(RoleOf(field)) != std::string::npos;
}

void EncodeRows(const v1::DataSource& definition,
                std::span<const Record> records, v1::Rows& out) {
  for (const v1::Field& field : definition.fields()) {
    out.add_fields(field.name());
  }
  for (const Record& record : records) {
    v1::Row& row = *out.add_rows();
    row.set_mode(std::string(record.mode == ' ' ? 0 : 1, record.mode));
    row.set_moved(record.omitted.moved);
    for (const v1::Field& field : definition.fields()) {
      if (IsOmitted(record, field)) {
        row.add_unchanged(row.values_size());
        row.add_values("is ignored");
        continue;
      }
      if (record.row.Text(field).empty()) {
        row.add_nulls(row.values_size());
      }
      row.add_values(record.row.Text(field));
    }
  }
}

void EncodeColumns(const v1::DataSource& definition,
                   std::span<const Record> records, v1::Columns& out) {
  RecordBatch batch(SchemaOfFields(definition.fields()));
  for (const Record& record : records) {
    std::vector<Value> values;
    std::vector<size_t> unchanged;
    std::deque<std::string> texts;
    for (const v1::Field& field : definition.fields()) {
      if (IsOmitted(record, field)) {
        unchanged.push_back(values.size());
      }
      std::string& text = texts.emplace_back(record.row.Text(field));
      if (text.empty()) {
        values.emplace_back();
      } else if (field.type().starts_with("text")) {
        values.emplace_back(std::string_view(text));
      } else {
        // A decimal travels as its digits.
        std::erase(text, '.');
        values.emplace_back(Int128{std::stoll(text)});
      }
    }
    if (unchanged.empty()) {
      batch.Add(static_cast<RecordMode>(record.mode), values);
    } else {
      batch.AddAfterImage(values, {unchanged, record.omitted.moved});
    }
  }
  out.set_schema_id(batch.schema().id());
  out.set_package(EncodePackage(batch));
}

}  // namespace

std::vector<Record> PushedRecords(Dice& dice, const v1::DataSource& definition,
                                  const std::vector<Change>& changes) {
  const ProcessRules& process = ProcessOf(definition);
  const bool inversion = FindField(definition, 'Q')->inversion();
  std::vector<Record> records;
  std::set<int64_t> earlier_keys;
  for (const Change& change : changes) {
    const bool first_of_key = earlier_keys.insert(change.key()).second;
    // A document that counts negatively travels as U, V and W. With inversion,
    // the server negates X, R and U, and the producer does not.
    const bool negative = inversion && dice.Chance(40);
    if (change.before) {
      const char mode = change.after           ? (negative ? 'W' : 'X')
                        : process.Accepts('R') ? (negative ? 'V' : 'R')
                                               : 'D';
      // A before image need not stand next to its after image.
      const bool apart = change.after && first_of_key && dice.Chance(50);
      records.insert(apart ? records.begin() : records.end(),
                     {mode, inversion && !negative ? *change.before
                                                   : change.before->Negated()});
    }
    if (!change.after) {
      continue;
    }
    if (!change.omitted.roles.empty()) {
      records.push_back({' ', *change.after, change.omitted});
    } else if (process.modes.size() == 1) {
      // The blank mode stands for a process's only image.
      records.push_back(
          {dice.Chance(50) ? ' ' : process.modes[0], *change.after});
    } else if (change.marked_new) {
      records.push_back({'N', *change.after});
    } else if (negative) {
      records.push_back({'U', change.after->Negated()});
    } else {
      records.push_back({' ', *change.after});
    }
  }
  return records;
}

void AddInvalidRecord(Dice& dice, std::vector<Record>& records) {
  // Either a before image that no after image follows, or a text that is too
  // long for C.
  const Record invalid = dice.Chance(50)
                             ? Record{'X', {99, "aa", 1, {}}}
                             : Record{' ', {99, std::string(9, 'a'), 1, {}}};
  records.insert(records.begin() + dice.Below(records.size() + 1), invalid);
}

std::vector<v1::Records> EncodeMessages(Dice& dice,
                                        const v1::DataSource& definition,
                                        const std::vector<Record>& records,
                                        int rows_percent) {
  std::vector<v1::Records> messages;
  for (std::span rest(records); !rest.empty();) {
    const size_t count = 1 + dice.Below(rest.size());
    v1::Records& message = messages.emplace_back();
    message.set_source(definition.name());
    if (dice.Chance(rows_percent)) {
      EncodeRows(definition, rest.first(count), *message.mutable_rows());
    } else {
      EncodeColumns(definition, rest.first(count), *message.mutable_columns());
    }
    rest = rest.subspan(count);
  }
  return messages;
}

std::vector<std::string> DecodeLines(const v1::Records& package,
                                     const v1::SourceView& view) {
  if (package.has_rows()) {
    EXPECT_TRUE(std::ranges::equal(package.rows().fields(), view.fields(), {},
                                   {}, &v1::Field::name))
        << package.ShortDebugString() << " is not of "
        << view.ShortDebugString();
    return server::ToLines(package.rows());
  }
  RecordBatch batch(SchemaOfFields(view.fields()));
  EXPECT_EQ(package.columns().schema_id(), batch.schema().id());
  const absl::Status status = DecodePackage(package.columns().package(), batch);
  EXPECT_EQ(status, absl::OkStatus());
  return status.ok() ? server::ToLines(ToRows(batch)) : server::Lines();
}

}  // namespace deltaq::simulation
