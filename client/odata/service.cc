#include "client/odata/service.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::odata {
namespace {

constexpr std::string_view kAcceptJson = "Accept: application/json";
constexpr std::string_view kTrackChanges = "odata.track-changes";
constexpr std::string_view kChangesAfter = "')/ChangesAfter";
constexpr size_t kMostListedTokens = 1'000'000;

// A refusal of the credentials may speak of a token too, so the status counts.
bool RefusesToken(const Response& response) {
  return response.status == 404 || response.status == 410 ||
         ((response.status == 400 || response.status == 500) &&
          absl::StrContains(
              absl::AsciiStrToLower(ParseErrorText(response.body)), "token"));
}

// Spells text for the inside of a string literal in a URL's path.
std::string EncodeLiteral(std::string_view literal) {
  std::string encoded;
  for (const char c : literal) {
    if (absl::ascii_isalnum(c) || c == '_' || c == '-') {
      encoded += c;
    } else {
      encoded += c == '\''
                     ? "%27%27"
                     : fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace

bool NeedsNewInit(const absl::Status& status) {
  return ReasonOf(status) == Reason::kPurged;
}

Service::Service(Settings settings, std::stop_token stop)
    : http_(std::move(settings), std::move(stop)) {}

absl::StatusOr<EntitySet> Service::FetchMetadata() {
  DQ_ASSIGN(const Response response, http_.Get(address().TargetOf("$metadata"),
                                               {"Accept: application/xml"}));
  if (response.status != 200) {
    return Refusal(response, "$metadata");
  }
  return ParseMetadata(response.body, address().set);
}

absl::Status Service::ReadFull(RecordDecoder& decoder) {
  return ReadRecords(address().SetTarget(), Request::kPlain, decoder).status();
}

absl::StatusOr<std::string> Service::ReadInit(RecordDecoder& decoder) {
  // A service may refuse this list to a user who has no subscription yet.
  const auto before = ListTokens();
  DQ_ASSIGN(std::string next,
            ReadRecords(address().SetTarget(), Request::kInit, decoder));
  if (next.empty()) {
    DQ_ASSIGN(next,
              FindNextToken(before.value_or(std::vector<std::string>()), ""));
  }
  return address().Hash() + " " + next;
}

absl::StatusOr<std::string> Service::ReadDelta(std::string_view cursor,
                                               RecordDecoder& decoder) {
  std::string_view target = cursor;
  if (!text::Consume(target, address().Hash() + " ") ||
      !target.starts_with('/')) {
    return Error(Reason::kPurged,
                 "the stored delta token is not one of this URL");
  }
  // A service that has sent no delta link before will probably send none now.
  std::optional<std::vector<std::string>> before;
  if (target.find(kChangesAfter) != std::string_view::npos) {
    if (auto listed = ListTokens(); listed.ok()) {
      before = *std::move(listed);
    }
  }
  DQ_ASSIGN(std::string next,
            ReadRecords(std::string(target), Request::kDelta, decoder));
  if (next.empty() && decoder.entities() == 0) {
    return std::string(cursor);
  }
  if (next.empty()) {
    DQ_ASSIGN(next, FindNextToken(before, target));
  }
  if (next == target && decoder.entities() > 0) {
    return Error(Reason::kExtractorFailed,
                 fmt::format("{} has sent changes without a new delta token, "
                             "so they would arrive again",
                             address().set));
  }
  return address().Hash() + " " + next;
}

absl::StatusOr<bool> Service::Terminate() {
  DQ_ASSIGN(const bool is_subscribed,
            Call("SubscribedTo" + address().set, "SubscribedFlag"));
  const absl::StatusOr<bool> has_ended =
      Call("TerminateDeltasFor" + address().set, "ResultFlag");
  // An init that has broken off may not count as a subscription, and still hold
  // records back.
  if (!is_subscribed) {
    return false;
  }
  DQ_TRY(has_ended.status());
  if (!*has_ended) {
    return Error(Reason::kExtractorFailed,
                 fmt::format("the service has not ended the subscription to {}",
                             address().set));
  }
  return true;
}

absl::StatusOr<std::string> Service::ReadPages(std::string target,
                                               Request request,
                                               const EntityVisitor& visit) {
  const std::string prefer = fmt::format(
      "Prefer: {}odata.maxpagesize={}",
      request == Request::kPlain ? "" : fmt::format("{}, ", kTrackChanges),
      http_.settings().page_size);
  // A circle of links is found by comparing each with an earlier one, which
  // moves on whenever the number of pages has doubled.
  std::string earlier_target;
  for (uint64_t page = 1;; ++page) {
    const std::string what =
        fmt::format("page {} of {}", page,
                    target.starts_with(address().root + "DeltaLinksOf") &&
                            request == Request::kPlain
                        ? "DeltaLinksOf" + address().set
                        : address().set);
    if (target == earlier_target) {
      return Error(Reason::kExtractorFailed,
                   fmt::format("{}: the link leads to an earlier page", what));
    }
    if (std::has_single_bit(page)) {
      earlier_target = target;
    }
    DQ_ASSIGN(Response response,
              http_.Get(target, {std::string(kAcceptJson), prefer}));
    if (response.status != 200) {
      const absl::Status refusal = Refusal(response, what);
      return page == 1 && request == Request::kDelta && RefusesToken(response)
                 ? Error(Reason::kPurged,
                         fmt::format("the delta token is no longer valid ({})",
                                     MessageOf(refusal)))
                 : refusal;
    }
    if (page == 1 && request == Request::kInit &&
        response.applied_preferences.find(kTrackChanges) == std::string::npos) {
      return Error(Reason::kUnsupported,
                   fmt::format("{} does not track changes: its answer lacks "
                               "Preference-Applied: {}. Read it with snapshots",
                               address().set, kTrackChanges));
    }
    absl::Status visited;
    const auto links = ParsePage(std::move(response.body), [&](Entity entity) {
      return visited = visit(entity);
    });
    DQ_TRY(visited);
    if (!links.ok()) {
      return Error(ReasonOf(links.status()),
                   fmt::format("{}: {}", what, MessageOf(links.status())));
    }
    const std::string& link = links->next.empty() ? links->delta : links->next;
    if (link.empty() || (links->next.empty() && request == Request::kPlain)) {
      return "";
    }
    // A relative path starts at the service's root, whatever was asked for.
    DQ_ASSIGN(target,
              address().Resolve(link.starts_with('?') ? target : address().root,
                                link));
    if (links->next.empty()) {
      return target;
    }
  }
}

absl::StatusOr<std::string> Service::ReadRecords(std::string target,
                                                 Request request,
                                                 RecordDecoder& decoder) {
  DQ_ASSIGN(std::string next,
            ReadPages(std::move(target), request,
                      [&](Entity entity) { return decoder.Add(entity); }));
  DQ_TRY(decoder.Finish());
  return next;
}

absl::StatusOr<std::vector<std::string>> Service::ListTokens() {
  std::vector<std::string> tokens;
  const auto note = [&](Entity entity) {
    const auto token =
        std::ranges::find(entity, "DeltaToken", &text::JsonMember::name);
    if (token == entity.end() || tokens.size() == kMostListedTokens) {
      return Error(Reason::kExtractorFailed,
                   fmt::format("DeltaLinksOf{} has an entry without a "
                               "DeltaToken, or over {} entries",
                               address().set, kMostListedTokens));
    }
    tokens.emplace_back(token->value.text);
    return absl::OkStatus();
  };
  DQ_TRY(ReadPages(address().TargetOf("DeltaLinksOf" + address().set),
                   Request::kPlain, note)
             .status());
  return tokens;
}

std::string Service::TargetAfter(const std::string& token) const {
  return address().TargetOf(fmt::format("DeltaLinksOf{}('{}{}", address().set,
                                        EncodeLiteral(token), kChangesAfter));
}

// Simply taking the newest token would skip the changes of another reader that
// has come in between.
absl::StatusOr<std::string> Service::FindNextToken(
    const std::optional<std::vector<std::string>>& before,
    std::string_view delta_target) {
  DQ_ASSIGN(std::vector<std::string> tokens, ListTokens());
  // A delta that is repeated ends at a token which was already listed.
  if (!before || (!delta_target.empty() && tokens == *before)) {
    if (tokens.size() < 2 ||
        delta_target.find(EncodeLiteral(tokens[tokens.size() - 2])) ==
            std::string_view::npos) {
      return Error(Reason::kPurged,
                   fmt::format("{} has sent no delta link, and its list of "
                               "tokens does not show where the delta has ended",
                               address().set));
    }
    return TargetAfter(tokens.back());
  }
  const absl::flat_hash_set<std::string> old(before->begin(), before->end());
  std::erase_if(tokens,
                [&](const std::string& token) { return old.contains(token); });
  if (tokens.size() != 1) {
    return Error(
        Reason::kUnavailable,
        fmt::format("{0} has sent no delta link, and DeltaLinksOf{0} has {1} "
                    "new tokens in place of one. No other reader may use the "
                    "same user and service",
                    address().set, tokens.size()));
  }
  return TargetAfter(tokens.front());
}

absl::StatusOr<bool> Service::Call(const std::string& function,
                                   std::string_view flag) {
  DQ_ASSIGN(const Response response, http_.Get(address().TargetOf(function),
                                               {std::string(kAcceptJson)}));
  if (response.status != 200) {
    return Refusal(response, function);
  }
  const std::optional<bool> value = ParseFlag(response.body, function, flag);
  if (!value) {
    return Error(Reason::kExtractorFailed,
                 fmt::format("the answer of {} has no {}", function, flag));
  }
  return *value;
}

absl::Status Service::Refusal(const Response& response,
                              std::string_view what) const {
  std::string message = fmt::format("{}: {} has answered with HTTP {}", what,
                                    address().origin, response.status);
  if (const std::string said = ParseErrorText(response.body); !said.empty()) {
    message += ", " + said;
  }
  if (response.status == 401) {
    message += fmt::format(
        ". Name the user in the URL, as in odata:https://USER@HOST/..., and "
        "check the password. {}",
        kWherePasswordBelongs);
  }
  const bool may_pass = response.status == 408 || response.status == 429 ||
                        response.status >= 500;
  return Error(may_pass ? Reason::kUnavailable : Reason::kExtractorFailed,
               message);
}

}  // namespace deltaq::odata
