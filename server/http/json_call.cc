#include "server/http/json_call.h"

#include <memory>
#include <utility>

#include "base/check.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "google/protobuf/util/json_util.h"

namespace deltaq::server {
namespace {

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  std::string json;
  const auto status =
      google::protobuf::util::MessageToJsonString(message, &json);
  if (!status.ok()) {
    return absl::InternalError(status.ToString());
  }
  return json;
}

// A call whose one request has already arrived, as JSON.
class JsonCall final : public Call {
 public:
  JsonCall(Threads& threads, std::string peer, std::string body,
           std::function<void(absl::StatusOr<std::string>)> done)
      : Call(Kind::kMonitor, std::move(peer)),
        threads_(threads),
        body_(std::move(body)),
        done_(std::move(done)) {}

 private:
  void StartReading() override {
    threads_.Post(Pool::kMonitor, [this, keep_alive = shared_from_this()] {
      OnMessage(body_.size());
    });
  }

  void StartWriting(const Message&) override {
    DQ_CHECK(false, "a JSON call has one response, and no stream");
  }

  void StartFinishing(const absl::Status& status,
                      const Message* response) override {
    std::exchange(done_, {})(response != nullptr ? ToJson(*response) : status);
    threads_.Post(Pool::kMonitor,
                  [this, keep_alive = shared_from_this()] { OnClosed(); });
  }

  absl::Status ParseMessage(Message& message) override {
    // A request without fields needs no body.
    if (message.GetDescriptor()->field_count() == 0 ||
        google::protobuf::util::JsonStringToMessage(body_, &message).ok()) {
      return absl::OkStatus();
    }
    return Error(Reason::kInvalidArgument,
                 fmt::format("the body is not a valid {} in JSON",
                             message.GetTypeName()));
  }

  Threads& threads_;
  const std::string body_;
  std::function<void(absl::StatusOr<std::string>)> done_;
};

}  // namespace

void StartJsonCall(Service& service, std::string_view method,
                   HttpRequest request,
                   std::function<void(absl::StatusOr<std::string>)> done) {
  service.Start(
      std::make_shared<JsonCall>(service.threads(), std::move(request.peer),
                                 std::move(request.body), std::move(done)),
      method, request.authorization);
}

}  // namespace deltaq::server
