#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deltaq/errors.h"

namespace deltaq {

class ServerPool;

struct ClientOptions {
  // HOST:PORT of one server, or of several that share a store. The client finds
  // the owner of the source system, and follows it when it changes.
  std::vector<std::string> servers = {"127.0.0.1:7407"};
  std::string system = "default";
  std::string token;

  // Naming any of the three PEM files also turns TLS on. Without `tls_ca`, the
  // machine's own authorities are trusted. The other two are for mutual TLS.
  bool tls = false;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;

  // How long a call is retried after its first UNAVAILABLE. May be infinite.
  absl::Duration retry_for = absl::Seconds(30);
  // Takes the place of `retry_for` until a server has been reached once, so
  // that a wrong address is reported soon.
  absl::Duration connect_for = absl::Seconds(3);
  // How long a live server may take over one answer. It does not bound work
  // that grows with the data, such as an upload, an init or a backup.
  absl::Duration timeout = absl::Seconds(60);
  // Called with each error that is about to be retried, on the calling thread.
  std::function<void(const absl::Status&)> on_retry;
};

// Connects a Producer, a Consumer or an Admin to one source system. Copies
// share their connections. Thread-safe.
class Client {
 public:
  // Checks the options and reads the TLS files. The first call connects.
  static absl::StatusOr<Client> Create(ClientOptions options = {});

 private:
  friend class Admin;
  friend class Consumer;
  friend class JobReporter;
  friend class Producer;

  explicit Client(std::shared_ptr<ServerPool> pool);

  std::shared_ptr<ServerPool> pool_;
};

// The call was given up because no server answered it.
bool IsUnreachable(const absl::Status& status);

// The push was given up without an answer: its LUW is stored whole or not at
// all. After any other error of a push, the LUW is not stored.
bool IsOutcomeUnknown(const absl::Status& status);

}  // namespace deltaq
