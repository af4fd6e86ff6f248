#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/per_source.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/admin.h"
#include "deltaq/consumer.h"
#include "files/input_file.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::StatusOr<ImageForm> ParseImageForm(const std::string& name) {
  for (const auto form : {v1::IMAGE_FORM_NATIVE, v1::IMAGE_FORM_FULL,
                          v1::IMAGE_FORM_AFTER, v1::IMAGE_FORM_ADDITIVE}) {
    if (NameOf(form) == name) {
      return static_cast<ImageForm>(form);
    }
  }
  return UsageError(fmt::format(
      "--images: \"{}\" is not one of native, full, after, additive", name));
}

// Returns the key without the line end that editors and `openssl rand` add.
absl::StatusOr<std::string> ReadHashKey(const Invocation& call) {
  // The server refuses a key that is far shorter.
  constexpr size_t kMostBytesRead = 4096;
  if (call.Has("--hash") != call.Has("--hash-key-file")) {
    return UsageError("--hash and --hash-key-file need each other");
  }
  std::string key;
  if (call.Has("--hash")) {
    DQ_ASSIGN(const files::InputFile file,
              files::InputFile::Open(call.Text("--hash-key-file")));
    DQ_TRY(file.Read(0, kMostBytesRead, key));
  }
  if (key.ends_with('\n')) {
    key.resize(key.size() - (key.ends_with("\r\n") ? 2 : 1));
  }
  return key;
}

absl::StatusOr<Subscription> SubscriptionFrom(const Invocation& call) {
  const std::vector<std::string>& sources = call.Texts("SOURCE");
  DQ_ASSIGN(auto images, ValuesBySource(call, "--images", sources));
  DQ_ASSIGN(auto fields, ValuesBySource(call, "--fields", sources));
  DQ_ASSIGN(auto selections, SelectionsBySource(call, sources));
  DQ_ASSIGN(auto hashed, FieldsBySource(call, "--hash", sources));
  DQ_ASSIGN(const std::string hash_key, ReadHashKey(call));
  Subscription subscription{.name = call.Text("NAME")};
  for (const std::string& source : sources) {
    SubscribedSource subscribed{.source = source,
                                .selections = selections[source]};
    if (images.contains(source)) {
      DQ_ASSIGN(subscribed.images, ParseImageForm(images[source]));
    }
    if (hashed.contains(source)) {
      subscribed.hashed_fields = hashed[source];
      subscribed.hash_key = hash_key;
    }
    if (fields.contains(source)) {
      for (const auto field : absl::StrSplit(fields[source], ',')) {
        subscribed.fields.emplace_back(absl::StripAsciiWhitespace(field));
      }
    }
    subscription.sources.push_back(std::move(subscribed));
  }
  return subscription;
}

absl::Status AlterSubscription(const Invocation& call, const Client& client,
                               const Subscription& subscription) {
  DQ_ASSIGN(const auto answer, Admin(client).AlterSubscription(
                                   subscription, call.Has("--no-data")));
  std::string sentence =
      fmt::format("subscription {} {}", subscription.name,
                  answer.altered() ? "altered" : "unchanged");
  if (!answer.changed_sources().empty()) {
    sentence += "; its next request brings the changes of " +
                absl::StrJoin(answer.changed_sources(), ", ");
  }
  return call.Report(
      {{"name", subscription.name},
       {"created", false},
       {"altered", answer.altered()},
       {"changed_sources", Json::ArrayOf(answer.changed_sources())}},
      sentence);
}

absl::Status RunSubscribe(const Invocation& call) {
  if (call.Has("--no-data") && !call.Has("--alter")) {
    return UsageError(
        "--no-data needs --alter; a new subscription starts without data by "
        "--mode init-no-data");
  }
  DQ_ASSIGN(const Subscription subscription, SubscriptionFrom(call));
  DQ_ASSIGN(const Client client, call.Connect());
  if (call.Has("--alter")) {
    return AlterSubscription(call, client, subscription);
  }
  DQ_ASSIGN(const auto answer, Admin(client).CreateSubscription(subscription));
  return call.Report(
      {{"name", subscription.name}, {"created", answer.created()}},
      fmt::format("subscription {} {}", subscription.name,
                  answer.created() ? "created" : "unchanged"));
}

absl::Status RunUnsubscribe(const Invocation& call) {
  const std::string name = call.Text("NAME");
  DQ_ASSIGN(const Client client, call.Connect());
  const Admin admin(client);
  DQ_ASSIGN(const auto status, admin.GetSubscription(name));
  DQ_TRY(call.Confirm(
      fmt::format("Delete subscription {} with its pointer and {}?", name,
                  Count(status.pending().records(), "pending record"))));
  DQ_TRY(admin.DeleteSubscription(name));
  return call.Report({{"name", name}},
                     fmt::format("subscription {} deleted", name));
}

// The request that was named, or else the unconfirmed one. Its id is 0 if there
// is neither.
absl::StatusOr<v1::Request> RequestMeant(const Invocation& call,
                                         const Consumer& consumer) {
  v1::Request request;
  if (const auto id = call.Number("REQUEST")) {
    request.set_id(*id);
  } else {
    DQ_ASSIGN(const auto described, consumer.Describe());
    request.set_id(described.status().open_request().id());
  }
  request.set_attempt(static_cast<uint32_t>(
      std::min<uint64_t>(call.Number("--attempt").value_or(0), UINT32_MAX)));
  return request;
}

absl::Status RunAck(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const v1::Request request, RequestMeant(call, consumer));
  // No error, since a script cannot tell whether its pull opened a request.
  if (request.id() == 0 && !call.Has("REQUEST")) {
    return call.Report({{"request", {}}, {"pointer", {}}},
                       consumer.subscription() + " has no request to confirm");
  }
  DQ_ASSIGN(const Position pointer, consumer.Acknowledge(request));
  return call.Report({{"request", request.id()}, {"pointer", Number(pointer)}},
                     fmt::format("request {} confirmed; the pointer is at {}",
                                 request.id(), Number(pointer)));
}

absl::Status RunFail(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  const Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const v1::Request request, RequestMeant(call, consumer));
  if (request.id() == 0 && !call.Has("REQUEST")) {
    return Error(Reason::kUnknownRequest,
                 consumer.subscription() + " has no unconfirmed request");
  }
  DQ_TRY(consumer.Fail(request, call.Text("--message", "marked as failed")));
  return call.Report(
      {{"request", request.id()}},
      fmt::format("request {} failed; the next pull or load repeats it",
                  request.id()));
}

absl::Status RunRewind(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const Position pointer,
            consumer.Rewind(RequestId{*call.Number("--to")}));
  return call.Report({{"pointer", Number(pointer)}},
                     fmt::format("the pointer is back at {}", Number(pointer)));
}

absl::Status ReloadSources(const Invocation& call, const Consumer& consumer) {
  const std::vector<std::string>& sources = call.Texts("--source");
  DQ_TRY(consumer.Reload(sources));
  return call.Report(
      {{"name", consumer.subscription()}, {"sources", Json::ArrayOf(sources)}},
      fmt::format("the next request of {} replaces the rows of {}",
                  consumer.subscription(), absl::StrJoin(sources, ", ")));
}

absl::Status RunReset(const Invocation& call) {
  const std::string name = call.Text("NAME");
  DQ_ASSIGN(const Client client, call.Connect());
  Consumer consumer(client, name);
  DQ_TRY(consumer.Describe().status());
  if (call.Has("--source")) {
    return ReloadSources(call, consumer);
  }
  DQ_TRY(call.Confirm(fmt::format(
      "Drop the init and the pointer of {}, so that it starts over?", name)));
  DQ_TRY(consumer.Reset());
  return call.Report(
      {{"name", name}},
      fmt::format("subscription {} reset; its next request is an init", name));
}

std::vector<Flag> WithRequestFlags(std::vector<Flag> flags) {
  flags.insert(
      flags.begin(),
      {SubscriptionArgument(),
       {"REQUEST", "", "Its id (default: the unconfirmed one)",
        Flag::Type::kNumber},
       {"--attempt", "N", "Refuse if it was repeated after this attempt",
        Flag::Type::kNumber}});
  return flags;
}

}  // namespace

Command SubscribeCommand() {
  return {
      .name = "subscribe",
      .summary = "Create or alter a subscription",
      .flags = {SubscriptionArgument(),
                {.name = "SOURCE",
                 .help = "Its DataSources, in the order of delivery",
                 .required = true,
                 .repeated = true},
                {.name = "--images",
                 .value = "FORM",
                 .help = "native (the default), full, after or additive",
                 .repeated = true},
                {.name = "--fields",
                 .value = "A,B",
                 .help = "Deliver only these fields",
                 .repeated = true},
                WhereFlag("Deliver only these rows"),
                {.name = "--hash",
                 .value = "FIELD",
                 .help = "Deliver this field as a keyed hash. Repeatable",
                 .repeated = true},
                {"--hash-key-file", "FILE",
                 "Holds the key of those hashes: 16 to 1,024 bytes"},
                {"--alter", "",
                 "This is the whole new definition of an existing one"},
                {"--no-data", "", "With --alter: move no rows for the change"},
                JsonFlag()},
      .examples = {"deltaq subscribe dwh orders",
                   "deltaq subscribe plant orders --where WERKS=1000",
                   "deltaq subscribe sums orders --images additive",
                   "deltaq subscribe dwh hdr itm --images hdr=after",
                   "deltaq subscribe dwh hdr itm --where itm.WERKS=1000..1999",
                   "deltaq subscribe lab kna1 --hash NAME1 --hash-key-file k",
                   "deltaq subscribe dwh hdr itm kna1 --alter"},
      .run = RunSubscribe};
}

Command UnsubscribeCommand() {
  return {.name = "unsubscribe",
          .summary = "Delete a subscription",
          .flags = {SubscriptionArgument(), YesFlag(), JsonFlag()},
          .examples = {"deltaq unsubscribe dwh"},
          .run = RunUnsubscribe};
}

Command AckCommand() {
  return {.name = "ack",
          .summary = "Confirm a request, and so move the pointer",
          .flags = WithRequestFlags({JsonFlag()}),
          .examples = {"deltaq pull dwh > delta.csv && my-load delta.csv && "
                       "deltaq ack dwh"},
          .run = RunAck};
}

Command FailCommand() {
  return {.name = "fail",
          .summary = "Mark a request as failed; it can be repeated",
          .flags = WithRequestFlags(
              {{"--message", "TEXT", "What went wrong"}, JsonFlag()}),
          .examples = {"deltaq fail dwh --message 'the table is locked'"},
          .run = RunFail};
}

Command RewindCommand() {
  return {.name = "rewind",
          .summary = "Set the pointer back to the end of an earlier request",
          .flags = {SubscriptionArgument(),
                    {.name = "--to",
                     .value = "REQUEST",
                     .help = "A confirmed request, as deltaq requests lists it",
                     .type = Flag::Type::kNumber,
                     .required = true},
                    JsonFlag()},
          .examples = {"deltaq rewind dwh --to 1772368200000000"},
          .run = RunRewind};
}

Command ResetCommand() {
  return {.name = "reset",
          .summary = "Drop a subscription's init, so that a new one can follow",
          .flags = {SubscriptionArgument(),
                    {.name = "--source",
                     .value = "SOURCE",
                     .help = "Reload only this DataSource; the others go on",
                     .repeated = true},
                    YesFlag(),
                    JsonFlag()},
          .examples = {"deltaq reset dwh", "deltaq reset dwh --source itm"},
          .run = RunReset};
}

}  // namespace deltaq::cli
