#include "files/bad_rows.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "files/file_place.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/rules/images.h"
#include "model/rules/luw_check.h"
#include "model/types/type_ranges.h"

namespace deltaq::files {
namespace {

constexpr size_t kMaxListedProblems = 20;
constexpr size_t kMaxRejections = 100'000;
constexpr size_t kMaxWaitingImages = 1'000'000;
constexpr const char* kFurtherProblemsPayload = "deltaq/further-problems";

bool HasKeyValues(const Schema& schema, const FileRow& row) {
  return std::ranges::all_of(schema.keys(), [&](size_t field) {
    return !IsNull(row.values[field]) &&
           WhyNotHeld(schema[field].type, /*key_figure=*/false,
                      row.values[field])
               .empty();
  });
}

// Judges a file's rows one by one, in their order.
class RowJudge {
 public:
  RowJudge(RecordReader& reader, const RowRules& rules,
           const Rejections& refused)
      : reader_(reader),
        rules_(rules),
        refused_(refused),
        has_pairs_(!rules.whole_content &&
                   rules.process->Accepts(RecordMode::kBefore)),
        record_(reader.schema()) {
    reader.Rewind();
  }

  // Returns false after the last row.
  absl::StatusOr<bool> JudgeNext() {
    DQ_ASSIGN(const bool more, reader_.NextRow(row_));
    if (!more) {
      for (const auto& [key, before] : std::exchange(waiting_, {})) {
        NoteUnpaired(before.line);
        Blame(before, {MessageAt(before.line, "",
                                 "a before image (X or W) must be followed by "
                                 "the after image of its key; a deletion is "
                                 "R")});
      }
      return false;
    }
    ++number_;
    record_.Clear();
    record_.Add(row_.mode.value_or(RecordMode::kAfter), row_.values);
    CheckRecord();
    FollowKey();
    if (waiting_.size() > kMaxWaitingImages) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("{}: over {} before images wait for their after "
                               "images; put each after image close to its "
                               "before image",
                               reader_.name(), kMaxWaitingImages));
    }
    return true;
  }

  // The first before image that has turned out to have no after image.
  std::optional<uint64_t> first_unpaired_line() const {
    return first_unpaired_line_;
  }
  // Treats the key in this line as uncertain.
  void DoubtKeyIn(std::optional<uint64_t> line) { doubted_line_ = line; }

  // Frees their memory. Later rows are then judged without regard to them.
  void ForgetRejections() {
    rejections_.clear();
    first_rejected_line_.clear();
  }

  const std::string& file_name() const { return reader_.name(); }
  Rejections& rejections() { return rejections_; }
  // The first problems by line, of those rows that are bad themselves.
  std::multimap<uint64_t, std::string>& problems() { return problems_; }

 private:
  struct Place {
    uint64_t number;
    uint64_t line;
  };

  std::string MessageAt(uint64_t line, std::string_view field,
                        std::string_view problem) const {
    return fmt::format("{}, {} {}{}{}: {}", reader_.name(), reader_.line_word(),
                       line, field.empty() ? "" : ", field ", field, problem);
  }

  void NoteUnpaired(uint64_t line) {
    first_unpaired_line_ = std::min(line, first_unpaired_line_.value_or(line));
  }

  // Applies the server's own rules to a row that could be read.
  void CheckRecord() {
    if (!row_.problems.empty()) {
      return;
    }
    LuwCheck check(
        {.process = rules_.process, .whole_content = rules_.whole_content});
    // The check would take a before image out of its batch.
    checked_ = record_;
    const absl::Status status = check.Add(checked_).status();
    if (const std::optional<RecordPlace> place = PlaceOf(status)) {
      row_.problems.push_back(
          MessageAt(row_.line, place->field, ProblemOf(status)));
    } else if (refused_.contains(number_)) {
      row_.problems.push_back(MessageAt(row_.line, "", refused_.at(number_)));
    }
  }

  void FollowKey() {
    const Schema& schema = record_.schema();
    const bool is_after =
        row_.mode && DeliveredMode(*row_.mode) == RecordMode::kAfter;
    const bool may_be_before =
        has_pairs_ && (!row_.mode || IsBeforeImage(*row_.mode));
    if (row_.line == doubted_line_ ||
        (may_be_before && !HasReadableKey(schema, row_))) {
      keyless_before_line_ = row_.line;
    }
    const Place here{number_, row_.line};
    if (!HasKeyValues(schema, row_)) {
      // If it is an after image, its before image will turn out to be unpaired.
      Blame(here, row_.problems);
      return;
    }
    key_.clear();
    AppendKey(record_, 0, key_);
    const auto before = waiting_.extract(key_);
    if (before && !is_after) {
      NoteUnpaired(before.mapped().line);
    }
    if (before && !is_after && row_.problems.empty()) {
      row_.problems.push_back(MessageAt(
          row_.line, "",
          fmt::format("{} {} is a before image (X or W) of this key, so this "
                      "row must be its after image",
                      reader_.line_word(), before.mapped().line)));
    }
    const bool is_rejected = Decide(here, is_after && !before);
    if (is_rejected && before) {
      rejections_[before.mapped().number] =
          fmt::format("this before image goes with the rejected {} {}",
                      reader_.line_word(), row_.line);
    }
    if (!is_rejected && may_be_before) {
      waiting_.emplace(key_, here);
    }
    if (schema.keys().empty() && !(is_rejected && may_be_before)) {
      // Without a key, only the two images of a pair depend on each other.
      first_rejected_line_.clear();
    } else if (is_rejected) {
      first_rejected_line_.emplace(key_, row_.line);
    }
  }

  // Returns whether the row is rejected.
  bool Decide(const Place& here, bool is_lone_after_image) {
    const auto earlier = first_rejected_line_.find(key_);
    if (!row_.problems.empty()) {
      Blame(here, row_.problems);
    } else if (earlier != first_rejected_line_.end()) {
      rejections_[here.number] =
          fmt::format("this row must follow the rejected {} {}",
                      reader_.line_word(), earlier->second);
    } else if (is_lone_after_image && keyless_before_line_ != 0) {
      // Stored alone, it would count as an insert. Pairs need not be adjacent.
      rejections_[here.number] = fmt::format(
          "this may be the after image of the rejected {} {}, whose key is "
          "not certain",
          reader_.line_word(), keyless_before_line_);
    } else {
      return false;
    }
    return true;
  }

  void Blame(const Place& place, const std::vector<std::string>& problems) {
    const size_t place_size = MessageAt(place.line, "", "").size();
    std::string& reason = rejections_[place.number];
    for (const std::string& problem : problems) {
      reason.append(reason.empty() ? "" : ". ").append(problem, place_size);
      problems_.emplace(place.line, problem);
      if (problems_.size() > kMaxListedProblems + 1) {
        problems_.erase(std::prev(problems_.end()));
      }
    }
  }

  RecordReader& reader_;
  const RowRules rules_;
  const Rejections& refused_;
  const bool has_pairs_;

  // The current row.
  FileRow row_;
  uint64_t number_ = 0;
  RecordBatch record_;
  RecordBatch checked_ = record_;
  std::string key_;

  // By key, the before images whose after images are still to come.
  absl::flat_hash_map<std::string, Place> waiting_;
  absl::flat_hash_map<std::string, uint64_t> first_rejected_line_;
  // The latest row that may be a before image of any key, or 0.
  uint64_t keyless_before_line_ = 0;
  std::optional<uint64_t> first_unpaired_line_;
  std::optional<uint64_t> doubted_line_;

  Rejections rejections_;
  std::multimap<uint64_t, std::string> problems_;
};

absl::Status JudgeAll(RowJudge& judge) {
  for (bool more = true; more;) {
    DQ_ASSIGN(more, judge.JudgeNext());
    if (judge.rejections().size() > kMaxRejections) {
      return Error(
          Reason::kLimitExceeded,
          fmt::format("{}: over 100,000 rows would be rejected, which is too "
                      "many; without --reject, push lists the first problems",
                      judge.file_name()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool HasReadableKey(const Schema& schema, const FileRow& row) {
  return schema.keys().empty() || (!row.misshapen && HasKeyValues(schema, row));
}

absl::StatusOr<Rejections> FindRejections(RecordReader& reader,
                                          const RowRules& rules,
                                          const Rejections& refused) {
  RowJudge judge(reader, rules, refused);
  DQ_TRY(JudgeAll(judge));
  if (!judge.first_unpaired_line()) {
    return std::move(judge.rejections());
  }
  // One image of that pair may have a mistyped key, which shows only now.
  RowJudge again(reader, rules, refused);
  again.DoubtKeyIn(judge.first_unpaired_line());
  DQ_TRY(JudgeAll(again));
  return std::move(again.rejections());
}

absl::Status WithFurtherProblems(absl::Status refusal, RecordReader& reader,
                                 const RowRules& rules) {
  const std::optional<FilePlace> first = FilePlaceOf(refusal);
  if (!first || first->file != reader.name() || !reader.has_rows() ||
      rules.process == nullptr) {
    return refusal;
  }
  const Rejections none;
  RowJudge judge(reader, rules, none);
  auto& problems = judge.problems();
  absl::StatusOr<bool> more = true;
  while (more.value_or(false) && problems.size() <= kMaxListedProblems) {
    more = judge.JudgeNext();
    // Only the problems count here, and a file may have any number of rows.
    judge.ForgetRejections();
  }
  if (!more.ok()) {
    problems.emplace(
        FilePlaceOf(more.status()).value_or(FilePlace{.line = UINT64_MAX}).line,
        MessageOf(more.status()));
  }
  if (const auto told = problems.lower_bound(first->line);
      told != problems.end() && told->first == first->line) {
    problems.erase(told);
  }
  std::string lines;
  for (size_t listed = 1; const auto& [line, problem] : problems) {
    if (++listed > kMaxListedProblems) {
      lines += fmt::format("{} has more problems than these {}", reader.name(),
                           kMaxListedProblems);
      break;
    }
    // A line end could not part them, since a file's name may have one.
    lines.append(problem).push_back('\0');
  }
  if (!lines.empty()) {
    refusal.SetPayload(kFurtherProblemsPayload, absl::Cord(lines));
  }
  return refusal;
}

std::vector<std::string> FurtherProblemsOf(const absl::Status& refusal) {
  const std::string lines(
      refusal.GetPayload(kFurtherProblemsPayload).value_or(absl::Cord()));
  return absl::StrSplit(lines, absl::ByChar('\0'), absl::SkipEmpty());
}

}  // namespace deltaq::files
