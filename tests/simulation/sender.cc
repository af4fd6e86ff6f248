#include "tests/simulation/sender.h"

#include <algorithm>
#include <utility>

#include "fmt/format.h"
#include "tests/server/engine/fixture.h"
#include "tests/simulation/encoding.h"

namespace deltaq::simulation {

Sender::Sender(World& world, int number, Luw luw)
    : world_(world),
      luw_(std::move(luw)),
      created_(world.rig.now),
      earlier_refills_(world.refills),
      streamed_(luw_.kind != Luw::Kind::kChanges || luw_.has_replacements() ||
                world.dice.Chance(30)) {
  answer_.earliest_head = world.known_head;
  if (luw_.kind == Luw::Kind::kReversal) {
    return;
  }
  if (world.dice.Chance(30)) {
    header_.set_name(fmt::format("luw {}", number));
  } else {
    header_.mutable_sequence()->set_producer(fmt::format("p{}", number));
    header_.mutable_sequence()->set_number(1);
  }
  if (luw_.kind == Luw::Kind::kSetup) {
    header_.mutable_setup()->add_sources(luw_.source);
  } else if (luw_.kind == Luw::Kind::kSnapshot) {
    v1::Snapshot& snapshot = *header_.mutable_snapshot();
    snapshot.add_sources(luw_.source);
    if (luw_.base) {
      snapshot.set_since(*luw_.base);
    }
    snapshot.set_allow_mass_delete(luw_.allow_mass_delete);
  }
  PrepareRecords();
}

void Sender::PrepareRecords() {
  for (const auto& [source, changes] : luw_.changes) {
    records_[source] = PushedRecords(
        world_.dice, world_.sources.at(source).definition(), changes);
  }
  const auto add_content = [this](const Luw& whole) {
    std::vector<Record>& content = records_[whole.source];
    for (const Row& row : whole.rows) {
      content.push_back({' ', row});
    }
  };
  if (!luw_.source.empty()) {
    add_content(luw_);
  }
  std::ranges::for_each(luw_.snapshots, add_content);
  if (luw_.has_invalid_record) {
    AddInvalidRecord(world_.dice, world_.dice.Pick(records_).second);
  }
  for (const auto& [source, part] : records_) {
    written_under_[source] = &world_.sources.at(source).definition();
  }
}

// The messages keep the fields that the LUW was written with. Rows name their
// fields, so they serve only while each name and type means what it did.
void Sender::EncodeRecords() {
  messages_.clear();
  encoded_at_ = world_.redefinitions;
  for (const auto& [source, part] : records_) {
    const v1::DataSource& old = *written_under_.at(source);
    const v1::DataSource& present = world_.sources.at(source).definition();
    const auto is_unchanged = [&](const v1::Field& field) {
      const v1::Field* now = FindField(present, RoleOf(field));
      return now != nullptr && now->name() == field.name() &&
             now->type() == field.type();
    };
    const bool unchanged = std::ranges::all_of(old.fields(), is_unchanged);
    if (!unchanged) {
      world_.Count("records of an older schema sent");
    }
    const std::vector<v1::Records> messages = EncodeMessages(
        world_.dice, old, part, unchanged && !world_.applying_source ? 50 : 0);
    AddReplacement(source, messages);
    AddSteps(messages);
  }
  if (header_.has_snapshot()) {
    *header_.mutable_snapshot()->mutable_selections() =
        luw_.filter->ToWire(world_.sources.at(luw_.source).definition());
  }
}

// Adds the DataSource's replacement, if it has one. Now and then, other
// replacements and records come first, which must leave no trace.
void Sender::AddReplacement(const std::string& source,
                            const std::vector<v1::Records>& messages) {
  v1::Replacement empty;
  empty.set_source(source);
  empty.set_content(v1::Replacement::CONTENT_EMPTY);
  v1::Replacement replacement = empty;
  const auto snapshot = std::ranges::find(luw_.snapshots, source, &Luw::source);
  if (snapshot != luw_.snapshots.end()) {
    replacement.set_content(v1::Replacement::CONTENT_SNAPSHOT);
    replacement.set_allow_mass_delete(snapshot->allow_mass_delete);
    if (snapshot->base) {
      replacement.set_since(*snapshot->base);
    }
  } else if (!luw_.truncated.contains(source)) {
    return;
  } else if (world_.dice.Chance(30)) {
    AddSteps(messages);
  }
  while (world_.dice.Chance(25)) {
    const bool has_records = world_.dice.Chance(70);
    *messages_.emplace_back().mutable_replacement() =
        has_records ? replacement : empty;
    if (has_records) {
      AddSteps(messages);
    }
  }
  *messages_.emplace_back().mutable_replacement() = replacement;
}

void Sender::AddSteps(const std::vector<v1::Records>& messages) {
  for (const v1::Records& records : messages) {
    *messages_.emplace_back().mutable_records() = records;
  }
}

// An upload of changes meets a DataSource's definition at its first message,
// and again at each replacement.
bool Sender::HasOutdatedRows() const {
  if (luw_.kind != Luw::Kind::kChanges || encoded_at_ == world_.redefinitions ||
      uploaded_messages_ == messages_.size()) {
    return false;
  }
  const v1::UploadRequest& next = messages_[uploaded_messages_];
  if (uploaded_messages_ == 0 || next.has_replacement()) {
    return true;
  }
  const v1::UploadRequest& last = messages_[uploaded_messages_ - 1];
  const std::string& last_source = last.has_records()
                                       ? last.records().source()
                                       : last.replacement().source();
  return last_source != next.records().source();
}

std::string Sender::kind() const {
  switch (luw_.kind) {
    case Luw::Kind::kSnapshot:
      return luw_.filter->passes_all() ? "snapshot" : "partial snapshot";
    case Luw::Kind::kSetup:
      return "setup";
    case Luw::Kind::kReversal:
      return "reversal";
    default:
      if (luw_.has_replacements()) {
        return luw_.snapshots.empty() ? "truncation" : "snapshot among changes";
      }
      return streamed_ ? "upload" : "push";
  }
}

uint64_t Sender::BaseAt(uint64_t head) const {
  // An upload that begins after the LUW is stored finds a later head.
  const auto later = std::ranges::upper_bound(upload_heads_, head);
  return luw_.base.value_or(later == upload_heads_.begin() ? head
                                                           : *std::prev(later));
}

bool Sender::has_receipt() const {
  // Receipts last for seven days.
  return luw_.kind != Luw::Kind::kReversal && (stored_ || first_refusal_) &&
         earlier_refills_ == world_.refills &&
         world_.rig.now - created_ < absl::Hours(3 * 24);
}

void Sender::SendLateCopy() {
  done_ = false;
  // Both routes share the receipts.
  if (luw_.kind == Luw::Kind::kChanges && !luw_.has_replacements() &&
      world_.dice.Chance(30)) {
    streamed_ = !streamed_;
  }
}

void Sender::StepIfSmall() {
  if (!streamed_) {
    Step();
  }
}

void Sender::Step() {
  if (waiting_ || done_ || unnoted_refusal_) {
    return;
  }
  if (luw_.kind == Luw::Kind::kReversal) {
    Reverse();
  } else if (streamed_) {
    StepUpload();
  } else {
    Push();
  }
}

void Sender::Reverse() {
  answer_.earliest_head = world_.ReadHead();
  for (const auto& [name, source] : world_.sources) {
    answer_.purged[name].before =
        world_.ReadSourceStatus(name).purged_through();
  }
  v1::ReverseRequest call;
  call.set_source(luw_.source);
  call.set_position(luw_.reversed);
  waiting_ = true;
  world_.engine().Reverse(call, [this](const auto& reply) {
    if (!reply.ok()) {
      return TakeReply(reply.status());
    }
    v1::PushResponse response;
    response.set_position(reply->position());
    response.set_queued_records(reply->queued_records());
    purged_when_stored_ = answer_.purged;
    TakeReply(response);
  });
}

void Sender::Push() {
  EncodeRecords();
  v1::PushRequest call;
  *call.mutable_sequence() = header_.sequence();
  call.mutable_luw()->set_name(header_.name());
  for (const v1::UploadRequest& message : messages_) {
    *call.mutable_luw()->add_records() = message.records();
  }
  waiting_ = true;
  world_.engine().Push(std::move(call),
                       [this](const auto& reply) { TakeReply(reply); });
}

void Sender::StepUpload() {
  absl::Status status;
  // Now and then a stream breaks, and the upload begins again.
  if (!upload_ || world_.dice.Chance(3) || HasOutdatedRows()) {
    upload_heads_.push_back(world_.ReadHead());
    EncodeRecords();
    auto upload = world_.engine().BeginUpload(header_);
    status = upload.status();
    upload_ = upload.ok() ? *std::move(upload) : nullptr;
    uploaded_messages_ = 0;
  } else if (uploaded_messages_ < messages_.size()) {
    const v1::UploadRequest& next = messages_[uploaded_messages_++];
    status = next.has_records() ? upload_->Add(next.records())
                                : upload_->Replace(next.replacement());
  } else {
    waiting_ = true;
    std::exchange(upload_, nullptr)->Commit({}, [this](const auto& reply) {
      TakeReply(reply);
    });
  }
  if (!status.ok()) {
    upload_.reset();
    TakeReply(status);
  }
}

void Sender::TakeReply(const absl::StatusOr<v1::PushResponse>& reply) {
  waiting_ = false;
  if (IsRetryable(reply.status())) {
    return;
  }
  if (first_refusal_) {
    world_.Count("refused " + kind() + " sent again");
    EXPECT_EQ(reply.status(), *first_refusal_)
        << "a refused " << kind() << " was sent again, and got another answer";
  } else if (reply.ok()) {
    TakeStored(*reply);
  } else {
    TakeRefusal(reply.status());
  }
  // Otherwise the sender acts as if the reply had been lost.
  done_ = world_.dice.Chance(85);
}

void Sender::TakeStored(v1::PushResponse response) {
  world_.known_head = std::max(world_.known_head, response.position());
  if (!stored_) {
    stored_ = std::move(response);
    return;
  }
  world_.Count("stored " + kind() + " sent again");
  stored_->set_duplicate(true);
  EXPECT_EQ(response.SerializeAsString(), stored_->SerializeAsString())
      << "a stored " << kind() << " was sent again, and got "
      << response.ShortDebugString() << ", not " << stored_->ShortDebugString();
}

void Sender::TakeRefusal(const absl::Status& status) {
  EXPECT_TRUE(!stored_ || luw_.kind == Luw::Kind::kReversal)
      << "a stored " << kind() << " was sent again, and got " << status;
  // A refused LUW that has only a name is judged anew each time.
  if (header_.has_sequence()) {
    first_refusal_ = status;
  }
  answer_.status = status;
  unnoted_refusal_ = true;
}

void Sender::NoteCircumstances() {
  if (!std::exchange(unnoted_refusal_, false)) {
    return;
  }
  answer_.latest_head = world_.ReadHead();
  if (luw_.kind != Luw::Kind::kChanges || !luw_.snapshots.empty()) {
    for (const auto& [name, source] : world_.sources) {
      answer_.purged[name].after =
          world_.ReadSourceStatus(name).purged_through();
    }
  }
  refusals_.push_back(answer_);
}

}  // namespace deltaq::simulation
