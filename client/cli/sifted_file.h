#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "client/cli/reject_file.h"
#include "deltaq/producer.h"
#include "files/bad_rows.h"

namespace deltaq::cli {

// How many more keys a snapshot may name as kept, in all its files. It is well
// within what the server takes.
struct KeptKeysBudget {
  int64_t rows = 10'000;
  int64_t bytes = 1 << 20;
};

// A file of `push --reject`. Its good rows go into the LUW, and the others into
// its reject file.
class SiftedFile {
 public:
  // The reader must outlive this.
  SiftedFile(std::string source, files::RecordReader& reader,
             files::RowRules rules, std::string reject_path);

  // Finds the rows to reject. It is the first call.
  absl::Status Open();

  // When this returns OK, the reject file is on disk. Each try of the push
  // calls it once.
  absl::Status Send(LuwWriter& writer, KeptKeysBudget& budget);

  // Rejects the record that the server has refused, for the next try.
  absl::Status Reject(const absl::Status& refusal);
  // Like RecordReader::Locate, for a number that counts only the good rows.
  absl::Status Locate(const absl::Status& refusal) const;

  // Removes the reject file, after a push that stored nothing.
  void Withdraw() { reject_file_.Withdraw(); }

  uint64_t rejected_rows() const { return rejections_.size(); }
  // Tells the user what was rejected.
  void WarnOfRejections() const;

 private:
  // What is still to be sent or written.
  struct Buffers {
    RecordBatch good;
    RecordBatch kept_keys;
    std::string rejected;
  };

  uint64_t RowOfRecord(uint64_t record) const;
  void KeepKey(const files::FileRow& row, KeptKeysBudget& budget,
               RecordBatch& keys);
  absl::Status Flush(Buffers& buffers, LuwWriter& writer);

  const std::string source_;
  files::RecordReader& reader_;
  const files::RowRules rules_;
  RejectFile reject_file_;
  // By the server.
  files::Rejections refused_;
  files::Rejections rejections_;
  // Why the snapshot deletes nothing, or empty.
  std::string why_all_are_kept_;
};

}  // namespace deltaq::cli
