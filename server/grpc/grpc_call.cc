#include "server/grpc/grpc_call.h"

#include <malloc.h>

#include <memory>

#include "base/try.h"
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
  GrpcCall(grpc::CallbackServerContext& context, ParseLimits limits)
      : Call(Kind::kClient, PeerOf(context)),
        context_(context),
        limits_(limits) {}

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

  void BreakOff() override { context_.TryCancel(); }

  absl::StatusOr<size_t> MeasureMessage(const Message& type) override {
    DQ_ASSIGN(incoming_size_,
              MeasureParsedSize(incoming_, *type.GetDescriptor(), limits_));
    return incoming_size_.added_bytes;
  }

  absl::Status ParseMessage(Message& message) override {
    // Otherwise each thread would keep the memory of its last such message.
    constexpr size_t kHeavyBytes = size_t{32} << 20;
    if (incoming_size_.added_bytes > kHeavyBytes) {
      malloc_trim(0);
    }
    if (!MessageCodec::Deserialize(&incoming_, &message).ok()) {
      return MalformedMessage(*message.GetDescriptor());
    }
    // A call may wait for long with its request. Only a copy frees their
    // memory.
    if (incoming_size_.has_unknown_fields) {
      message.DiscardUnknownFields();
      const std::unique_ptr<Message> copy(message.New());
      copy->CopyFrom(message);
      message.GetReflection()->Swap(&message, copy.get());
    }
    return absl::OkStatus();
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
  const ParseLimits limits_;
  // These belong to the one read and the one write that may be pending.
  grpc::ByteBuffer incoming_;
  ParsedSize incoming_size_;
  grpc::ByteBuffer outgoing_;
};

}  // namespace

std::vector<const google::protobuf::ServiceDescriptor*> ServiceDescriptors() {
  return {v1::PushRequest::descriptor()->file()->service(0),
          v1::OpenRequest::descriptor()->file()->service(0),
          v1::PurgeRequest::descriptor()->file()->service(0)};
}

GrpcDispatcher::GrpcDispatcher(Service& service, ParseLimits limits)
    : service_(service), limits_(limits) {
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
  const auto call = std::make_shared<GrpcCall>(*context, limits_);
  service_.Start(call, method->second, AuthorizationOf(*context));
  return call.get();
}

}  // namespace deltaq::server
