#include "tests/bench/sales_item.h"

#include <array>
#include <chrono>

#include "fmt/compile.h"
#include "fmt/format.h"

namespace deltaq::bench {
namespace {

constexpr uint64_t kItemsPerOrder = 5;
constexpr uint64_t kOrdersPerDay = 4000;
constexpr uint64_t kMaterials = 20'000;
constexpr uint64_t kCustomers = 50'000;
constexpr uint64_t kPlants = 20;
constexpr uint64_t kDays = 3650;
constexpr absl::CivilDay kUnixEpochDay(1970, 1, 1);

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
      days.push_back(absl::CivilDay(2020, 1, 1) + i);
    }
  }

  std::vector<Material> materials;
  std::vector<std::string> plants;
  std::vector<absl::CivilDay> days;
};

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

SalesItem MakeItem(uint64_t number, int64_t version) {
  static const MasterData kMaster;
  const uint64_t order = number / kItemsPerOrder;
  const uint64_t customer = Scramble(~order) % kCustomers;
  const uint64_t dice = Scramble(number);
  // Some materials sell far more often than others.
  const uint64_t material =
      (dice % kMaterials) * (dice / kMaterials % kMaterials) / kMaterials;
  const uint64_t pieces = 1 + (dice >> 40) % 200;
  const uint64_t price = 50 + Scramble(material) % 20'000;
  return {.document = static_cast<int64_t>(1'000'000 + order),
          .item = static_cast<int64_t>(10 * (1 + number % kItemsPerOrder)),
          .material = kMaster.materials[material].number,
          .description = kMaster.materials[material].description,
          .plant = kMaster.plants[(dice >> 52) % kPlants],
          .organisation = kOrganisations[customer % 8],
          .customer = static_cast<int64_t>(100'000 + customer),
          .created = kMaster.days[order / kOrdersPerDay % kDays],
          .quantity = static_cast<int64_t>(1000 * pieces),
          .unit = kUnits[material % 8],
          .net_value = static_cast<int64_t>(pieces * price) + version,
          .currency = kCurrencies[customer % 8]};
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

void AddItem(const SalesItem& item, RecordBatch& batch) {
  batch.Add(RecordMode::kAfter,
            {item.document, item.item, item.material, item.description,
             item.plant, item.organisation, item.customer, item.created,
             Decimal{item.quantity, 3}, item.unit, Decimal{item.net_value, 2},
             item.currency});
}

void AppendLine(const SalesItem& item, std::string& out) {
  std::array<char, 256> line;
  const char* end = fmt::format_to(
      line.data(),
      FMT_COMPILE("{:010},{:06},{},{},{},{},{:010},{}-{:02}-{:02},{}.{:03},{},"
                  "{}.{:02},{}\n"),
      item.document, item.item, item.material, item.description, item.plant,
      item.organisation, item.customer, item.created.year(),
      item.created.month(), item.created.day(), item.quantity / 1000,
      item.quantity % 1000, item.unit, item.net_value / 100,
      item.net_value % 100, item.currency);
  out.append(line.data(), end - line.data());
}

void Tally::Count(const SalesItem& item) {
  ++records;
  // What DigestOf makes of the three numc fields.
  digest += 10 + 6 + 10 + 3 * '0' + item.document % 10 + item.item % 10 +
            item.customer % 10;
  digest += DigestOf(item.material) + DigestOf(item.description) +
            DigestOf(item.plant) + DigestOf(item.organisation) +
            DigestOf(item.unit) + DigestOf(item.currency);
  digest += (item.created - kUnixEpochDay) + item.quantity + item.net_value;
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
