#pragma once

// With several DataSources, a flag's value may name one of them.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/command.h"
#include "deltaq/subscription.h"

namespace deltaq::cli {

// Reads a repeated flag, such as `--as cube --as hdr=dso`, by DataSource. A
// value without a name is for all that have none of their own. A DataSource
// that gets no value is left out.
absl::StatusOr<std::map<std::string, std::string>> ValuesBySource(
    const Invocation& call, const std::string& flag,
    const std::vector<std::string>& sources);

// Reads a repeated flag of the form `--hash NAME --hash hdr.EMAIL`, by
// DataSource. A field without a DataSource is for all of them.
absl::StatusOr<std::map<std::string, std::vector<std::string>>> FieldsBySource(
    const Invocation& call, const std::string& flag,
    const std::vector<std::string>& sources);

Flag WhereFlag(std::string help);

// Reads `--where WERKS=1000 --where itm.MATNR~A*`, by DataSource. An expression
// without a name is for all of them. Every DataSource has an entry.
absl::StatusOr<std::map<std::string, std::vector<Range>>> SelectionsBySource(
    const Invocation& call, const std::vector<std::string>& sources);

}  // namespace deltaq::cli
