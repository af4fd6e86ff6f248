#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/admin.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

absl::Status RunDatabaseAdd(const Invocation& call) {
  const std::string name = call.Text("NAME");
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto response,
            Admin(client).AddDatabase(name, call.Text("URL")));
  return call.Report(
      {{"name", name}, {"added", response.added()}},
      response.added()
          ? fmt::format("added database {}", name)
          : fmt::format("the cluster has database {} already", name));
}

absl::Status RunDatabaseList(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto server, Admin(client).DescribeServer());
  if (call.Has("--json")) {
    return Print({{"databases", DatabasesJson(server)}});
  }
  if (server.databases().empty()) {
    Say("This server keeps its data in its own folder.");
    return absl::OkStatus();
  }
  return Print(DatabasesTable(server).ToString());
}

absl::Status RunDatabaseMove(const Invocation& call) {
  const std::string database = call.Text("--to");
  const std::string system = call.Text("--system", "default");
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_ASSIGN(const auto response, Admin(client).MoveSystem(database));
  const int64_t pause = absl::ToInt64Milliseconds(FromWire(response.pause()));
  return call.Report(
      {{"system", system},
       {"database", database},
       {"moved", response.moved()},
       {"copied_bytes", response.copied_bytes()},
       {"pause_ms", pause}},
      response.moved()
          ? fmt::format("moved source system {} to database {}: copied {}, and "
                        "paused for {} ms",
                        system, database, Size(response.copied_bytes()), pause)
          : fmt::format("source system {} is in database {}", system,
                        database));
}

}  // namespace

Command DatabaseAddCommand() {
  return {.name = "database add",
          .summary = "Add an empty PostgreSQL database to the cluster",
          .flags = {{.name = "NAME",
                     .help = "What the cluster is to call it",
                     .required = true},
                    {.name = "URL",
                     .help = "How every server reaches it, without a password",
                     .required = true},
                    JsonFlag()},
          .examples = {"deltaq database add second "
                       "postgresql://deltaq@db4,db5,db6/deltaq"},
          .run = RunDatabaseAdd};
}

Command DatabaseListCommand() {
  return {.name = "database list",
          .summary = "List the cluster's databases and their source systems",
          .flags = {JsonFlag()},
          .examples = {"deltaq database list"},
          .run = RunDatabaseList};
}

Command DatabaseMoveCommand() {
  return {.name = "database move",
          .summary = "Move a source system to another database while it serves",
          .flags = {{.name = "--to",
                     .value = "DATABASE",
                     .help = "Where the source system of --system is to go",
                     .required = true},
                    JsonFlag()},
          .examples = {"deltaq database move --system erp --to second"},
          .run = RunDatabaseMove};
}

}  // namespace deltaq::cli
