#pragma once

// The data of the simulation: rows, selections, delta processes and LUWs. These
// restate docs/delta-rules.md, and use none of the product's rule code.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "deltaq/v1/definitions.pb.h"

namespace deltaq::simulation {

// Every DataSource has fields in the roles K, C and Q. It may gain and lose E,
// and then F. Names and types change, so a field's description holds its role.
inline constexpr std::string_view kRoles = "KCQEF";

char RoleOf(const v1::Field& field);
// Returns null if no field has that role.
const v1::Field* FindField(const v1::DataSource& definition, char role);
// How many places a number has in this type. Text keeps those of the only type
// that the simulation converts to it.
int PlacesOf(const std::string& type);

struct Row {
  bool operator==(const Row&) const = default;

  // The value of a field other than C, or nullopt for null.
  std::optional<int64_t> Number(char role) const;
  // The field's value as its type spells it. Empty text is null.
  std::string Text(const v1::Field& field) const;
  Row Negated() const { return {key, characteristic, -figure, extras}; }

  int64_t key = 0;             // K
  std::string characteristic;  // C
  int64_t figure = 0;          // Q
  // E and F, by role. A missing one is null.
  std::map<char, int64_t> extras;
};

// Rows by key.
using Table = std::map<int64_t, Row>;

std::optional<Row> FindRow(const Table& table, int64_t key);
// Stores `row` under `key`, or removes the key if there is no row.
void PutRow(Table& table, int64_t key, const std::optional<Row>& row);

// The values of an after image that the server must take from its state.
struct Omitted {
  // The roles of their fields. If there are any, C or Q is among them.
  std::string roles;
  // They come from the row that the previous change has deleted.
  bool moved = false;
};

// Gives `row` the omitted values of `from`.
void FillIn(const Omitted& omitted, const Row& from, Row& row);

// A row with its record mode. The blank mode is ' '.
struct Record {
  char mode = ' ';
  Row row;
  Omitted omitted;
};

// What happened to one key. At least one side is present. An additive process
// pushes only `after`, whose key figure is the difference.
struct Change {
  int64_t key() const { return after ? after->key : before->key; }

  std::optional<Row> before;
  std::optional<Row> after;
  // An insert that travels in mode N, not in the blank mode.
  bool marked_new = false;
  Omitted omitted;
};

// A selection in two independent forms: the ranges that the engine gets, and
// the predicate that the model uses.
struct Filter {
  bool passes_all() const { return ranges.empty(); }
  bool Uses(char role) const;
  // The ranges with the names that the definition gives to their fields.
  google::protobuf::RepeatedPtrField<v1::Range> ToWire(
      const v1::DataSource& definition) const;

  // These name their fields by role.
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

// What a LUW means, apart from how it is encoded and sent.
struct Luw {
  enum class Kind : uint8_t { kChanges, kSnapshot, kSetup, kReversal };

  bool has_replacements() const {
    return !truncated.empty() || !snapshots.empty();
  }

  Kind kind = Kind::kChanges;
  // Of kChanges, by DataSource.
  std::map<std::string, std::vector<Change>> changes;
  // Of kChanges: those of `changes` whose rows are all deleted first.
  std::set<std::string> truncated;
  // Of kChanges: whole snapshots of DataSources that are not in `changes`.
  std::vector<Luw> snapshots;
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
