// Prints a subscription's next request, and confirms it.
//
//   deltaq subscribe dwh orders
//   example_consumer [HOST:PORT]

#include "deltaq/consumer.h"

#include <iostream>

absl::Status PrintOrders(const deltaq::v1::SourceView& /*view*/,
                         const deltaq::RecordBatch& records) {
  const size_t order = records.schema().Find("VBELN").value();
  const size_t value = records.schema().Find("NETWR").value();
  for (size_t i = 0; i < records.size(); ++i) {
    const auto amount = records.Get<deltaq::Decimal>(i, value);
    std::cout << static_cast<char>(records.mode(i)) << " "
              << *records.Get<std::string_view>(i, order) << " "
              << (amount ? amount->ToString() : "null") << "\n";
  }
  return std::cout.flush() ? absl::OkStatus()
                           : absl::DataLossError("cannot write the output");
}

absl::Status Consume(const char* server) {
  const auto client = deltaq::Client::Create({.servers = {server}});
  if (!client.ok()) {
    return client.status();
  }
  deltaq::Consumer consumer(*client, "dwh");
  // An init the first time, then deltas, and a repeat after a failure.
  const auto opened = consumer.Open();
  if (!opened.ok() || !opened->has_value()) {
    return opened.status();
  }
  const deltaq::v1::Request& request = **opened;
  if (absl::Status read = consumer.Read(request, PrintOrders); !read.ok()) {
    consumer.Fail(request, deltaq::MessageOf(read)).IgnoreError();
    return read;
  }
  return consumer.Acknowledge(request).status();
}

int main(int argc, char** argv) {
  const absl::Status status = Consume(argc > 1 ? argv[1] : "127.0.0.1:7407");
  if (!status.ok()) {
    std::cerr << status.message() << "\n";
    return 1;
  }
}
