#include "server/grpc/parsed_size.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace deltaq::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// Skips through an encoded message, and adds up what its values will take.
class ValueCounter {
 public:
  ValueCounter(grpc::ByteBuffer& message, size_t max_values,
               size_t max_added_bytes)
      : bytes_(&message),
        in_(&bytes_),
        max_values_(max_values),
        max_added_bytes_(max_added_bytes) {}

  // Returns false if the message is malformed or beyond a limit.
  bool SkipMessage(const Descriptor& type) {
    // Most tags repeat the one before.
    uint32_t known_tag = 0;
    const FieldDescriptor* field = nullptr;
    while (const uint32_t tag = in_.ReadTag()) {
      if (std::exchange(known_tag, tag) != tag) {
        field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
      }
      ++values_;
      if (!SkipValue(tag & 7, field) || has_too_many_values() ||
          takes_too_much()) {
        return false;
      }
    }
    return true;
  }

  bool has_too_many_values() const { return values_ > max_values_; }
  bool takes_too_much() const { return size_.added_bytes > max_added_bytes_; }
  const ParsedSize& size() const { return size_; }

 private:
  // Our messages have no groups.
  enum WireType : uint8_t {
    kVarint = 0,
    kFixed64 = 1,
    kWithLength = 2,
    kFixed32 = 5
  };
  // What the library allocates, with the pointer to it.
  static constexpr size_t kMessageBytes = 128;
  static constexpr size_t kStringBytes = 48;
  static constexpr size_t kNumberBytes = 8;
  static constexpr size_t kUnknownFieldBytes = 32;

  bool SkipValue(uint32_t wire_type, const FieldDescriptor* field) {
    const bool is_text = field != nullptr &&
                         field->cpp_type() >= FieldDescriptor::CPPTYPE_STRING;
    // A value in the wrong form is kept as an unknown field.
    if (field == nullptr ||
        (is_text != (wire_type == kWithLength) && !field->is_packable())) {
      size_.added_bytes += kUnknownFieldBytes;
      size_.has_unknown_fields = true;
    }
    if (wire_type == kWithLength) {
      return SkipWithLength(field);
    }
    size_.added_bytes += kNumberBytes;
    uint64_t number = 0;
    return wire_type == kVarint
               ? in_.ReadVarint64(&number)
               : (wire_type == kFixed64 || wire_type == kFixed32) &&
                     in_.Skip(wire_type == kFixed64 ? 8 : 4);
  }

  bool SkipWithLength(const FieldDescriptor* field) {
    int length = 0;
    if (!in_.ReadVarintSizeAsInt(&length)) {
      return false;
    }
    if (field != nullptr && field->message_type() != nullptr) {
      size_.added_bytes += kMessageBytes;
      const auto outer = in_.PushLimit(length);
      const bool skipped = SkipMessage(*field->message_type());
      in_.PopLimit(outer);
      return skipped;
    }
    // Each byte of a packed list can be a value.
    const size_t packed = field != nullptr && field->is_packable() ? length : 0;
    values_ += packed;
    size_.added_bytes += kStringBytes + packed * kNumberBytes;
    return in_.Skip(length);
  }

  grpc::ProtoBufferReader bytes_;
  google::protobuf::io::CodedInputStream in_;
  const size_t max_values_;
  const size_t max_added_bytes_;
  size_t values_ = 0;
  ParsedSize size_;
};

}  // namespace

absl::StatusOr<ParsedSize> MeasureParsedSize(grpc::ByteBuffer& message,
                                             const Descriptor& type,
                                             const ParseLimits& limits) {
  // This has room for any rows whose decoded size is within the limit.
  const size_t max_added_bytes = 16 * std::max(limits.bytes, size_t{16} << 20);
  ValueCounter counter(
      message, message.Length() > limits.bytes ? limits.values : SIZE_MAX,
      max_added_bytes);
  if (counter.SkipMessage(type)) {
    return counter.size();
  }
  if (counter.has_too_many_values()) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format(
            "the message has {} bytes, over the limit of {} "
            "(max_message_bytes); upload its records in smaller packages",
            message.Length(), limits.bytes));
  }
  if (counter.takes_too_much()) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format(
            "the message has so many values that it would take over {} bytes "
            "when parsed (see max_message_bytes); send fewer in each message",
            max_added_bytes));
  }
  return MalformedMessage(type);
}

absl::Status MalformedMessage(const Descriptor& type) {
  return Error(
      Reason::kInvalidArgument,
      fmt::format(
          "the message is not a valid {}; check that all its text is UTF-8",
          type.full_name()));
}

}  // namespace deltaq::server
