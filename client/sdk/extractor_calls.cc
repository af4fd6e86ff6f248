// The calls of a Producer that only extractors make.

#include "base/utf8.h"
#include "client/sdk/call.h"
#include "client/sdk/retry.h"
#include "deltaq/producer.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

using Attachment = grpc::ClientReaderWriter<v1::ServeExtractorRequest,
                                            v1::ServeExtractorResponse>;

// Returns when the stream has ended.
void DoRuns(const ServedExtractor& extractor, Attachment& stream) {
  if (extractor.on_attached) {
    extractor.on_attached();
  }
  for (v1::ServeExtractorResponse order; stream.Read(&order);) {
    const absl::Status status = extractor.run(FromWire(order.time_limit()));
    v1::ServeExtractorRequest answer;
    answer.mutable_finished()->set_run(order.run());
    if (!status.ok()) {
      // An empty error would pass for a success.
      answer.mutable_finished()->set_error(
          status.message().empty() ? status.ToString()
                                   : utf8::ReplaceInvalid(MessageOf(status)));
    }
    stream.Write(answer);
  }
}

}  // namespace

absl::StatusOr<v1::GetExtractorResponse> Producer::GetExtractor(
    std::string_view source, std::string_view job,
    std::span<const std::string> ledger_entries) const {
  v1::GetExtractorRequest request;
  request.set_source(std::string(source));
  request.set_job(std::string(job));
  request.mutable_ledger_entries()->Add(ledger_entries.begin(),
                                        ledger_entries.end());
  return Call(*pool_, &v1::Producer::Stub::GetExtractor, request);
}

absl::StatusOr<std::map<std::string, std::string>> Producer::ListMemos(
    std::string_view source, std::string_view job) const {
  v1::ListMemosRequest request;
  request.set_source(std::string(source));
  request.set_job(std::string(job));
  std::map<std::string, std::string> memos;
  do {
    DQ_ASSIGN(v1::ListMemosResponse page,
              Call(*pool_, &v1::Producer::Stub::ListMemos, request));
    for (auto& [name, memo] : *page.mutable_memos()) {
      memos[name] = std::move(memo);
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return memos;
}

absl::Status Producer::FailExtractor(std::string_view source,
                                     std::string_view job,
                                     std::string_view message) const {
  v1::FailExtractorRequest request;
  request.set_source(std::string(source));
  request.set_job(std::string(job));
  request.set_message(utf8::ReplaceInvalid(message));
  return Call(*pool_, &v1::Producer::Stub::FailExtractor, request).status();
}

absl::Status Producer::ServeExtractor(const ServedExtractor& extractor,
                                      const std::stop_token& stop) const {
  v1::ServeExtractorRequest attach;
  attach.mutable_attach()->set_system(pool_->options().system);
  attach.mutable_attach()->set_source(extractor.source);
  attach.mutable_attach()->set_job(extractor.job);
  DQ_TRY(CheckUtf8(attach));

  Retry retry(*pool_, stop);
  absl::Status status;
  while (status.ok()) {
    const std::shared_ptr<Endpoint> endpoint = pool_->Current();
    grpc::ClientContext context;
    pool_->Authorize(context);
    const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
    const auto stream =
        endpoint->stub<v1::Producer::Stub>().ServeExtractor(&context);
    if (v1::ServeExtractorResponse confirmation;
        stream->Write(attach) && stream->Read(&confirmation)) {
      pool_->set_reached();
      retry.Reset();
      DoRuns(extractor, *stream);
    }
    status = pool_->StatusOf(stream->Finish(), context);
    status = retry.After(
        *endpoint, status.ok()
                       ? absl::UnavailableError("the server ended the stream")
                       : status);
  }
  return stop.stop_requested() ? absl::OkStatus() : status;
}

}  // namespace deltaq
