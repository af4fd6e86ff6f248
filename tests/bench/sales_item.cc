#include "tests/bench/sales_item.h"

#include <array>
#include <boost/endian/conversion.hpp>
#include <charconv>
#include <chrono>

#include "absl/time/civil_time.h"
#include "fmt/format.h"
#include "model/types/digits.h"

namespace deltaq::bench {
namespace {

constexpr uint64_t kItemsPerOrder = 5;
constexpr uint64_t kOrdersPerDay = 4000;
constexpr uint64_t kMaterials = 20'000;
constexpr uint64_t kCustomers = 50'000;
constexpr uint64_t kPlants = 20;
constexpr uint64_t kDays = 3650;
constexpr absl::CivilDay kUnixEpochDay(1970, 1, 1);
constexpr int32_t kFirstDay = absl::CivilDay(2020, 1, 1) - kUnixEpochDay;

// The indexes of the fields that are no strings.
constexpr size_t kCreatedField = 7;
constexpr size_t kQuantityField = 8;
constexpr size_t kNetValueField = 10;
constexpr size_t kItemFields = 12;

using Words = std::array<std::string_view, 8>;
constexpr Words kParts = {"Hex bolt", "Ball bearing", "Gasket", "Drive shaft",
                          "Bracket",  "Valve",        "Hose",   "Coupling"};
constexpr Words kFinishes = {"stainless", "zinc plated", "brass", "nylon",
                             "hardened",  "aluminium",   "black", "cast iron"};
constexpr Words kOrganisations = {"DE01", "DE02", "FR01", "GB01",
                                  "US01", "US02", "JP01", "CH01"};
constexpr Words kCurrencies = {"EUR", "EUR", "EUR", "GBP",
                               "USD", "USD", "JPY", "CHF"};
constexpr Words kUnits = {"ST", "ST", "ST", "ST", "KG", "M", "PAK", "KAR"};

uint64_t Scramble(uint64_t number) {
  number = (number + 1) * 0x9E3779B97F4A7C15;
  number = (number ^ number >> 32) * 0xD6E8FEB86659FD93;
  return number ^ number >> 32;
}

struct MasterData {
  struct Material {
    std::string number;
    std::string description;
  };

  MasterData() {
    for (uint64_t i = 0; i < kMaterials; ++i) {
      const uint64_t dice = Scramble(i);
      materials.push_back(
          {fmt::format("{:018}", 10'000'000 + 7 * i),
           fmt::format("{} {} M{}x{}-{}", kParts[dice % 8],
                       kFinishes[dice / 8 % 8], 3 + dice / 64 % 30,
                       5 * (1 + dice / 2048 % 60),
                       static_cast<char>('A' + dice / 131072 % 6))});
    }
    for (uint64_t i = 0; i < kPlants; ++i) {
      plants.push_back(std::to_string(1000 + 100 * i));
    }
    for (uint64_t i = 0; i < kDays; ++i) {
      dates.push_back(absl::FormatCivilTime(kUnixEpochDay + kFirstDay + i));
    }
  }

  std::vector<Material> materials;
  std::vector<std::string> plants;
  std::vector<std::string> dates;
};

const MasterData& Master() {
  static const MasterData kMaster;
  return kMaster;
}

// Writes the cells of a CSV line, each with a comma after it.
struct LineWriter {
  void Text(std::string_view text) {
    end = std::ranges::copy(text, end).out;
    *end++ = ',';
  }
  void Digits(int64_t number, size_t width) {
    WriteDigits(number, width, end);
    end += width;
    *end++ = ',';
  }
  void Date(int32_t day) { Text(Master().dates[day - kFirstDay]); }
  void Decimal(int64_t units, int64_t one, size_t places) {
    end = std::to_chars(end, end + 20, units / one).ptr;
    *end++ = '.';
    Digits(units % one, places);
  }

  char* end;
};

// Writes the fields of a binary row, each with its length before it.
struct BinaryWriter {
  template <typename Number>
  void Put(Number number) {
    boost::endian::native_to_big_inplace(number);
    end =
        std::copy_n(reinterpret_cast<const char*>(&number), sizeof number, end);
  }
  void Text(std::string_view text) {
    Put<int32_t>(static_cast<int32_t>(text.size()));
    end = std::ranges::copy(text, end).out;
  }
  void Digits(int64_t number, size_t width) {
    Put<int32_t>(static_cast<int32_t>(width));
    WriteDigits(number, width, end);
    end += width;
  }
  void Date(int32_t day) {
    Put<int32_t>(4);
    Put<int32_t>(day - (absl::CivilDay(2000, 1, 1) - kUnixEpochDay));
  }
  // A numeric has digits to the base of 10,000. This writes two before the
  // point and one after it, behind their count, weight, sign and scale.
  void Decimal(int64_t units, int64_t one, int64_t places) {
    Put<int32_t>(14);
    for (const int64_t word :
         {3L, 1L, 0L, places, units / one / 10'000, units / one % 10'000,
          units % one * (10'000 / one)}) {
      Put<int16_t>(static_cast<int16_t>(word));
    }
  }

  char* end;
};

void WriteFields(const SalesItems& items, size_t i, auto& out) {
  out.Digits(items.documents[i], 10);
  out.Digits(items.items[i], 6);
  out.Text(items.materials[i]);
  out.Text(items.descriptions[i]);
  out.Text(items.plants[i]);
  out.Text(items.organisations[i]);
  out.Digits(items.customers[i], 10);
  out.Date(items.days[i]);
  out.Decimal(items.quantities[i], 1000, 3);
  out.Text(items.units[i]);
  out.Decimal(items.net_values[i], 100, 2);
  out.Text(items.currencies[i]);
}

uint64_t DigestOf(std::string_view text) { return text.size() + text.back(); }

int64_t ReadUnits(std::string_view decimal) {
  int64_t units = 0;
  for (const char c : decimal) {
    units = c == '.' ? units : units * 10 + (c - '0');
  }
  return units;
}

int64_t DaysOf(int64_t year, int64_t month, int64_t day) {
  return std::chrono::sys_days(std::chrono::year(static_cast<int>(year)) /
                               static_cast<int>(month) / static_cast<int>(day))
      .time_since_epoch()
      .count();
}

}  // namespace

void SalesItems::Add(uint64_t number, int64_t version) {
  const MasterData& master = Master();
  const uint64_t order = number / kItemsPerOrder;
  const uint64_t customer = Scramble(~order) % kCustomers;
  const uint64_t dice = Scramble(number);
  // Some materials sell far more often than others.
  const uint64_t material =
      (dice % kMaterials) * (dice / kMaterials % kMaterials) / kMaterials;
  const uint64_t pieces = 1 + (dice >> 40) % 200;
  const uint64_t price = 50 + Scramble(material) % 20'000;
  documents.push_back(static_cast<int64_t>(1'000'000 + order));
  items.push_back(static_cast<int64_t>(10 * (1 + number % kItemsPerOrder)));
  materials.emplace_back(master.materials[material].number);
  descriptions.emplace_back(master.materials[material].description);
  plants.emplace_back(master.plants[(dice >> 52) % kPlants]);
  organisations.push_back(kOrganisations[customer % 8]);
  customers.push_back(static_cast<int64_t>(100'000 + customer));
  days.push_back(kFirstDay +
                 static_cast<int32_t>(order / kOrdersPerDay % kDays));
  quantities.push_back(static_cast<int64_t>(1000 * pieces));
  units.push_back(kUnits[material % 8]);
  net_values.push_back(static_cast<int64_t>(pieces * price) + version);
  currencies.push_back(kCurrencies[customer % 8]);
}

std::vector<Field> ItemFields() {
  using enum FieldType::Kind;
  return {{.name = "VBELN", .type = {kNumc, 10}, .key = true},
          {.name = "POSNR", .type = {kNumc, 6}, .key = true},
          {.name = "MATNR", .type = {kText, 18}},
          {.name = "ARKTX", .type = {kText, 40}},
          {.name = "WERKS", .type = {kText, 4}},
          {.name = "VKORG", .type = {kText, 4}},
          {.name = "KUNNR", .type = {kNumc, 10}},
          {.name = "ERDAT", .type = {kDate}},
          {.name = "KWMENG", .type = {kDecimal, 13, 3}, .key_figure = true},
          {.name = "VRKME", .type = {kText, 3}},
          {.name = "NETWR", .type = {kDecimal, 15, 2}, .key_figure = true},
          {.name = "WAERK", .type = {kText, 5}}};
}

absl::Status AddItems(ItemRange items, RecordBatch& batch) {
  const SalesItems& all = items.all;
  const auto part = [&items](const auto& column) {
    return std::span(column).subspan(items.begin, items.size());
  };
  return batch.AddColumns(RecordMode::kAfter,
                          {{part(all.documents)},
                           {part(all.items)},
                           {part(all.materials)},
                           {part(all.descriptions)},
                           {part(all.plants)},
                           {part(all.organisations)},
                           {part(all.customers)},
                           {Days{part(all.days)}},
                           {Decimals{part(all.quantities), 3}},
                           {part(all.units)},
                           {Decimals{part(all.net_values), 2}},
                           {part(all.currencies)}});
}

void AppendLine(const SalesItems& items, size_t index, std::string& out) {
  std::array<char, 256> line;
  LineWriter writer{line.data()};
  WriteFields(items, index, writer);
  writer.end[-1] = '\n';
  out.append(line.data(), writer.end - line.data());
}

void AppendBinaryRow(const SalesItems& items, size_t index, std::string& out) {
  std::array<char, 256> row;
  BinaryWriter writer{row.data()};
  writer.Put<int16_t>(kItemFields);
  WriteFields(items, index, writer);
  out.append(row.data(), writer.end - row.data());
}

void Tally::Count(ItemRange items) {
  const SalesItems& all = items.all;
  records += items.size();
  for (size_t i = items.begin; i < items.end; ++i) {
    // What DigestOf makes of the three numc fields.
    digest += 10 + 6 + 10 + 3 * '0' + all.documents[i] % 10 +
              all.items[i] % 10 + all.customers[i] % 10;
    digest += DigestOf(all.materials[i]) + DigestOf(all.descriptions[i]) +
              DigestOf(all.plants[i]) + DigestOf(all.organisations[i]) +
              DigestOf(all.units[i]) + DigestOf(all.currencies[i]);
    digest += all.days[i] + all.quantities[i] + all.net_values[i];
  }
}

void Tally::Count(const RecordBatch& batch) {
  records += batch.size();
  for (size_t field = 0; field < kItemFields; ++field) {
    const Column& column = batch.column(field);
    const bool is_number = field == kCreatedField || field == kQuantityField ||
                           field == kNetValueField;
    for (size_t record = 0; record < batch.size(); ++record) {
      digest += is_number ? static_cast<uint64_t>(column.number(record))
                          : DigestOf(column.text(record));
    }
  }
}

void Tally::CountLines(std::string_view lines, char separator) {
  for (; !lines.empty(); ++records) {
    for (size_t field = 0; field < kItemFields; ++field) {
      const std::string_view cell = lines.substr(
          0, lines.find(field + 1 < kItemFields ? separator : '\n'));
      lines = lines.substr(cell.size() + 1);
      if (field == kCreatedField) {
        digest +=
            DaysOf(ReadUnits(cell.substr(0, 4)), ReadUnits(cell.substr(5, 2)),
                   ReadUnits(cell.substr(8)));
      } else if (field == kQuantityField || field == kNetValueField) {
        digest += ReadUnits(cell);
      } else {
        digest += DigestOf(cell);
      }
    }
  }
}

}  // namespace deltaq::bench
