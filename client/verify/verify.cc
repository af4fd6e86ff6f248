#include "client/verify/verify.h"

#include <algorithm>
#include <map>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::verify {
namespace {

absl::Status CheckVerifiable(const v1::SourceView& view, TargetKind kind) {
  if (kind == TargetKind::kPsa) {
    return Error(Reason::kUnsupported,
                 fmt::format("{} loads as psa, which holds records and not a "
                             "state, so there is nothing to compare it with",
                             view.source()));
  }
  if (!view.has_state()) {
    return Error(
        Reason::kNeedsState,
        fmt::format(
            "verify compares with the state, and {} has none. Set keep_state = "
            "true in its definition, and push a setup if it awaits one",
            view.source()));
  }
  return absl::OkStatus();
}

struct Compared {
  load::ComparedTable table;
  Comparison comparison;
};

}  // namespace

bool Verification::equal() const {
  return std::ranges::all_of(verdicts, [](const Verdict& verdict) {
    return verdict.differing_keys == 0;
  });
}

absl::StatusOr<Verification> Verify(const Consumer& consumer, Loader& loader,
                                    load::TransformingTarget& target,
                                    size_t most_differences,
                                    const std::stop_token& stop) {
  DQ_ASSIGN(const auto described, consumer.Describe());
  for (const v1::SourceView& view : described.sources()) {
    DQ_ASSIGN(const TargetKind kind, target.KindOf(view.source()));
    DQ_TRY(CheckVerifiable(view, kind));
  }

  const auto check_not_stopped = [&stop] {
    return stop.stop_requested()
               ? absl::CancelledError("the comparison was stopped")
               : absl::OkStatus();
  };
  // The subscription may be altered before it is compared.
  std::vector<std::string> sources;
  std::map<std::string, Compared> comparisons;
  const auto scan = [&](const v1::Request& request) -> absl::Status {
    comparisons.clear();
    sources.clear();
    DQ_ASSIGN(const auto scratch, Scratch::Open());
    for (const v1::SourceView& view : request.sources()) {
      DQ_ASSIGN(const TargetKind kind, target.KindOf(view.source()));
      DQ_TRY(CheckVerifiable(view, kind));
      sources.push_back(view.source());
      DQ_ASSIGN(load::ComparedTable table, target.Compared(view));
      DQ_ASSIGN(Comparison comparison,
                Comparison::Make(table.view(), table.kind(), scratch));
      DQ_TRY(table.ScanTarget([&](const CanonicalRow& row) -> absl::Status {
        DQ_TRY(check_not_stopped());
        return comparison.Add(kTarget, row);
      }));
      comparisons.emplace(view.source(),
                          Compared{std::move(table), std::move(comparison)});
    }
    return absl::OkStatus();
  };
  const auto read = [&](const auto& view, const auto& records) -> absl::Status {
    DQ_TRY(check_not_stopped());
    Compared& compared = comparisons.at(view.source());
    return compared.table.ApplyRules(records, [&](const CanonicalRow& row) {
      return compared.comparison.Add(kSource, row);
    });
  };
  Verification verification;
  DQ_ASSIGN(verification.position, loader.Compare(scan, read));
  for (const std::string& source : sources) {
    Compared& compared = comparisons.at(source);
    DQ_ASSIGN(Verdict verdict, compared.comparison.Finish(most_differences));
    verdict.set_aside_rows = compared.table.set_aside();
    verification.verdicts.push_back(std::move(verdict));
  }
  return verification;
}

}  // namespace deltaq::verify
