#include "server/grpc/grpc_call.h"

#include <memory>

#include "base/try.h"
#include "deltaq/errors.h"
#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/consumer.pb.h"
#include "deltaq/v1/producer.pb.h"
#include "fmt/format.h"
#include "google/protobuf/io/coded_stream.h"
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

// Skips an encoded message, and takes the number of its values from `room`.
// Returns false if they are more than that, or if the message is malformed.
bool SkipValues(google::protobuf::io::CodedInputStream& in,
                const google::protobuf::Descriptor& type, int64_t& room) {
  // The low three bits of a tag. Our messages have no groups and no fixed32.
  enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kWithLength = 2 };
  while (const uint32_t tag = in.ReadTag()) {
    const auto* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    uint64_t number = 0;
    int length = 0;
    bool skipped = false;
    if ((tag & 7) == kVarint) {
      skipped = in.ReadVarint64(&number);
    } else if ((tag & 7) == kFixed64) {
      skipped = in.ReadLittleEndian64(&number);
    } else if ((tag & 7) != kWithLength || !in.ReadVarintSizeAsInt(&length)) {
      return false;
    } else if (field != nullptr && field->message_type() != nullptr) {
      const auto outer = in.PushLimit(length);
      skipped = SkipValues(in, *field->message_type(), room);
      in.PopLimit(outer);
    } else {
      // Each byte of a packed list can be a value.
      room -= field != nullptr && field->is_packable() ? length : 0;
      skipped = in.Skip(length);
    }
    if (!skipped || --room < 0) {
      return false;
    }
  }
  return true;
}

// Parsed, a message of empty values takes 50 times its size. So this looks at
// a large message before it is parsed.
absl::Status CheckLargeMessage(grpc::ByteBuffer& message,
                               const google::protobuf::Descriptor& type,
                               const ParseLimits& limits) {
  if (message.Length() <= limits.bytes) {
    return absl::OkStatus();
  }
  grpc::ProtoBufferReader bytes(&message);
  google::protobuf::io::CodedInputStream in(&bytes);
  auto room = static_cast<int64_t>(limits.values);
  if (SkipValues(in, type, room)) {
    return absl::OkStatus();
  }
  return Error(Reason::kLimitExceeded,
               fmt::format("the message has {} bytes, over the limit of {} "
                           "(max_message_bytes); upload its records in smaller "
                           "packages",
                           message.Length(), limits.bytes));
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

  absl::Status ParseMessage(Message& message) override {
    DQ_TRY(CheckLargeMessage(incoming_, *message.GetDescriptor(), limits_));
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
  const ParseLimits limits_;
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
