#include "server/grpc/grpc_call.h"

#include <memory>

#include "deltaq/errors.h"
#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/consumer.pb.h"
#include "deltaq/v1/producer.pb.h"
#include "fmt/format.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "server/grpc/grpc_error.h"

namespace deltaq::server {
namespace {

using MessageCodec = grpc::SerializationTraits<google::protobuf::MessageLite>;

std::string_view AuthorizationOf(const grpc::CallbackServerContext& context) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) {
    return {};
  }
  return {header->second.data(), header->second.size()};
}

std::string PeerOf(const grpc::CallbackServerContext& context) {
  std::string peer = context.peer();
  if (const auto tls = context.auth_context()) {
    for (const auto& name :
         tls->FindPropertyValues(GRPC_X509_CN_PROPERTY_NAME)) {
      peer.append(" with certificate ").append(name.data(), name.size());
    }
  }
  return peer;
}

// A call whose messages travel over gRPC.
class GrpcCall final : public Call, public grpc::ServerGenericBidiReactor {
 public:
  explicit GrpcCall(grpc::CallbackServerContext& context)
      : Call(Kind::kClient, PeerOf(context)), context_(context) {}

 private:
  void StartReading() override { StartRead(&incoming_); }

  void StartWriting(const Message& message) override {
    StartWrite(Serialize(message));
  }

  void StartFinishing(const absl::Status& status,
                      const Message* response) override {
    if (response != nullptr) {
      StartWriteAndFinish(Serialize(*response), {}, grpc::Status::OK);
    } else {
      grpc::ServerGenericBidiReactor::Finish(ToGrpcStatus(status, context_));
    }
  }

  absl::Status ParseMessage(Message& message) override {
    if (MessageCodec::Deserialize(&incoming_, &message).ok()) {
      return absl::OkStatus();
    }
    return Error(Reason::kInvalidArgument,
                 fmt::format("the message is not a valid {}; check that all "
                             "its text is UTF-8",
                             message.GetTypeName()));
  }

  void OnReadDone(bool received) override {
    if (received) {
      OnMessage(incoming_.Length());
    } else if (context_.IsCancelled()) {
      OnReadFailed();
    } else {
      OnEndOfMessages();
    }
  }

  void OnWriteDone(bool written) override { OnWritten(written); }
  void OnCancel() override { OnCancelled(); }
  void OnDone() override { OnClosed(); }

  const grpc::ByteBuffer* Serialize(const Message& message) {
    outgoing_.Clear();
    bool owned = false;
    MessageCodec::Serialize(message, &outgoing_, &owned);
    return &outgoing_;
  }

  // gRPC destroys it after OnDone.
  grpc::CallbackServerContext& context_;
  // These belong to the one read and the one write that may be pending.
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
};

}  // namespace

std::vector<const google::protobuf::ServiceDescriptor*> ServiceDescriptors() {
  return {v1::PushRequest::descriptor()->file()->service(0),
          v1::OpenRequest::descriptor()->file()->service(0),
          v1::PurgeRequest::descriptor()->file()->service(0)};
}

GrpcDispatcher::GrpcDispatcher(Service& service) : service_(service) {
  for (const auto* descriptor : ServiceDescriptors()) {
    for (int i = 0; i < descriptor->method_count(); ++i) {
      const std::string& name = descriptor->method(i)->name();
      methods_[fmt::format("/{}/{}", descriptor->full_name(), name)] = name;
    }
  }
}

grpc::ServerGenericBidiReactor* GrpcDispatcher::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  const auto method = methods_.find(context->method());
  if (method == methods_.end()) {
    // The base class answers UNIMPLEMENTED.
    return CallbackGenericService::CreateReactor(context);
  }
  const auto call = std::make_shared<GrpcCall>(*context);
  service_.Start(call, method->second, AuthorizationOf(*context));
  return call.get();
}

}  // namespace deltaq::server
