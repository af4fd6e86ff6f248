#include "tests/simulation/sender.h"

#include <algorithm>

#include "fmt/format.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::simulation {
namespace {

constexpr int kHotKeys = 6;

std::string Line(char mode, const Row& row, int64_t sign, bool with_extra) {
  return fmt::format("{},{},{},{}{}{}", mode == ' ' ? "" : std::string(1, mode),
                     row.key, row.characteristic, sign * row.figure,
                     with_extra ? "," : "", with_extra ? row.extra : "");
}

// The records by which the process tells of one change.
server::Lines Images(World& world, const Origin& origin, const Change& change) {
  const bool returns = origin.inversion && world.Chance(40);
  const int64_t before_sign = origin.inversion && !returns ? 1 : -1;
  const auto before = [&](char mode, char negative) {
    return Line(returns ? negative : mode, *change.before, before_sign,
                origin.has_extra);
  };
  if (!change.after) {
    return {origin.accepts('R') ? before('R', 'V') : before('D', 'D')};
  }
  const bool says_new =
      !change.before && origin.accepts('N') && world.Chance(50);
  const std::string after =
      Line(returns    ? 'U'
           : says_new ? 'N'
                      : ' ',
           *change.after, returns ? -1 : 1, origin.has_extra);
  if (change.before && origin.accepts('X')) {
    return {before('X', 'W'), after};
  }
  return {after};
}

}  // namespace

Row RandomRow(World& world, int64_t key, bool with_extra) {
  static const std::vector<std::string> kCharacteristics = {"aa", "ab", "c"};
  return {key, world.Pick(kCharacteristics), world.Below(5) - 1,
          with_extra && world.Chance(50) ? "e" : ""};
}

Sender::Sender(World& world, int number, bool may_reverse)
    : world_(world), streamed_(world.Chance(30)) {
  if (world.Chance(30)) {
    header_.set_name(fmt::format("luw {}", number));
  } else {
    header_.mutable_sequence()->set_producer(fmt::format("p{}", number));
    header_.mutable_sequence()->set_number(1);
  }
  const auto& [source, origin] = world.Pick(world.origins);
  if (may_reverse && world.settled != 0 && world.Chance(12)) {
    PlanReversal();
  } else if (!origin.exports.empty() &&
             (origin.modes.empty() || world.Chance(18))) {
    PlanContent(source);
  } else {
    for (const auto& [name, other] : world.origins) {
      if (!other.modes.empty() && (name == source || world.Chance(30))) {
        PlanChanges(name);
      }
    }
  }
}

void Sender::PlanChanges(const std::string& source) {
  Origin& origin = world_.origins.at(source);
  Table table = origin.book.latest();
  const std::set<int64_t> taken =
      origin.book.has_state() ? std::set<int64_t>() : origin.busy_keys;
  std::set<int64_t> keys;
  server::Lines lines;
  std::vector<Change>& changes = postings_[source].changes;
  for (int count = 1 + world_.Below(streamed_ ? 8 : 3); count > 0; --count) {
    const int64_t key =
        world_.Below(origin.modes == "N" ? 8 * kHotKeys : kHotKeys);
    Change change{.after = RandomRow(world_, key, origin.has_extra)};
    if (table.contains(key) && origin.modes != "A") {
      change.before = table[key];
    }
    if (taken.contains(key) || (change.before && origin.modes == "N")) {
      continue;
    }
    table[key] = *change.after;
    if (change.before && (origin.accepts('R') || origin.accepts('D')) &&
        world_.Chance(25)) {
      change.after.reset();
      table.erase(key);
    }
    // A before image need not stand next to its after image.
    const server::Lines images = Images(world_, origin, change);
    const bool apart =
        images.size() == 2 && !keys.contains(key) && world_.Chance(50);
    lines.insert(apart ? lines.begin() : lines.end(), images.front());
    lines.insert(lines.end(), images.begin() + 1, images.end());
    keys.insert(key);
    changes.push_back(change);
  }
  origin.busy_keys.insert(keys.begin(), keys.end());
  AddRecords(source, lines);
}

void Sender::PlanContent(const std::string& source) {
  const Origin& origin = world_.origins.at(source);
  const auto& [base, content] = world_.Chance(60) ? *origin.exports.rbegin()
                                                  : world_.Pick(origin.exports);
  Posting& posting =
      postings_[source] = {.kind = Posting::Kind::kSetup, .content = content};
  streamed_ = true;
  if (origin.book.has_state()) {
    const Choice& choice =
        world_.Chance(60) ? Choices()[0] : world_.Pick(Choices());
    posting.kind = Posting::Kind::kSnapshot;
    posting.covers = choice.passes;
    posting.position = base;
    for (int drift = world_.Below(4); drift > 0; --drift) {
      const int64_t key = world_.Below(kHotKeys);
      posting.content[key] = RandomRow(world_, key, origin.has_extra);
      posting.content.erase(world_.Below(2 * kHotKeys));
    }
    std::erase_if(posting.content,
                  [&](const auto& row) { return !choice.passes(row.second); });
    v1::Snapshot& snapshot = *header_.mutable_snapshot();
    snapshot.add_sources(source);
    snapshot.set_since(base);
    snapshot.set_allow_mass_delete(true);
    snapshot.mutable_selections()->Assign(choice.ranges.begin(),
                                          choice.ranges.end());
  } else {
    header_.mutable_setup()->add_sources(source);
  }
  server::Lines lines;
  for (const auto& [key, row] : posting.content) {
    lines.push_back(Line(' ', row, 1, origin.has_extra));
  }
  std::ranges::reverse(lines);
  AddRecords(source, lines);
}

void Sender::PlanReversal() {
  reversal_.emplace();
  reversal_->set_source(world_.Pick(world_.origins).first);
  reversal_->set_position(world_.settled -
                          world_.Below(std::min<uint64_t>(world_.settled, 3)));
  for (const auto& [name, origin] : world_.origins) {
    postings_[name] = {.kind = Posting::Kind::kReversal,
                       .position = reversal_->position()};
  }
}

void Sender::AddRecords(const std::string& source, const server::Lines& lines) {
  server::Lines fields = {"K", "C", "Q", "E"};
  fields.resize(world_.origins.at(source).has_extra ? 4 : 3);
  for (auto next = lines.begin(); next != lines.end();) {
    const auto end = next + 1 + world_.Below(lines.end() - next);
    records_.push_back(server::ToRecords(source, {next, end}, fields));
    next = end;
  }
}

void Sender::StepIfSmall() {
  if (!streamed_ && !reversal_) {
    Step();
  }
}

void Sender::Step() {
  if (waiting_ || done_) {
    return;
  }
  const auto reply = [this](const auto& response) {
    Answer(response.ok() ? absl::StatusOr<uint64_t>(response->position())
                         : response.status());
  };
  if (reversal_) {
    waiting_ = true;
    world_.rig.engine->Reverse(*reversal_, reply);
  } else if (streamed_) {
    StepUpload();
  } else {
    v1::PushRequest request;
    *request.mutable_sequence() = header_.sequence();
    request.mutable_luw()->set_name(header_.name());
    request.mutable_luw()->mutable_records()->Assign(records_.begin(),
                                                     records_.end());
    waiting_ = true;
    world_.rig.engine->Push(std::move(request), reply);
  }
}

void Sender::StepUpload() {
  absl::Status status;
  if (!upload_ || world_.Chance(3)) {  // Now and then, a stream breaks.
    auto upload = world_.rig.engine->BeginUpload(header_);
    status = upload.status();
    upload_ = upload.ok() ? *std::move(upload) : nullptr;
    uploaded_ = 0;
  } else if (uploaded_ < records_.size()) {
    status = upload_->Add(records_[uploaded_++]);
  } else {
    waiting_ = true;
    std::exchange(upload_, nullptr)->Commit({}, [this](const auto& response) {
      Answer(response.ok() ? absl::StatusOr<uint64_t>(response->position())
                           : response.status());
    });
  }
  if (!status.ok()) {
    upload_.reset();
    Answer(status);
  }
}

void Sender::Answer(const absl::StatusOr<uint64_t>& answer) {
  waiting_ = false;
  if (IsRetryable(answer.status())) {
    return;
  }
  if (answer.ok()) {
    EXPECT_EQ(*answer, position_.value_or(*answer))
        << "a retry got another position";
    position_ = *answer;
  } else {
    EXPECT_FALSE(position_ && !reversal_)
        << "a stored LUW's retry got " << answer.status();
    EXPECT_THAT(
        server::Outcome(answer),
        testing::AnyOf("MISMATCH", "STALE_SNAPSHOT", "UNSUPPORTED",
                       "UNKNOWN_LUW", "NOT_REVERSIBLE", "ALREADY_REVERSED"))
        << answer.status();
  }
  const char* kind = reversal_                ? "reversal"
                     : header_.has_snapshot() ? "snapshot"
                     : header_.has_setup()    ? "setup"
                     : streamed_              ? "upload"
                                              : "push";
  ++(*world_.seen)[fmt::format("{} {}", kind, server::Outcome(answer))];
  // As if the reply were lost.
  done_ = !answer.ok() || world_.Chance(85);
}

}  // namespace deltaq::simulation
