#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/definitions/definition_file.h"
#include "client/definitions/infer_database.h"
#include "client/definitions/infer_file.h"
#include "client/definitions/infer_odata.h"
#include "client/odata/address.h"

namespace deltaq::cli {
namespace {

absl::Status RunSourceInfer(const Invocation& call) {
  definitions::Proposal proposal{.name = call.Text("--name"),
                                 .process = call.Text("--process"),
                                 .warn = Warn};
  for (const std::string& list : call.Texts("--key")) {
    for (const auto key : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      proposal.key.emplace_back(key);
    }
  }
  const std::string from = call.Text("FILE");
  if (odata::IsUrl(from)) {
    if (call.Has("--table") || call.Has("--query")) {
      return UsageError("an OData URL takes neither --table nor --query");
    }
    DQ_ASSIGN(const DataSource source,
              definitions::InferFromOData(proposal, from));
    return Print(definitions::FormatDefinition(source));
  }
  const bool database = from.starts_with("sqlite:") ||
                        from.starts_with("odbc:") ||
                        from.find("://") != std::string::npos;
  if (call.Has("--table") + call.Has("--query") != (database ? 1 : 0)) {
    return UsageError(
        "a database's URL takes either --table or --query, and a file neither");
  }
  DQ_ASSIGN(const files::FileSettings settings, call.FileSettings());
  DQ_ASSIGN(
      const DataSource source,
      database ? definitions::InferFromDatabase(
                     proposal, from, call.Text("--table"), call.Text("--query"))
               : definitions::InferFromFile(proposal, from, settings));
  return Print(definitions::FormatDefinition(source));
}

}  // namespace

Command SourceInferCommand() {
  return {
      .name = "source infer",
      .summary = "Propose a definition from a file, a table or a query",
      .flags = WithFileFlags({
          {.name = "FILE",
           .help = "A CSV, JSON or .xlsx file, or the URL of a database or an "
                   "OData entity set",
           .required = true},
          {.name = "--name",
           .value = "NAME",
           .help = "The DataSource's name",
           .required = true},
          {.name = "--key",
           .value = "A,B",
           .help = "The columns that identify a row; with them, it keeps state",
           .repeated = true},
          {"--process", "PROCESS",
           "The delta process; default: one that takes the data"},
          {"--table", "TABLE", "The database's table or view"},
          {"--query", "SQL", "A query on the database"},
      }),
      .examples =
          {"deltaq source infer orders.csv --name orders --key VBELN > "
           "orders.toml",
           "deltaq source infer sqlite:erp.db --table vbak --name orders "
           "--key VBELN"},
      .run = RunSourceInfer};
}

}  // namespace deltaq::cli
