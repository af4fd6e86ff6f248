// The probe, on SQLite databases that are made to behave like other products.

#include "client/load/tables/probe.h"

#include "absl/strings/str_replace.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace deltaq::load {
namespace {

using ::testing::HasSubstr;

// An unknown database: SQLite, with one piece of each statement replaced.
class OddDatabase final : public sql::Connection {
 public:
  OddDatabase(std::string from, std::string to)
      : from_(std::move(from)), to_(std::move(to)) {}

  const sql::Dialect& dialect() const override { return sql::UnknownDialect(); }
  std::string Quote(std::string_view name) const override {
    return db_->Quote(name);
  }
  std::string Placeholder(size_t) const override { return "?"; }
  absl::StatusOr<int64_t> Execute(std::string_view statement,
                                  const sql::Parameters& parameters) override {
    return db_->Execute(
        absl::StrReplaceAll(std::string(statement), {{from_, to_}}),
        parameters);
  }
  absl::Status ExecuteMany(
      std::string_view statement, size_t width,
      std::span<const sql::Parameter> parameters) override {
    return db_->ExecuteMany(statement, width, parameters);
  }
  absl::StatusOr<std::unique_ptr<sql::Rows>> Query(
      std::string_view statement, const sql::Parameters& parameters) override {
    return db_->Query(statement, parameters);
  }
  absl::Status Begin(sql::Access access) override { return db_->Begin(access); }
  absl::Status Commit() override { return db_->Commit(); }
  void Rollback() override { db_->Rollback(); }

 private:
  const std::string from_;
  const std::string to_;
  const std::unique_ptr<sql::Connection> db_ =
      sql::OpenSqlite({}, true).value();
};

// Returns the probe's complaint about a table with one column, if it has one.
std::string Complaint(OddDatabase db, std::string_view type, bool key) {
  Layout layout{.name = {"items"}};
  layout.columns.push_back({{"ID", FieldType::Parse(type).value(), key}});
  const absl::Status status = ProbeColumns(db, layout);
  EXPECT_THAT(db.Fetch("SELECT name FROM sqlite_master").value(),
              ::testing::IsEmpty());
  return std::string(MessageOf(status));
}

TEST(Probe, RefusesKeysThatAreComparedWithoutCaseOrTrailingSpaces) {
  EXPECT_THAT(Complaint({"(4)", "(4) COLLATE NOCASE"}, "text(4)", true),
              HasSubstr("treats the keys 'a' and 'A' as one"));
  EXPECT_THAT(Complaint({"(4)", "(4) COLLATE RTRIM"}, "text(4)", true),
              HasSubstr("treats the keys 'a' and 'a ' as one"));
}

TEST(Probe, AcceptsAnyCollationOutsideTheKey) {
  EXPECT_EQ(Complaint({"(4)", "(4) COLLATE NOCASE"}, "text(4)", false), "");
}

TEST(Probe, RefusesValuesThatAreChangedWithoutAnError) {
  EXPECT_THAT(Complaint({"(?)", "(nullif(?, ''))"}, "text", false),
              HasSubstr("returns '' as null"));
  EXPECT_THAT(Complaint({"(?)", "(substr(?, 1, 4000))"}, "text", false),
              HasSubstr("as a value of 4000 characters"));
  EXPECT_THAT(Complaint({"(?)", "(round(?, 1))"}, "float", false),
              HasSubstr("as '1234567.9'"));
  EXPECT_THAT(Complaint({"BIGINT", "REAL"}, "int", false),
              HasSubstr("returns '9223372036854775807'"));
}

TEST(Probe, AcceptsADatabaseThatRejectsWhatItCannotHold) {
  EXPECT_EQ(
      Complaint({"(4000)", "(4000) CHECK (length(c0) <= 4000)"}, "text", true),
      "");
}

}  // namespace
}  // namespace deltaq::load
