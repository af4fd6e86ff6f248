// Pushes a new order, and then a change of its value.
//
//   deltaq source apply examples/orders.toml
//   example_producer [HOST:PORT]

#include "deltaq/producer.h"

#include <iostream>

using deltaq::Decimal;
using deltaq::RecordMode;

absl::Status Produce(const char* server) {
  const auto client = deltaq::Client::Create({.servers = {server}});
  if (!client.ok()) {
    return client.status();
  }
  const deltaq::Producer producer(*client);
  const auto orders = producer.Describe("orders");
  if (!orders.ok()) {
    return orders.status();
  }

  const absl::CivilDay day(2026, 3, 1);
  deltaq::RecordBatch created(orders->schema);
  created.Add(RecordMode::kNew, {4711, "1000", day, Decimal{5000, 2}});
  // A before image carries its key figures negated.
  deltaq::RecordBatch changed(orders->schema);
  changed.Add(RecordMode::kBefore, {4711, "1000", day, Decimal{-5000, 2}});
  changed.Add(RecordMode::kAfter, {4711, "1000", day, Decimal{7000, 2}});

  // With names, running this program again stores nothing twice.
  for (const auto& [name, records] : {std::pair{"4711-created", &created},
                                      std::pair{"4711-changed", &changed}}) {
    const auto receipt = producer.Push("orders", *records, name);
    if (!receipt.ok()) {
      return receipt.status();
    }
    std::cout << name << " is LUW " << Number(receipt->position) << "\n";
  }
  return absl::OkStatus();
}

int main(int argc, char** argv) {
  const absl::Status status = Produce(argc > 1 ? argv[1] : "127.0.0.1:7407");
  if (!status.ok()) {
    std::cerr << status.message() << "\n";
    return 1;
  }
}
