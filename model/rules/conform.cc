#include <utility>

#include "model/batch/internals.h"
#include "model/rules/definition_rules.h"

namespace deltaq {
namespace {

// For a decimal that has grown past 18 digits.
void CopyValues(const Column& from, Column& to) {
  for (size_t record = 0; record < from.size(); ++record) {
    Internals::Add(to, from.at(record));
    // A misfit reads as null, and must not become one.
    if (from.is_null(record)) {
      Internals::marks(to).back() = Internals::marks(from)[record];
    }
  }
}

}  // namespace

RecordBatch Conform(RecordBatch batch, const SchemaPtr& schema) {
  if (batch.schema_ptr() == schema) {
    return batch;
  }
  const size_t records = batch.size();
  const bool same_layout = batch.schema().id() == schema->id();
  RecordBatch conformed(schema);
  Internals::modes(conformed) = std::move(Internals::modes(batch));
  for (size_t field = 0; field < schema->size(); ++field) {
    Column& column = Internals::columns(conformed)[field];
    const std::optional<size_t> origin =
        same_layout ? field : batch.schema().Find((*schema)[field].name);
    if (!origin) {
      Internals::AddNulls(column, records);
    } else if (Internals::layout(batch.column(*origin)) ==
               Internals::layout(column)) {
      column = std::move(Internals::columns(batch)[*origin]);
    } else {
      CopyValues(batch.column(*origin), column);
    }
  }
  return conformed;
}

}  // namespace deltaq
