#include "client/verify/scratch.h"

#include <functional>

#include "base/try.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"

namespace deltaq::verify {

absl::StatusOr<std::shared_ptr<Scratch>> Scratch::Open() {
  DQ_ASSIGN(auto db, sql::OpenSqlite({}, true));
  DQ_TRY(db->Run(
      "CREATE TABLE long_texts (number INTEGER PRIMARY KEY, hash, text)"));
  DQ_TRY(db->Run("CREATE INDEX by_hash ON long_texts (hash)"));
  DQ_TRY(db->Begin(sql::Access::kWrite));
  return std::make_shared<Scratch>(std::move(db));
}

absl::StatusOr<std::string> Scratch::AddTable(std::string_view columns) {
  std::string name = fmt::format("rows_{}", ++tables_);
  DQ_TRY(db_->Run(fmt::format("CREATE TABLE {} ({})", name, columns)));
  return name;
}

absl::StatusOr<std::string> Scratch::Shorten(std::string text) {
  constexpr size_t kLongestSortedBytes = 4096;
  if (text.size() <= kLongestSortedBytes) {
    return text;
  }
  const auto hash = static_cast<int64_t>(std::hash<std::string>()(text));
  DQ_ASSIGN(
      const auto known,
      db_->Fetch("SELECT number FROM long_texts WHERE hash = ? AND text = ?",
                 {hash, text}));
  if (!known.empty()) {
    return "#" + known[0][0].value_or("");
  }
  DQ_TRY(db_->Run("INSERT INTO long_texts VALUES (?, ?, ?)",
                  {++long_texts_, hash, text}));
  return fmt::format("#{}", long_texts_);
}

absl::StatusOr<std::string> Scratch::Restore(const std::string& shortened) {
  if (!shortened.starts_with('#')) {
    return shortened;
  }
  DQ_ASSIGN(auto found,
            db_->Fetch("SELECT text FROM long_texts WHERE number = ?",
                       {shortened.substr(1)}));
  return std::move(found.at(0)[0]).value_or("");
}

}  // namespace deltaq::verify
