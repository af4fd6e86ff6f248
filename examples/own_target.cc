// A target of your own: a dso in memory, which follows a subscription and
// prints its number of rows after each request.
//
//   example_own_target HOST:PORT SUBSCRIPTION
//
// It starts empty, so it resets the subscription. A lasting target would store
// the checkpoint with its rows, and call Follow alone.

#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "deltaq/loader.h"

namespace {

using Cells = std::vector<std::string>;

Cells CellsOf(const deltaq::RecordBatch& batch, size_t record, bool key_only) {
  Cells cells;
  for (size_t i = 0; i < batch.schema().size(); ++i) {
    const deltaq::Field& field = batch.schema()[i];
    if (field.key || !key_only) {
      cells.push_back(FormatValue(field.type, batch.value(record, i)));
    }
  }
  return cells;
}

class Mirror : public deltaq::Target {
 public:
  absl::StatusOr<deltaq::TargetKind> KindOf(
      const std::string& /*source*/) const override {
    return deltaq::TargetKind::kDso;
  }

  // A copy is the simplest transaction.
  absl::StatusOr<std::optional<deltaq::v1::Checkpoint>> Begin() override {
    draft_ = committed_;
    return draft_.checkpoint;
  }

  absl::Status Start(const deltaq::v1::Request& request) override {
    draft_.checkpoint = request.end();
    if (request.mode() == deltaq::v1::REQUEST_MODE_INIT) {
      draft_.rows.clear();
    }
    return absl::OkStatus();
  }

  absl::Status Merge(const deltaq::v1::SourceView& view,
                     const deltaq::NetChanges& changes) override {
    for (size_t i = 0; i < changes.deleted.size(); ++i) {
      draft_.rows.erase({view.source(), CellsOf(changes.deleted, i, true)});
    }
    for (size_t i = 0; i < changes.written.size(); ++i) {
      draft_.rows[{view.source(), CellsOf(changes.written, i, true)}] =
          CellsOf(changes.written, i, false);
    }
    return absl::OkStatus();
  }

  absl::Status Commit() override {
    committed_ = draft_;
    std::cout << committed_.rows.size() << " rows" << std::endl;
    return absl::OkStatus();
  }

  void Rollback() override {}

 private:
  struct Content {
    std::optional<deltaq::v1::Checkpoint> checkpoint;
    // By DataSource and key.
    std::map<std::pair<std::string, Cells>, Cells> rows;
  };

  Content committed_;
  Content draft_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: example_own_target HOST:PORT SUBSCRIPTION\n";
    return 2;
  }
  const auto client = deltaq::Client::Create({.servers = {argv[1]}});
  absl::Status status = client.status();
  if (status.ok()) {
    Mirror mirror;
    deltaq::Loader loader(*client, argv[2], mirror);
    status = loader.Reload();
    status = status.ok() ? loader.Follow() : status;
  }
  std::cerr << status.message() << '\n';
  return 1;
}
