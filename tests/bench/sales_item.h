#pragma once

// The record that every system carries: a sales item of 12 fields.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "deltaq/batch.h"

namespace deltaq::bench {

// Items are made before the clock starts, and kept column by column.
struct SalesItems {
  // Item `number` is always the same, and its key rises with it. Each `version`
  // has another net value.
  void Add(uint64_t number, int64_t version);
  size_t size() const { return documents.size(); }

  std::vector<int64_t> documents;
  std::vector<int64_t> items;
  std::vector<std::string_view> materials;
  std::vector<std::string_view> descriptions;
  std::vector<std::string_view> plants;
  std::vector<std::string_view> organisations;
  std::vector<int64_t> customers;
  // Since 1970.
  std::vector<int32_t> days;
  // In thousandths.
  std::vector<int64_t> quantities;
  std::vector<std::string_view> units;
  // In cents.
  std::vector<int64_t> net_values;
  std::vector<std::string_view> currencies;
};

// The items of one push.
struct ItemRange {
  size_t size() const { return end - begin; }

  const SalesItems& all;
  size_t begin;
  size_t end;
};

std::vector<Field> ItemFields();
absl::Status AddItems(ItemRange items, RecordBatch& batch);
// Appends an item as a line of CSV.
void AppendLine(const SalesItems& items, size_t index, std::string& out);
// Appends an item as a row of PostgreSQL's binary COPY.
void AppendBinaryRow(const SalesItems& items, size_t index, std::string& out);

// Touches every value of the items that it is given, in any of their forms. A
// drain is right if its tally equals that of the push.
struct Tally {
  void Count(ItemRange items);
  void Count(const RecordBatch& batch);
  // Lines of CSV, or of PostgreSQL's COPY.
  void CountLines(std::string_view lines, char separator = ',');

  uint64_t records = 0;
  uint64_t digest = 0;
};

}  // namespace deltaq::bench
