// The flags that say which server to call, and how.

#include <atomic>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/cli/command_line.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::StatusOr<std::string> TokenOf(const Invocation& call) {
  if (!call.Has("--token-file")) {
    return call.Text("--token");
  }
  const std::string path = call.Text("--token-file");
  std::ifstream file(path);
  std::string token;
  if (!(file >> token)) {
    return UsageError("cannot read a token from " + path);
  }
  return token;
}

// Says why a command is taking long, but not for every try. A command that will
// soon give up on a server says it then.
void SayRetry(const absl::Status& error, bool is_patient) {
  static std::atomic<int64_t> last_said = 0;
  if (ReasonOf(error) == Reason::kNotOwner ||
      (IsUnreachable(error) && !is_patient)) {
    return;
  }
  if (const int64_t now = absl::ToUnixSeconds(absl::Now());
      now >= last_said + 30) {
    last_said = now;
    Say(fmt::format("deltaq: {}; trying again", MessageOf(error)));
  }
}

}  // namespace

std::vector<Flag> ConnectionFlags() {
  return {
      {"--server", "HOST:PORT,...",
       "The server, or several of a cluster "
       "(default 127.0.0.1:7407)"},
      {"--system", "NAME", "The source system (default \"default\")"},
      {"--token", "TOKEN", "The access token"},
      {"--token-file", "FILE", "Read the token from this file instead"},
      {"--tls", "", "Use TLS, and trust this machine's authorities"},
      {"--tls-ca", "FILE", "Use TLS, and trust this authority"},
      {"--tls-cert", "FILE", "The client's certificate, for mutual TLS"},
      {"--tls-key", "FILE", "Its private key"},
      {"--retry-for", "DURATION",
       "How long to retry a server that is lost or busy (default 30s)",
       Flag::Type::kDuration},
  };
}

absl::StatusOr<Client> Invocation::Connect(bool lasting,
                                           bool awaits_start) const {
  ClientOptions options;
  if (Has("--server")) {
    options.servers = absl::StrSplit(Text("--server"), ',');
    for (std::string& server : options.servers) {
      absl::StripAsciiWhitespace(&server);
    }
  }
  // An unset variable in a script must not lead to the default system.
  if (Has("--system") && Text("--system").empty()) {
    return UsageError("--system is empty");
  }
  options.system = Text("--system", options.system);
  DQ_ASSIGN(options.token, TokenOf(*this));
  options.tls = Has("--tls");
  options.tls_ca = Text("--tls-ca");
  options.tls_cert = Text("--tls-cert");
  options.tls_key = Text("--tls-key");
  options.retry_for =
      Duration("--retry-for")
          .value_or(lasting ? absl::InfiniteDuration() : options.retry_for);
  options.connect_for = absl::Seconds(awaits_start ? 30 : 2);
  // A small push can queue behind the commit of a large snapshot.
  options.timeout = absl::Minutes(10);
  options.on_retry = [lasting, awaits_start](const absl::Status& error) {
    SayRetry(error, lasting || awaits_start);
  };
  absl::StatusOr<Client> client = Client::Create(std::move(options));
  if (!client.ok()) {
    return UsageError(MessageOf(client.status()));
  }
  return client;
}

}  // namespace deltaq::cli
