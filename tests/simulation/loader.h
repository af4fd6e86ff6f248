#pragma once

#include <memory>

#include "tests/simulation/world.h"

namespace deltaq::simulation {

// A consumer that follows the loader's protocol, and meets every mishap: lost
// acknowledgements, broken streams, a target restored from a backup.
class Loader {
 public:
  // `filters` are by DataSource.
  Loader(World& world, std::string name, std::map<std::string, Filter> filters);

  // `mishaps` is a percentage.
  void Step(int mishaps);

  // Holds each request that was read since the last call against the books:
  // what the target held before, with the request applied, is what the source
  // held then.
  void Audit();

  // It has loaded something, and has since been told that there is nothing new.
  bool caught_up() const { return caught_up_; }
  void Rouse() { caught_up_ = false; }
  // The target equals the source.
  void AuditFinal() const;

 private:
  struct Load {
    v1::Request request;
    std::map<std::string, server::Lines> lines;
  };

  void Begin(int mishaps);
  void Open(const v1::OpenRequest& call);
  void Opened(const absl::StatusOr<v1::OpenResponse>& response);
  void ReadOn(int mishaps);
  void Finish(int mishaps);
  void Acknowledge(const v1::Request& request);
  void Reset();
  // Fails the test unless the error is one that a loader must expect.
  void Tolerate(const absl::Status& status);

  World& world_;
  std::string name_;
  std::map<std::string, Filter> filters_;

  // What the target has held, latest last.
  std::vector<v1::Checkpoint> checkpoints_;
  bool opening_ = false;
  bool without_data_ = false;
  bool caught_up_ = false;
  std::optional<Load> load_;
  std::unique_ptr<server::Delivery> delivery_;
  std::string cursor_;
  std::map<uint64_t, Load> loads_;
  std::vector<uint64_t> unaudited_;
};

}  // namespace deltaq::simulation
