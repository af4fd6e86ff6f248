#pragma once

// The record that every system carries: a sales item of 12 fields.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "deltaq/batch.h"

namespace deltaq::bench {

struct SalesItem {
  int64_t document;
  int64_t item;
  std::string_view material;
  std::string_view description;
  std::string_view plant;
  std::string_view organisation;
  int64_t customer;
  absl::CivilDay created;
  // In thousandths.
  int64_t quantity;
  std::string_view unit;
  // In cents.
  int64_t net_value;
  std::string_view currency;
};

// Item `number` is always the same, and its key rises with it. Each `version`
// has another net value.
SalesItem MakeItem(uint64_t number, int64_t version);

std::vector<Field> ItemFields();
void AddItem(const SalesItem& item, RecordBatch& batch);

// Appends the item as a line of CSV.
void AppendLine(const SalesItem& item, std::string& out);

// Touches every value of the items that it is given, in any of their forms. A
// drain is right if its tally equals that of the push.
struct Tally {
  void Count(const SalesItem& item);
  void Count(const RecordBatch& batch);
  // Lines of CSV, or of PostgreSQL's COPY.
  void CountLines(std::string_view lines, char separator = ',');

  uint64_t records = 0;
  uint64_t digest = 0;
};

}  // namespace deltaq::bench
