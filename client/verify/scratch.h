#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "client/sql/connection.h"

namespace deltaq::verify {

// A temporary file in which comparisons sort their rows. They share its memory.
class Scratch {
 public:
  static absl::StatusOr<std::shared_ptr<Scratch>> Open();
  explicit Scratch(std::unique_ptr<sql::Connection> db) : db_(std::move(db)) {}

  sql::Connection& db() { return *db_; }
  // Creates a table with these columns, and returns its name.
  absl::StatusOr<std::string> AddTable(std::string_view columns);

  // A sort holds many of its rows at once. So a long text is stored aside, and
  // sorted as a short one that stands for it and for no other.
  // REQUIRES: the text does not begin with #.
  absl::StatusOr<std::string> Shorten(std::string text);
  absl::StatusOr<std::string> Restore(const std::string& shortened);

 private:
  const std::unique_ptr<sql::Connection> db_;
  uint64_t tables_ = 0;
  int64_t long_texts_ = 0;
};

}  // namespace deltaq::verify
