#include "client/pipeline/target_enums.h"

#include <algorithm>

#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

absl::Status CreateEnum(sql::Connection& target, const EnumMemo& type) {
  const std::string schema = target.Quote(type.schema());
  const std::string name = schema + "." + target.Quote(type.name());
  DQ_ASSIGN(const auto found,
            target.Fetch("SELECT to_regnamespace($1), (SELECT typtype FROM "
                         "pg_type WHERE oid = to_regtype($2))",
                         {std::string_view(schema), std::string_view(name)}));
  if (!found[0][0]) {
    DQ_TRY(target.Run("CREATE SCHEMA " + schema));
  }
  if (!found[0][1]) {
    DQ_TRY(target.Run(fmt::format("CREATE TYPE {} AS ENUM ()", name)));
  } else if (found[0][1] != "e") {
    // The user has made a type of that name, and the loader checks its values.
    return absl::OkStatus();
  }
  DQ_ASSIGN(
      const std::vector<std::string> labels,
      extract::FetchColumn(
          target,
          "SELECT enumlabel FROM pg_enum WHERE enumtypid = to_regtype($1)",
          {std::string_view(name)}));
  // From the last label backwards, each one's successor is already there.
  std::string place;
  for (int i = type.labels_size() - 1; i >= 0; --i) {
    const std::string literal = sql::Enclose(type.labels(i), '\'');
    if (std::ranges::count(labels, type.labels(i)) == 0) {
      DQ_TRY(target.Run(fmt::format(
          "ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{}", name, literal, place)));
    }
    place = " BEFORE " + literal;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CreateEnums(const Pipeline& pipeline,
                         const std::vector<EnumMemo>& enums) {
  if (enums.empty() || !IsPostgresUrl(pipeline.target_url)) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const auto target, sql::Open(pipeline.target_url));
  for (const EnumMemo& type : enums) {
    DQ_TRY(sql::Explained(CreateEnum(*target, type),
                          fmt::format("the target needs the enum {}.{}",
                                      type.schema(), type.name())));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::pipeline
