#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace deltaq {

// One row of a selection, as in an SAP range table. The numbers of the enums in
// this file are the wire's and the store's.
struct Range {
  enum class Sign : uint8_t { kInclude = 1, kExclude = 2 };
  enum class Option : uint8_t {
    kEq = 1,
    kNe = 2,
    kLt = 3,
    kLe = 4,
    kGt = 5,
    kGe = 6,
    kBt = 7,
    kNb = 8,
    kCp = 9,
    kNp = 10,
  };

  bool operator==(const Range&) const = default;

  std::string field;
  Sign sign = Sign::kInclude;
  Option option = Option::kEq;
  std::string low;
  std::string high;
};

enum class ImageForm : uint8_t {
  kNative = 1,
  kFull = 2,
  kAfter = 3,
  kAdditive = 4,
};

struct SubscribedSource {
  bool operator==(const SubscribedSource&) const = default;

  std::string source;
  ImageForm images = ImageForm::kNative;
  // Empty: every field that is not hidden, later ones included.
  std::vector<std::string> fields;
  std::vector<Range> selections;
  // These are delivered as keyed hashes: see definitions.proto. The server
  // never returns the key.
  std::vector<std::string> hashed_fields;
  std::string hash_key;
};

struct Subscription {
  bool operator==(const Subscription&) const = default;

  std::string name;
  std::vector<SubscribedSource> sources;
};

}  // namespace deltaq
