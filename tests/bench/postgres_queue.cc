// A typed queue table in PostgreSQL, written and read with COPY.

#include <postgresql/libpq-fe.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "fmt/format.h"
#include "tests/bench/queue.h"

namespace deltaq::bench {
namespace {

constexpr std::string_view kColumns =
    "vbeln, posnr, matnr, arktx, werks, vkorg, kunnr, erdat, kwmeng, vrkme, "
    "netwr, waerk";

// The tables for state cost nothing while they are not used.
constexpr const char* kTables = R"(
  CREATE TABLE item (
    vbeln varchar(10) COLLATE "C", posnr varchar(6) COLLATE "C",
    matnr varchar(18), arktx varchar(40), werks varchar(4), vkorg varchar(4),
    kunnr varchar(10), erdat date, kwmeng numeric(13,3), vrkme varchar(3),
    netwr numeric(15,2), waerk varchar(5), PRIMARY KEY (vbeln, posnr));
  CREATE TABLE queue (LIKE item, mode "char", id bigserial PRIMARY KEY);
  CREATE TABLE pointer AS SELECT 0::bigint AS id;
  CREATE FUNCTION log_inserts() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO queue SELECT *, 'N' FROM new_rows;
    RETURN NULL;
  END $$;
  CREATE FUNCTION log_updates() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO queue SELECT *, 'X' FROM old_rows;
    INSERT INTO queue SELECT *, ' ' FROM new_rows;
    RETURN NULL;
  END $$;
  CREATE TRIGGER inserts AFTER INSERT ON item REFERENCING NEW TABLE new_rows
    EXECUTE FUNCTION log_inserts();
  CREATE TRIGGER updates AFTER UPDATE ON item
    REFERENCING OLD TABLE old_rows NEW TABLE new_rows
    EXECUTE FUNCTION log_updates())";

constexpr const char* kUpsert = R"(
  INSERT INTO item SELECT * FROM staged ON CONFLICT (vbeln, posnr) DO UPDATE
  SET (matnr, arktx, werks, vkorg, kunnr, erdat, kwmeng, vrkme, netwr, waerk) =
    (excluded.matnr, excluded.arktx, excluded.werks, excluded.vkorg,
     excluded.kunnr, excluded.erdat, excluded.kwmeng, excluded.vrkme,
     excluded.netwr, excluded.waerk)
  WHERE item IS DISTINCT FROM excluded;
  COMMIT)";

class PostgresSession {
 public:
  explicit PostgresSession(const std::string& url)
      : connection_(PQconnectdb(url.c_str()), PQfinish) {}

  // Returns the first value of the result, if it has one.
  std::string Run(const std::string& sql) {
    return Finish(PQexec(connection_.get(), sql.c_str()));
  }

  void PrepareInsert() {
    Run(
        fmt::format("PREPARE one AS INSERT INTO queue ({}) VALUES "
                    "($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
                    kColumns));
  }

  void Insert(const SalesItems& items, size_t index) {
    rows_.clear();
    AppendLine(items, index, rows_);
    std::vector<const char*> values = {rows_.data()};
    for (char& c : rows_) {
      if (c == ',' || c == '\n') {
        c = '\0';
        values.push_back(&c + 1);
      }
    }
    Finish(PQexecPrepared(connection_.get(), "one", 12, values.data(), nullptr,
                          nullptr, 0));
  }

  void CopyIn(std::string_view first, std::string_view table, ItemRange items) {
    // A signature, and two numbers that are 0. The rows end with -1.
    rows_.assign("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);
    for (size_t i = items.begin; i < items.end; ++i) {
      AppendBinaryRow(items.all, i, rows_);
    }
    rows_.append("\xff\xff");
    Run(fmt::format("{}COPY {} ({}) FROM STDIN (FORMAT binary)", first, table,
                    kColumns));
    PQputCopyData(connection_.get(), rows_.data(),
                  static_cast<int>(rows_.size()));
    PQputCopyEnd(connection_.get(), nullptr);
    EndCopy();
  }

  void CopyOut(const std::string& query, Tally& tally) {
    Run(fmt::format("COPY ({}) TO STDOUT", query));
    char* line = nullptr;
    for (int size = 0; (size = PQgetCopyData(connection_.get(), &line, 0)) > 0;
         PQfreemem(line)) {
      tally.CountLines({line, static_cast<size_t>(size)}, '\t');
    }
    EndCopy();
  }

 private:
  void EndCopy() {
    while (PGresult* result = PQgetResult(connection_.get())) {
      Finish(result);
    }
  }

  std::string Finish(PGresult* raw) {
    const std::unique_ptr<PGresult, decltype(&PQclear)> result(raw, PQclear);
    if (PQresultStatus(raw) == PGRES_FATAL_ERROR) {
      throw std::runtime_error(PQerrorMessage(connection_.get()));
    }
    return PQntuples(raw) > 0 ? PQgetvalue(raw, 0, 0) : "";
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_;
  std::string rows_;
};

class QueueTable : public Queue {
 public:
  QueueTable(std::string url, bool state)
      : url_(std::move(url)), state_(state) {}

  void Create() override { PostgresSession(url_).Run(kTables); }

  Pusher NewPusher() override {
    auto session = std::make_shared<PostgresSession>(url_);
    if (state_) {
      session->Run(
          "CREATE TEMP TABLE staged (LIKE item) ON COMMIT DELETE ROWS");
    } else {
      session->PrepareInsert();
    }
    return [session, state = state_](ItemRange items) {
      if (state) {
        session->CopyIn("BEGIN; ", "staged", items);
        session->Run(kUpsert);
      } else if (items.size() == 1) {
        session->Insert(items.all, items.begin);
      } else {
        session->CopyIn("", "queue", items);
      }
    };
  }

  Tally Drain() override {
    constexpr int64_t kRowsPerRead = 50'000;
    PostgresSession session(url_);
    const int64_t head =
        std::stoll(session.Run("SELECT coalesce(max(id), 0) FROM queue"));
    Tally tally;
    for (int64_t pointer = std::stoll(session.Run("SELECT id FROM pointer"));
         pointer < head;) {
      const int64_t next = std::min(head, pointer + kRowsPerRead);
      session.CopyOut(fmt::format("SELECT {} FROM queue WHERE id > {} AND id "
                                  "<= {} ORDER BY id",
                                  kColumns, pointer, next),
                      tally);
      session.Run(fmt::format("UPDATE pointer SET id = {}", next));
      pointer = next;
    }
    return tally;
  }

 private:
  std::string url_;
  bool state_;
};

}  // namespace

std::unique_ptr<Queue> PostgresQueue(const std::string& url, bool state) {
  return std::make_unique<QueueTable>(url, state);
}

}  // namespace deltaq::bench
