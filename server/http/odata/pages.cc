#include "server/http/odata/pages.h"

#include <algorithm>
#include <utility>

#include "fmt/format.h"
#include "model/rules/selection.h"
#include "model/text/record_writer.h"
#include "server/http/odata/edm.h"
#include "server/http/request_reader.h"
#include "server/http/streamed_body.h"

namespace deltaq::server::odata {
namespace {

// Clients parse a page whole, so a page of large records ends early.
constexpr uint64_t kMaxPageBytes = 32 << 20;

v1::ReadRequest ReadRequestOf(const DataService& service,
                              const PageStart& start) {
  auto read = service.NewRequest<v1::ReadRequest>(
      start.is_tracked ? service.subscription : service.full_subscription);
  read.set_request(start.request);
  read.set_cursor(start.cursor);
  return read;
}

absl::StatusOr<SchemaPtr> SchemaOfRequest(const v1::Request& request) {
  if (request.sources_size() != 1) {
    return Error(Reason::kSubscriptionChanged,
                 "the subscription was altered to have several DataSources");
  }
  return SchemaOf(request.sources(0).fields());
}

// A refill discards a request's records, and its read then just ends. Only a
// change of the key, a type or the process can cause one.
absl::Status CheckNotRefilled(const DataService& service,
                              const v1::SourceView& view,
                              const Schema& schema) {
  const auto is_unchanged = [&](const Field& field) {
    const std::optional<size_t> now = service.schema->Find(field.name);
    return now && (*service.schema)[*now].type == field.type &&
           (*service.schema)[*now].key == field.key;
  };
  if (view.process() == service.source().process() &&
      (!view.whole_key() ||
       schema.keys().size() >= service.schema->keys().size()) &&
      !(service.status.awaits_snapshot() && service.status.unfilled()) &&
      std::ranges::all_of(schema.fields(), is_unchanged)) {
    return absl::OkStatus();
  }
  return Error(Reason::kSubscriptionChanged,
               "the DataSource's definition has changed");
}

HttpResponse HeadOf(const Page& page) {
  HttpResponse head = {.content_type = kJsonType,
                       .headers = {{"DataServiceVersion", "2.0"}}};
  if (!page.preference_applied.empty()) {
    head.headers.emplace_back("Preference-Applied", page.preference_applied);
  }
  return head;
}

std::string DeltaLink(const DataService& service, uint64_t request) {
  return fmt::format("{}{}?!deltatoken='{}'", service.root, service.entity_set,
                     DeltaTokenOf(request));
}

// Writes one page while it reads the request.
class PageWriter {
 public:
  PageWriter(const DataService& service, const Page& page)
      : service_(service),
        page_(page),
        body_(service.call.exchange, HeadOf(page)),
        next_(page.start),
        to_skip_(page.skip) {}

  absl::StatusOr<bool> Send() {
    body_.text() = R"({"d":{)";
    if (page_.with_count) {
      DQ_ASSIGN(const uint64_t count, CountRecords(service_, page_));
      body_.text() += fmt::format(R"("__count":"{}",)", count);
    }
    body_.text() += R"("results":[)";
    DQ_ASSIGN(const bool has_next, WriteRecords());
    body_.text() += ']';
    if (has_next || next_.is_tracked) {
      body_.text() += has_next ? R"(,"__next":)" : R"(,"__delta":)";
      text::AppendJsonString(
          has_next ? NextLink() : DeltaLink(service_, next_.request),
          body_.text());
    }
    body_.text() += "}}\n";
    DQ_TRY(body_.End());
    return has_next;
  }

 private:
  // Returns whether records are left for another page.
  absl::StatusOr<bool> WriteRecords() {
    DQ_ASSIGN(auto reader, RequestReader::Open(service_.call.client,
                                               ReadRequestOf(service_, next_)));
    DQ_ASSIGN(const SchemaPtr schema, SchemaOfRequest(reader.request()));
    DQ_ASSIGN(const Selection filter,
              Selection::Compile(*schema, page_.filter));
    DQ_TRY(CheckNotRefilled(service_, reader.request().sources(0), *schema));
    ChooseMembers(*schema);
    for (;;) {
      DQ_ASSIGN(const bool more, reader.Next());
      if (!more) {
        return false;
      }
      const RecordBatch& batch = reader.batch();
      for (; next_.offset < batch.size(); ++next_.offset) {
        if (!filter.Matches(batch, next_.offset)) {
          continue;
        }
        if (written_ == page_.top || IsFull()) {
          return written_ != page_.top;
        }
        DQ_TRY(WriteRecord(batch, next_.offset));
      }
      next_.offset -= batch.size();
      next_.cursor = reader.cursor();
      // The next step may list the delta token, so the records go out first.
      DQ_TRY(body_.Flush());
    }
  }

  bool IsFull() const {
    return written_ == next_.page_size || body_.total_bytes() > kMaxPageBytes;
  }

  void ChooseMembers(const Schema& schema) {
    for (size_t field = 0; field < schema.size(); ++field) {
      if (page_.fields.empty() || (next_.is_tracked && schema[field].key) ||
          std::ranges::count(page_.fields, schema[field].name) != 0) {
        std::string& name = members_.emplace_back(field, "").second;
        text::AppendJsonString(PropertyName(schema[field].name), name);
        name += ':';
      }
    }
  }

  absl::Status WriteRecord(const RecordBatch& batch, size_t record) {
    if (to_skip_ > 0) {
      --to_skip_;
      return absl::OkStatus();
    }
    std::string& out = body_.text();
    out += written_++ == 0 ? "\n{" : ",\n{";
    for (const auto& [field, name] : members_) {
      out += name;
      AppendValue(batch.schema()[field].type, batch.value(record, field), out);
      out += ',';
    }
    AppendImage(batch.mode(record), out);
    out += '}';
    return body_.FlushIfFull();
  }

  std::string NextLink() const {
    std::string link = fmt::format("{}{}?", service_.root, service_.entity_set);
    for (const char* option : {"$select", "$filter"}) {
      if (const auto value = service_.call.query.Find(option)) {
        link += fmt::format("{}={}&", option, PercentEncoded(*value));
      }
    }
    if (page_.top) {
      link += fmt::format("$top={}&", *page_.top - written_);
    }
    return link + "$skiptoken=" + next_.ToString();
  }

  const DataService& service_;
  const Page& page_;
  StreamedBody body_;
  // Follows the records as they are read.
  PageStart next_;
  uint64_t to_skip_;
  uint64_t written_ = 0;
  // Each field that is shown, with the text that comes before its value.
  std::vector<std::pair<size_t, std::string>> members_;
};

}  // namespace

absl::StatusOr<bool> SendPage(const DataService& service, const Page& page) {
  return PageWriter(service, page).Send();
}

absl::Status SendEmptyDelta(const DataService& service, const Page& page,
                            uint64_t request) {
  Json data = page.with_count ? Json{{"__count", "0"}} : Json::object();
  data["results"] = Json::array();
  data["__delta"] = DeltaLink(service, request);
  HttpResponse response = HeadOf(page);
  response.body = ToText({{"d", data}});
  service.call.exchange.Respond(std::move(response));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> CountRecords(const DataService& service,
                                      const Page& page) {
  v1::ReadRequest read = ReadRequestOf(service, page.start);
  read.clear_cursor();
  read.set_peek(true);
  DQ_ASSIGN(auto reader, RequestReader::Open(service.call.client, read));
  const v1::Request& request = reader.request();
  DQ_ASSIGN(const SchemaPtr schema, SchemaOfRequest(request));
  // The queue has counted the rows that it copied from the state.
  if (page.filter.empty() && !request.has_start() &&
      request.sources(0).has_state()) {
    return request.totals().records();
  }
  DQ_ASSIGN(const Selection filter, Selection::Compile(*schema, page.filter));
  for (uint64_t count = 0;;) {
    DQ_ASSIGN(const bool more, reader.Next());
    if (!more) {
      return count;
    }
    for (size_t record = 0; record < reader.batch().size(); ++record) {
      count += filter.Matches(reader.batch(), record) ? 1 : 0;
    }
  }
}

}  // namespace deltaq::server::odata
