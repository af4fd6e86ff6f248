#include "server/state/kept_keys.h"

#include <xxhash.h>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/column_check.h"
#include "model/batch/key.h"
#include "server/format/keys.h"

namespace deltaq::server {

absl::Status KeptKeys::Add(const Definition& definition,
                           const RecordBatch& records) {
  // What the set spends on each key, beyond the key itself.
  constexpr size_t kEntryBytes = 96;
  for (const size_t index : records.schema().keys()) {
    const Field& field = records.schema()[index];
    if (const auto fault = FindFault(field, records.column(index))) {
      return Error(Reason::kInvalidArgument,
                   fmt::format("a kept row of {}, field {}: {}; if its key is "
                               "not known, keep all rows",
                               definition.name(), field.name, fault->problem));
    }
  }
  const std::string prefix = keys::RowPrefix(definition.id);
  const std::string& name = definition.name();
  const uint64_t seed = XXH3_64bits(name.data(), name.size());
  std::string key;
  for (size_t record = 0; record < records.size(); ++record) {
    key.clear();
    AppendKey(records, record, key);
    if (row_keys_.insert(prefix + key).second) {
      bytes_ += key.size() + kEntryBytes;
      hash_ += XXH3_64bits_withSeed(key.data(), key.size(), seed);
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
