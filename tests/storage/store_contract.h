#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "storage/claimed_store.h"
#include "storage/store.h"

namespace deltaq::storage {

// Makes an empty store, which owns whatever it needs.
using MakeStore = std::shared_ptr<Store> (*)();

// What every Store must do. Each back end runs it with
//   INSTANTIATE_TEST_SUITE_P(Name, StoreContract, testing::Values(&Make));
class StoreContract : public testing::TestWithParam<MakeStore> {
 protected:
  void SetUp() override;

  std::shared_ptr<Store> store;
  // On the system "erp".
  Claim claim;
};

using Items = std::map<std::string, std::string>;

// Whether the batch was committed.
testing::AssertionResult Commits(Store& store, const Claim& claim,
                                 const WriteBatch& batch,
                                 Durability durability = Durability::kSynced);

WriteBatch Puts(const Items& items);

// The SystemCheck for tests whose keys and values mean nothing to the server.
inline absl::Status CheckNothing(ClaimedStore& /*store*/) {
  return absl::OkStatus();
}

// Everything under the claim, in all areas.
absl::StatusOr<Items> ReadAll(Store& store, const Claim& claim);

}  // namespace deltaq::storage
