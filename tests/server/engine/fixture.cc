#include "tests/server/engine/fixture.h"

#include "base/try.h"
#include "fmt/format.h"

namespace deltaq::server {

void EngineTest::Restart() {
  rig.Crash();
  ASSERT_EQ(rig.Load(), absl::OkStatus());
  rig.RunTasks();
}

void EngineTest::Pause() {
  for (int tick = 0; tick < 2; ++tick) {
    ASSERT_EQ(engine().Tick(), absl::OkStatus());
    rig.RunTasks();
  }
}

absl::StatusOr<v1::PurgeResponse> EngineTest::Salvage() {
  DQ_TRY(rig.Load(/*for_salvage=*/true));
  return engine().Salvage();
}

absl::Status EngineTest::Apply(const std::string& source,
                               const std::string& process,
                               const std::string& options,
                               const std::string& figure) {
  return engine()
      .ApplySource(FromText<v1::ApplySourceRequest>(fmt::format(
          R"(source {{ name: "{}" process: "{}"
               fields {{ name: "K" type: "int" key: true }}
               fields {{ name: "C" type: "text" selection: true }}
               fields {{ name: "Q" type: "int" key_figure: true {} }} {} }})",
          source, process, figure, options)))
      .status();
}

absl::Status EngineTest::Subscribe(const std::string& name,
                                   const std::string& sources) {
  return engine()
      .CreateSubscription(FromText<v1::CreateSubscriptionRequest>(fmt::format(
          R"(subscription {{ name: "{}" {} }})", name,
          sources.find('{') == std::string::npos
              ? fmt::format(R"(sources {{ source: "{}" }})", sources)
              : sources)))
      .status();
}

absl::StatusOr<v1::PushResponse> EngineTest::Push(const std::string& source,
                                                  const Lines& lines,
                                                  const std::string& options) {
  auto request = FromText<v1::PushRequest>(options);
  *request.mutable_luw()->add_records() = ToRecords(source, lines);
  return Push(std::move(request));
}

absl::StatusOr<v1::PushResponse> EngineTest::Push(v1::PushRequest request) {
  return rig.Await<v1::PushResponse>(
      [&](auto reply) { engine().Push(std::move(request), reply); });
}

absl::StatusOr<v1::PushResponse> EngineTest::Stream(const std::string& source,
                                                    const Lines& lines,
                                                    const std::string& header) {
  DQ_ASSIGN(const auto upload,
            engine().BeginUpload(FromText<v1::UploadHeader>(header)));
  for (const std::string& line : lines) {
    DQ_TRY(upload->Add(ToRecords(source, {line})));
  }
  return Commit(*upload);
}

absl::StatusOr<v1::PushResponse> EngineTest::Commit(Upload& upload) {
  return rig.Await<v1::PushResponse>(
      [&](auto reply) { upload.Commit({}, reply); });
}

absl::StatusOr<v1::ReverseResponse> EngineTest::Reverse(
    const std::string& source, uint64_t position) {
  v1::ReverseRequest request;
  request.set_source(source);
  request.set_position(position);
  return rig.Await<v1::ReverseResponse>(
      [&](auto reply) { engine().Reverse(request, reply); });
}

absl::StatusOr<v1::Request> EngineTest::Open(const std::string& subscription,
                                             const std::string& options) {
  auto request = FromText<v1::OpenRequest>(options);
  request.set_subscription(subscription);
  DQ_ASSIGN(const auto response, rig.Await<v1::OpenResponse>([&](auto reply) {
    engine().Open(request, reply);
  }));
  return response.request();
}

std::shared_ptr<void> EngineTest::Watch(const std::string& subscription,
                                        std::function<void()> wake) {
  WaitingOpen waiting{.wake = std::move(wake)};
  waiting.call.set_subscription(subscription);
  return engine().Watch(std::move(waiting));
}

absl::StatusOr<std::unique_ptr<Delivery>> EngineTest::BeginRead(
    const v1::Request& request, const std::string& cursor) {
  v1::ReadRequest read;
  read.set_subscription(request.subscription());
  read.set_request(request.id());
  read.set_attempt(request.attempt());
  read.set_cursor(cursor);
  return engine().Read(read);
}

absl::StatusOr<Lines> EngineTest::Read(const v1::Request& request,
                                       const std::string& cursor) {
  DQ_ASSIGN(const auto delivery, BeginRead(request, cursor));
  Lines lines;
  while (true) {
    DQ_ASSIGN(const auto package, delivery->Next());
    if (!package) {
      return lines;
    }
    const Lines more = ToLines(package->records().rows());
    lines.insert(lines.end(), more.begin(), more.end());
  }
}

absl::Status EngineTest::Acknowledge(const v1::Request& request) {
  v1::AcknowledgeRequest call;
  call.set_subscription(request.subscription());
  call.set_request(request.id());
  call.set_attempt(request.attempt());
  return engine().Acknowledge(call).status();
}

Lines EngineTest::Pull(const std::string& subscription,
                       const std::string& options) {
  const auto lines = [&]() -> absl::StatusOr<Lines> {
    DQ_ASSIGN(const v1::Request request, Open(subscription, options));
    if (request.id() == 0) {
      return Lines();
    }
    DQ_ASSIGN(Lines read, Read(request));
    DQ_TRY(Acknowledge(request));
    return read;
  }();
  return lines.value_or(Lines{Outcome(lines)});
}

v1::PurgeResponse EngineTest::Purge(const std::string& options) {
  v1::PurgeResponse response =
      engine().Purge(FromText<v1::PurgeRequest>(options)).value();
  rig.RunTasks();
  return response;
}

v1::SourceStatus EngineTest::SourceStatus(const std::string& source) {
  v1::ListSourcesRequest request;
  request.set_source(source);
  return engine().ListSources(request).value().sources(0);
}

v1::SubscriptionStatus EngineTest::SubscriptionStatus(
    const std::string& subscription) {
  v1::ListSubscriptionsRequest request;
  request.set_subscription(subscription);
  return engine().ListSubscriptions(request).value().subscriptions(0);
}

Lines EngineTest::Peek(const std::string& source, const std::string& options) {
  auto request = FromText<v1::ListRecordsRequest>(options);
  request.set_source(source);
  v1::Rows rows;
  do {
    const v1::ListRecordsResponse page = engine().ListRecords(request).value();
    for (const auto& record : page.records()) {
      *rows.add_rows() = record.row();
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return ToLines(rows);
}

}  // namespace deltaq::server
