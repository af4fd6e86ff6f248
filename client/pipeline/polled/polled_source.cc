// A source whose changes are found by asking it again and again.

#include "base/try.h"
#include "client/pipeline/polled/poller.h"
#include "client/pipeline/source.h"
#include "client/sdk/retry.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

constexpr absl::Duration kPatienceOfRemoval = absl::Minutes(1);

class PolledSource final : public Source {
 public:
  PolledSource(const Context& context,
               std::unique_ptr<sql::Connection> database)
      : context_(context), database_(std::move(database)) {}

  sql::Connection* database() override { return database_.get(); }

  absl::StatusOr<SourceReport> Inspect(const std::string& /*position*/,
                                       const Tables& tables) override {
    const auto catalog = polled::Catalog::Of(*database_, context_.pipeline);
    DQ_ASSIGN(polled::Inventory inventory,
              polled::TakeInventory(context_, *database_, *catalog, tables));
    return std::move(inventory.report);
  }

  absl::Status Follow(Turn& turn) override {
    DQ_ASSIGN(const auto poller, polled::Poller::Open(context_, *database_));
    do {
      DQ_TRY(poller->Run(turn));
    } while (Pause(context_.pipeline.every, turn.stop()));
    return turn.Check();
  }

  absl::Status CatchUp(Turn& turn) override {
    DQ_ASSIGN(const auto poller, polled::Poller::Open(context_, *database_));
    return poller->Run(turn);
  }

  absl::StatusOr<std::unique_ptr<SourceRead>> CatchUpAndRead(
      Turn& turn) override {
    DQ_ASSIGN(auto poller, polled::Poller::Open(context_, *database_));
    DQ_TRY(poller->RunAndKeepMoment(turn));
    return poller;
  }

  absl::StatusOr<std::vector<std::string>> Remove() override {
    DQ_ASSIGN(const auto prefixes,
              polled::ListNotePrefixes(*database_, context_));
    std::vector<std::string> sentences;
    for (const std::string& prefix : prefixes) {
      DQ_TRY(polled::DropNotes(*database_, prefix, kPatienceOfRemoval));
      sentences.push_back(
          fmt::format("dropped the table {} and its triggers", prefix));
    }
    return sentences;
  }

 private:
  const Context& context_;
  const std::unique_ptr<sql::Connection> database_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenPolledSource(
    const Context& context) {
  DQ_ASSIGN(auto database, polled::OpenDatabase(context.pipeline));
  return std::make_unique<PolledSource>(context, std::move(database));
}

}  // namespace deltaq::pipeline
