#include "server/format/totals.h"

#include <algorithm>
#include <vector>

namespace deltaq::server {
namespace {

// Totals are written with every entry, so they stay small. LUWs of further
// combinations of DataSources count once for each.
constexpr int kMaxCombinations = 32;
constexpr size_t kMaxNamesInCombinations = 80;

bool HasRoomFor(const std::vector<std::string>& sources,
                const stored::Totals& totals) {
  size_t names = sources.size();
  for (const stored::Totals::Shared& shared : totals.shared()) {
    names += shared.sources_size();
  }
  return totals.shared_size() < kMaxCombinations &&
         names <= kMaxNamesInCombinations;
}

std::vector<std::string> EarlierSources(const stored::Luw& luw,
                                        const std::string& source) {
  const auto& others = luw.other_sources();
  return {others.begin(),
          std::lower_bound(others.begin(), others.end(), source)};
}

stored::Totals::Shared* FindShared(const std::vector<std::string>& sources,
                                   stored::Totals& totals) {
  for (stored::Totals::Shared& shared : *totals.mutable_shared()) {
    if (std::equal(sources.begin(), sources.end(), shared.sources().begin(),
                   shared.sources().end())) {
      return &shared;
    }
  }
  return nullptr;
}

uint64_t OwnLuws(const stored::Totals& totals,
                 std::span<const std::string> together) {
  const auto is_together = [together](const std::string& source) {
    return std::ranges::binary_search(together, source);
  };
  uint64_t luws = totals.luws();
  for (const stored::Totals::Shared& shared : totals.shared()) {
    if (std::ranges::any_of(shared.sources(), is_together)) {
      luws -= shared.luws();
    }
  }
  return luws;
}

}  // namespace

void Count(const stored::Luw& luw, const std::string& source,
           stored::Totals& totals) {
  totals.set_luws(totals.luws() + 1);
  totals.set_records(totals.records() + luw.records());
  totals.set_bytes(totals.bytes() + luw.bytes());
  const auto earlier = EarlierSources(luw, source);
  if (earlier.empty()) {
    return;
  }
  stored::Totals::Shared* shared = FindShared(earlier, totals);
  if (shared == nullptr && HasRoomFor(earlier, totals)) {
    shared = totals.add_shared();
    shared->mutable_sources()->Assign(earlier.begin(), earlier.end());
  }
  if (shared != nullptr) {
    shared->set_luws(shared->luws() + 1);
  }
}

void Uncount(const stored::Luw& luw, const std::string& source,
             stored::Totals& totals) {
  totals.set_luws(totals.luws() - 1);
  totals.set_records(totals.records() - luw.records());
  totals.set_bytes(totals.bytes() - luw.bytes());
  if (auto* shared = FindShared(EarlierSources(luw, source), totals)) {
    shared->set_luws(shared->luws() - 1);
  }
}

void AddBetween(const stored::Totals& start, const stored::Totals& end,
                stored::Totals& sum, std::span<const std::string> together) {
  sum.set_luws(sum.luws() + OwnLuws(end, together) - OwnLuws(start, together));
  sum.set_records(sum.records() + end.records() - start.records());
  sum.set_bytes(sum.bytes() + end.bytes() - start.bytes());
}

}  // namespace deltaq::server
