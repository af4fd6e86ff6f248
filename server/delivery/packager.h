#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "deltaq/v1/records.pb.h"
#include "model/rules/stamps.h"
#include "model/rules/view.h"
#include "server/log/pieces.h"

namespace deltaq::server {

// Cuts one DataSource's part of a request into packages. The cuts depend on
// nothing but the request and the encoding, so every attempt gives the same
// bytes.
class Packager {
 public:
  // How far the packages have come. A cursor holds this.
  struct Place {
    LogPlace log;
    // The DataSource's running count of LUWs there, by which a gap shows.
    uint64_t luws = 0;
    // Delivered records of the next piece.
    uint64_t records = 0;
  };

  struct Options {
    DefinitionPtr definition;
    // Of the request's frozen schema, to which `view` is bound.
    uint32_t schema_version = 0;
    v1::Encoding encoding = v1::ENCODING_ROWS;
    // For Arrow: see ReadRequest.
    std::span<const std::string> as_text;
    bool stamps = false;
    // If it is set, it replaces the stamp of each record's LUW.
    std::optional<Stamp> stamp_of_copy;
    size_t package_bytes = 0;
    uint64_t end_luws = 0;
  };

  // `pieces` starts at `from`.
  Packager(PieceReader pieces, View view, Options options, Place from);

  // Returns nullopt at the end, and kPurged if any LUW of the range is missing.
  // After a package's worth of reading it may return records without an
  // encoding, which only say that it should be called again.
  absl::StatusOr<std::optional<v1::Records>> Next();

  // Returns the decoded size of the piece with which Next will begin, or 0 at
  // the end. Next adds no large piece to a package that has records.
  absl::StatusOr<size_t> NextPieceBytes();

  // It is that of a cursor only after a package.
  const Place& place() const { return place_; }
  size_t held_bytes() const;

 private:
  // False at the end.
  absl::StatusOr<bool> Peek();
  void Pop();
  // The size of the next piece, if its records need no conversion.
  std::optional<size_t> UnchangedBytes() const;
  // Adds records of the next piece. Returns false if a large record follows,
  // which needs a package of its own.
  absl::StatusOr<bool> Fill();
  // Fills `converted_` from the next piece.
  absl::Status Convert();
  absl::StatusOr<v1::Records> TakePackage();
  v1::Records Wrap(std::string package) const;

  PieceReader pieces_;
  View view_;
  Options options_;
  // The view's, and with stamps also their fields.
  SchemaPtr schema_;
  Place place_;
  std::optional<Piece> piece_;
  std::optional<RecordBatch> converted_;
  RecordBatch package_;
};

}  // namespace deltaq::server
