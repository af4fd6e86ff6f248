#pragma once

// The data of the simulation: rows, selections, delta processes and LUWs. These
// restate docs/delta-rules.md, and use none of the product's rule code.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "deltaq/v1/definitions.pb.h"

namespace deltaq::simulation {

// Every DataSource has the fields K, C and Q, and may gain E. Empty text is
// null.
struct Row {
  bool operator==(const Row&) const = default;

  // The value of the named field as text.
  std::string Text(const std::string& field) const;
  Row Negated() const { return {key, characteristic, -figure, extra}; }

  int64_t key = 0;             // K
  std::string characteristic;  // C
  int64_t figure = 0;          // Q
  std::string extra;           // E
};

// Rows by key.
using Table = std::map<int64_t, Row>;

std::optional<Row> FindRow(const Table& table, int64_t key);
// Stores `row` under `key`, or removes the key if there is no row.
void PutRow(Table& table, int64_t key, const std::optional<Row>& row);

// A row with its record mode. The blank mode is ' '.
struct Record {
  char mode = ' ';
  Row row;
};

// What happened to one key. At least one side is present. An additive process
// pushes only `after`, whose key figure is the difference.
struct Change {
  int64_t key() const { return after ? after->key : before->key; }

  std::optional<Row> before;
  std::optional<Row> after;
  // An insert that travels in mode N, not in the blank mode.
  bool marked_new = false;
};

// A selection in two independent forms: the ranges that the engine gets, and
// the predicate that the model uses.
struct Filter {
  bool passes_all() const { return ranges.empty(); }
  bool Uses(const std::string& field) const;

  std::vector<v1::Range> ranges;
  std::function<bool(const Row&)> passes;
};

// The first filter passes every row.
const std::vector<Filter>& Filters();
// Each partition is a list of filters of which every row passes exactly one.
const std::vector<std::vector<Filter>>& Partitions();

struct ProcessRules {
  bool Accepts(char mode) const {
    return modes.find(mode) != std::string::npos;
  }
  bool additive() const { return form == v1::IMAGE_FORM_ADDITIVE; }

  std::string name;
  std::string modes;
  // The form of the process's own images.
  v1::ImageForm form;
  bool always_keeps_state = false;
};

const std::vector<ProcessRules>& AllProcesses();
const ProcessRules& ProcessOf(const v1::DataSource& definition);

// Returns null if the definition has no such field.
const v1::Field* FindField(const v1::DataSource& definition,
                           const std::string& name);

// What a LUW means, apart from how it is encoded and sent.
struct Luw {
  enum class Kind : uint8_t { kChanges, kSnapshot, kSetup, kReversal };

  Kind kind = Kind::kChanges;
  // Of kChanges, by DataSource.
  std::map<std::string, std::vector<Change>> changes;
  // The DataSource of any other kind.
  std::string source;
  // Of a snapshot or a setup, in the order of sending. Keys may repeat.
  std::vector<Row> rows;
  // A snapshot's selection.
  const Filter* filter = nullptr;
  // A snapshot's base. Absent: the head when the upload begins.
  std::optional<uint64_t> base;
  bool allow_mass_delete = true;
  // The position of the LUW that a reversal takes back.
  uint64_t reversed = 0;
  // The LUW travels with one more record, which breaks a rule.
  bool has_invalid_record = false;
};

}  // namespace deltaq::simulation
