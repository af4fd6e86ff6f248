#include "server/delivery/transitions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/commit/view_changes.h"
#include "server/format/discards.h"
#include "server/format/keys.h"
#include "server/format/parse.h"
#include "server/log/retention.h"

namespace deltaq::server {

using stored::Request;

namespace {

// A change request counts as an init of its own. Otherwise a checkpoint could
// not tell whether a target has a change that came without new records.
bool BeginsInit(const Request& request) {
  return request.mode() == Request::INIT ||
         request.mode() == Request::INIT_NO_DATA || request.start_init() != 0;
}

// Whether a part selects the rows that an earlier view did.
bool KeepsSelections(const stored::ConfirmedView& earlier,
                     const Request::Part& part) {
  std::vector<Range> ranges = FromStored(part.subscribed().selections());
  const auto& old_names = part.change().renamed_fields();
  for (Range& range : ranges) {
    if (const auto old = old_names.find(range.field); old != old_names.end()) {
      range.field = old->second;
    }
  }
  return ranges == FromStored(earlier.subscribed().selections());
}

// ConfirmedView.missed_through, once the request is confirmed. `earlier` is the
// view that the consumer had of the part's DataSource, or null.
uint64_t MissedThrough(const Request& request, const Request::Part& part,
                       const stored::ConfirmedView* earlier) {
  if (request.mode() == Request::INIT || part.change().replaces_rows()) {
    return part.has_copy() ? request.end() : 0;
  }
  const bool goes_on = request.mode() == Request::DELTA && earlier != nullptr &&
                       earlier->source_id() == part.source_id() &&
                       KeepsSelections(*earlier, part);
  return goes_on ? earlier->missed_through() : request.end();
}

// What the history keeps of a request. Its parts serve only its net effect.
Request HistoryEntry(const Request& request) {
  constexpr size_t kMaxEntryBytes = size_t{64} << 10;
  Request entry = request;
  entry.clear_call_id();
  auto& parts = *entry.mutable_parts();
  const auto has_no_effect = [](const Request::Part& part) {
    return part.start().luws() == part.end().luws() &&
           part.copy().chunks() == 0 && !part.has_change();
  };
  parts.erase(std::remove_if(parts.begin(), parts.end(), has_no_effect),
              parts.end());
  for (Request::Part& part : parts) {
    part.mutable_subscribed()->clear_hash_key();
    part.mutable_start()->clear_shared();
    part.mutable_end()->clear_shared();
  }
  if (entry.ByteSizeLong() > kMaxEntryBytes) {
    entry.clear_parts();
    entry.set_omits_parts(true);
  }
  return entry;
}

// Returns a part that may have records and is not among those read, or null.
// REQUIRES: read_source_ids is sorted.
const Request::Part* FindUnread(const Request& request) {
  const auto found =
      std::ranges::find_if(request.parts(), [&](const Request::Part& part) {
        return (ReadsQueue(part) || part.has_copy()) &&
               !std::ranges::binary_search(request.read_source_ids(),
                                           part.source_id());
      });
  return found == request.parts().end() ? nullptr : &*found;
}

}  // namespace

absl::StatusOr<const Request*> FindRequest(const stored::Pointer& pointer,
                                           RequestId id, uint32_t attempt) {
  for (const Request* request : LiveRequests(pointer)) {
    if (request->id() != Number(id)) {
      continue;
    }
    if (attempt != 0 && attempt != request->attempt()) {
      return Error(
          Reason::kStaleAttempt,
          fmt::format("request {} was repeated by another consumer: this "
                      "is attempt {}, and {} is the present one. Discard "
                      "what this attempt has read",
                      request->id(), attempt, request->attempt()));
    }
    return request;
  }
  return Error(
      Reason::kUnknownRequest,
      fmt::format("the subscription has no open request {}", Number(id)));
}

RequestId InitAtStart(const Request& request) {
  return RequestId{request.start_init() != 0 ? request.start_init()
                                             : request.init()};
}

absl::StatusOr<stored::Request> FindInHistory(storage::ClaimedStore& store,
                                              const stored::Pointer& pointer,
                                              RequestId id) {
  storage::RangeCursor history(
      store, keys::Histories(SubscriptionId{pointer.id()}), 1 << 16);
  for (;; history.Pop()) {
    DQ_ASSIGN(const auto* item, history.Peek());
    if (item == nullptr) {
      return Error(
          Reason::kUnknownRequest,
          fmt::format("request {} is not among the subscription's latest "
                      "requests on this server",
                      Number(id)));
    }
    DQ_ASSIGN(stored::Request request, Parse<stored::Request>(item->second));
    if (request.id() == Number(id)) {
      return request;
    }
  }
}

absl::Status CheckNotCutOff(const std::string& subscription,
                            const stored::Pointer& pointer) {
  if (pointer.cut_off().empty()) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kCutOff,
      fmt::format("subscription {} is cut off: {}. Reset it and load a "
                  "new init",
                  subscription, pointer.cut_off()));
}

Transitions::Transitions(Subscriber subscriber, absl::Time now,
                         size_t history_length)
    : subscriber_(std::move(subscriber)),
      now_(absl::ToUnixMicros(now)),
      history_length_(history_length) {}

Subscriber Transitions::TakeSubscriber() {
  pointer_.set_separate_views(static_cast<uint32_t>(subscriber_.views.size()));
  return std::move(subscriber_);
}

const Request& Transitions::Begin(Request request, bool preparing) {
  DQ_CHECK(request.mode() == Request::FULL || !pointer_.has_open(),
           "a subscription has at most one unconfirmed request");
  pointer_.set_requests(pointer_.requests() + 1);
  request.set_number(pointer_.requests());
  request.set_attempt(1);
  request.set_open_time(now_);
  request.set_init(BeginsInit(request) ? request.id() : pointer_.init());
  if (request.mode() == Request::INIT_NO_DATA) {
    request.set_delivered(true);
  }
  if (request.number() > history_length_) {
    writes_.Delete(keys::History(SubscriptionId{pointer_.id()},
                                 request.number() - history_length_));
  }
  Request& begun = request.mode() == Request::FULL ? *pointer_.add_fulls()
                                                   : *pointer_.mutable_open();
  begun = std::move(request);
  SetState(begun, preparing ? Request::PREPARING : Request::OPEN);
  return begun;
}

absl::StatusOr<const Request*> Transitions::Prepared(Request request) {
  const absl::StatusOr<Request*> preparing = Edit(RequestId{request.id()}, 0);
  if (!preparing.ok()) {
    return Error(Reason::kRequestClosed,
                 fmt::format("request {} was cancelled while it was prepared",
                             request.id()));
  }
  **preparing = std::move(request);
  SetState(**preparing, Request::OPEN);
  return *preparing;
}

const Request& Transitions::Repeat(RequestId id, const std::string& call_id) {
  Request& request = **Edit(id, 0);
  request.set_attempt(request.attempt() + 1);
  request.set_call_id(call_id);
  request.clear_read_source_ids();
  SetState(request, request.state() == Request::FAILED ? Request::OPEN
                                                       : request.state());
  return request;
}

absl::Status Transitions::MarkDelivered(RequestId id, uint32_t attempt) {
  DQ_ASSIGN(Request * request, Edit(id, attempt));
  if (!request->delivered()) {
    request->set_delivered(true);
    request->clear_read_source_ids();
    SetState(*request, request->state());
  }
  return absl::OkStatus();
}

absl::Status Transitions::MarkRead(RequestId id, uint32_t attempt,
                                   std::span<const uint32_t> source_ids) {
  DQ_ASSIGN(Request * request, Edit(id, attempt));
  if (request->delivered()) {
    return absl::OkStatus();
  }
  auto& read = *request->mutable_read_source_ids();
  std::set<uint32_t> all(read.begin(), read.end());
  all.insert(source_ids.begin(), source_ids.end());
  read.Assign(all.begin(), all.end());
  if (FindUnread(*request) == nullptr) {
    return MarkDelivered(id, attempt);
  }
  SetState(*request, request->state());
  return absl::OkStatus();
}

absl::Status Transitions::Acknowledge(RequestId id, uint32_t attempt) {
  DQ_ASSIGN(Request * request, Edit(id, attempt));
  if (request->state() == Request::CONFIRMED) {
    return absl::OkStatus();
  }
  if (!request->read_source_ids().empty()) {
    return Error(Reason::kNotDelivered,
                 fmt::format("request {} also has DataSource {}, which has not "
                             "been read to its end; read it first",
                             request->id(),
                             FindUnread(*request)->subscribed().source()));
  }
  if (!request->delivered()) {
    return Error(
        Reason::kNotDelivered,
        fmt::format("request {} has not been read to its end; repeat it",
                    request->id()));
  }
  SetState(*request, Request::CONFIRMED);
  if (request->mode() == Request::FULL) {
    Retire(id);
    return absl::OkStatus();
  }
  if (request->mode() == Request::DELTA) {
    DQ_CHECK(InitAtStart(*request) == RequestId{pointer_.init()} &&
                 request->start() == pointer_.position(),
             "a delta begins where the pointer stands");
  }
  if (BeginsInit(*request)) {
    pointer_.set_init(request->id());
    pointer_.set_init_position(request->end());
    pointer_.clear_cut_off();
  }
  pointer_.set_position(request->end());
  pointer_.set_confirm_time(now_);
  ConfirmViews(*request);
  Retire(RequestId{pointer_.last_confirmed().id()});
  pointer_.set_allocated_last_confirmed(pointer_.release_open());
  return absl::OkStatus();
}

void Transitions::ConfirmViews(const Request& request) {
  if (request.has_confirmed_views()) {
    for (const Request::Part& part : request.parts()) {
      SetTotals(part.subscribed().source(), part.end());
    }
    return;
  }
  auto earlier = std::exchange(subscriber_.views, {});
  for (const Request::Part& part : request.parts()) {
    const auto view = std::make_shared<stored::ConfirmedView>();
    view->set_missed_through(MissedThrough(
        request, part, earlier[part.subscribed().source()].get()));
    subscriber_.views[part.subscribed().source()] = view;
    *view->mutable_subscribed() = part.subscribed();
    view->set_source_id(part.source_id());
    view->set_schema_version(part.schema_version());
    *view->mutable_totals() = part.end();
    view->set_has_state(part.has_state());
    view->set_place(static_cast<uint32_t>(subscriber_.views.size()));
  }
  if (!BeginsInit(request)) {
    return;
  }
  auto& instructions = *pointer_.mutable_instructions();
  for (auto next = instructions.begin(); next != instructions.end();) {
    const bool is_done = next->second.earlier_requests() < request.number();
    next = is_done ? instructions.erase(next) : std::next(next);
  }
}

void Transitions::SetTotals(const std::string& source,
                            const stored::Totals& totals) {
  auto& view = subscriber_.views.at(source);
  auto moved = std::make_shared<stored::ConfirmedView>(*view);
  *moved->mutable_totals() = totals;
  view = std::move(moved);
}

stored::Instruction& Transitions::Instruct(const std::string& source) {
  stored::Instruction& instruction = (*pointer_.mutable_instructions())[source];
  instruction.set_earlier_requests(pointer_.requests());
  changed_ = true;
  return instruction;
}

absl::Status Transitions::Fail(RequestId id, uint32_t attempt,
                               const std::string& message) {
  DQ_ASSIGN(Request * request, Edit(id, attempt));
  if (request->state() != Request::OPEN &&
      request->state() != Request::FAILED) {
    return Error(Reason::kRequestClosed,
                 fmt::format("request {} is {}", request->id(),
                             request->state() == Request::CONFIRMED
                                 ? "confirmed; rewind to load it again"
                                 : "still being prepared"));
  }
  request->set_message(message);
  SetState(*request, Request::FAILED);
  // Nobody repeats a full request: a new one serves as well.
  if (request->mode() == Request::FULL) {
    Retire(id);
  }
  return absl::OkStatus();
}

void Transitions::Cancel(RequestId id) {
  const absl::StatusOr<Request*> request = Edit(id, 0);
  if (request.ok() && (*request)->state() != Request::CONFIRMED) {
    SetState(**request, Request::CANCELLED);
    Retire(id);
  }
}

void Transitions::NoteSetAside(
    const google::protobuf::Map<std::string, uint64_t>& rows) {
  pointer_.clear_set_aside_rows();
  for (const std::string& source : subscriber_.SourceNames()) {
    if (const auto found = rows.find(source);
        found != rows.end() && found->second != 0) {
      (*pointer_.mutable_set_aside_rows())[source] = found->second;
    }
  }
  changed_ = true;
}

void Transitions::CancelFulls() {
  while (!pointer_.fulls().empty()) {
    Cancel(RequestId{pointer_.fulls(0).id()});
  }
}

void Transitions::ExpireLastConfirmed() {
  if (pointer_.has_last_confirmed()) {
    DropParts(*pointer_.mutable_last_confirmed());
  }
}

void Transitions::Rewind(Position position,
                         const ByName<stored::Totals>& totals) {
  Cancel(RequestId{pointer_.open().id()});
  if (Number(position) != pointer_.position()) {
    Retire(RequestId{pointer_.last_confirmed().id()});
    pointer_.set_position(Number(position));
    for (const auto& [source, at_position] : totals) {
      SetTotals(source, at_position);
    }
    changed_ = true;
  }
}

void Transitions::Reset() {
  Cancel(RequestId{pointer_.open().id()});
  Retire(RequestId{pointer_.last_confirmed().id()});
  pointer_.clear_init();
  pointer_.clear_init_position();
  pointer_.clear_position();
  subscriber_.views.clear();
  pointer_.clear_instructions();
  pointer_.clear_cut_off();
  changed_ = true;
}

void Transitions::CutOff(const std::string& why) {
  Reset();
  pointer_.set_cut_off(why);
}

absl::StatusOr<Request*> Transitions::Edit(RequestId id, uint32_t attempt) {
  DQ_ASSIGN(const Request* request, FindRequest(pointer_, id, attempt));
  return const_cast<Request*>(request);
}

void Transitions::SetState(Request& request, Request::State state) {
  request.set_state(state);
  request.set_update_time(now_);
  changed_ = true;
  if (request.number() + history_length_ > pointer_.requests()) {
    writes_.Put(keys::History(SubscriptionId{pointer_.id()}, request.number()),
                HistoryEntry(request).SerializeAsString());
  }
}

void Transitions::DropParts(Request& request) {
  for (const Request::Part& part : request.parts()) {
    if (part.copy().chunks() != 0) {
      Discard(keys::Chunks(StagingId{part.copy().id()}), writes_);
    }
  }
  request.clear_parts();
  request.set_expired(true);
  changed_ = true;
}

void Transitions::Retire(RequestId id) {
  const absl::StatusOr<Request*> request = Edit(id, 0);
  if (!request.ok()) {
    return;
  }
  DropParts(**request);
  auto& fulls = *pointer_.mutable_fulls();
  if (*request == &pointer_.open()) {
    pointer_.clear_open();
  } else if (*request == &pointer_.last_confirmed()) {
    pointer_.clear_last_confirmed();
  } else {
    fulls.erase(
        std::find_if(fulls.begin(), fulls.end(),
                     [&](const Request& full) { return &full == *request; }));
  }
}

absl::Status ChangePointer(
    Transaction& transaction, const std::string& subscription,
    absl::FunctionRef<absl::Status(Transitions&)> change) {
  DQ_ASSIGN(const Subscriber* subscriber,
            transaction.FindSubscriber(subscription));
  Transitions transitions(*subscriber, transaction.now(),
                          transaction.limits().request_history);
  DQ_TRY(change(transitions));
  if (transitions.changed()) {
    DQ_CHECK(transitions.pointer().position() <=
                 std::max(subscriber->pointer.position(),
                          Number(transaction.head())),
             "a pointer never moves past the head");
    transaction.Write(std::move(transitions.writes()));
    transaction.subscribers.Edit(subscription) = transitions.TakeSubscriber();
  }
  return absl::OkStatus();
}

absl::Status RemoveSubscriber(const std::string& name,
                              Transaction& transaction) {
  DQ_TRY(ChangePointer(transaction, name, [](Transitions& transitions) {
    transitions.CancelFulls();
    transitions.Reset();
    return absl::OkStatus();
  }));
  const SubscriptionId id{transaction.subscribers.Find(name)->pointer.id()};
  storage::WriteBatch deletion;
  Discard(keys::Histories(id), deletion);
  transaction.Write(std::move(deletion));
  for (const auto& [key, job] : transaction.committed().jobs) {
    if (job.source().empty() && job.name() == name) {
      transaction.jobs.Erase(key);
    }
  }
  transaction.subscribers.Erase(name);
  return absl::OkStatus();
}

void RestartRetention(const Subscriber& subscriber, Position pointer,
                      Transaction& transaction) {
  for (const std::string& source : subscriber.SourceNames()) {
    ForgetConfirmationsAfter(pointer, transaction.confirmations.Edit(source));
  }
}

}  // namespace deltaq::server
