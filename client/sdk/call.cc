#include "client/sdk/call.h"

#include "base/utf8.h"
#include "client/sdk/retry.h"
#include "fmt/format.h"

namespace deltaq {

absl::Status CallUntilAnswered(ServerPool& pool, CallLength length,
                               const std::stop_token& stop,
                               const Attempt& attempt) {
  Retry retry(pool, stop);
  while (true) {
    const std::shared_ptr<Endpoint> endpoint = pool.Current();
    grpc::ClientContext context;
    pool.Authorize(context);
    if (length == CallLength::kBrief) {
      context.set_deadline(DeadlineIn(pool.options().timeout));
    }
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    absl::Status status = pool.StatusOf(attempt(*endpoint, context), context);
    if (status.ok()) {
      return status;
    }
    DQ_TRY(retry.After(*endpoint, status));
  }
}

std::chrono::system_clock::time_point DeadlineIn(absl::Duration duration) {
  return absl::ToChronoTime(absl::Now() + duration);
}

absl::Status CheckUtf8(std::string_view field, std::string_view text) {
  if (utf8::IsValid(text)) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kInvalidArgument,
      fmt::format("{} \"{}\" is not UTF-8", field, utf8::ReplaceInvalid(text)));
}

absl::Status CheckUtf8(const google::protobuf::Message& message) {
  using Descriptor = google::protobuf::FieldDescriptor;
  const auto& reflection = *message.GetReflection();
  std::vector<const Descriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const Descriptor* field : fields) {
    const bool many = field->is_repeated();
    const int count = many ? reflection.FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      if (field->type() == Descriptor::TYPE_STRING) {
        DQ_TRY(CheckUtf8(field->name(),
                         many ? reflection.GetRepeatedString(message, field, i)
                              : reflection.GetString(message, field)));
      } else if (field->type() == Descriptor::TYPE_MESSAGE) {
        DQ_TRY(CheckUtf8(many ? reflection.GetRepeatedMessage(message, field, i)
                              : reflection.GetMessage(message, field)));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq
