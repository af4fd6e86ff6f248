#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/value.h"
#include "model/text/time_spelling.h"

namespace deltaq::text {

// What the user has stated about the spelling of values.
struct SpellingOptions {
  std::optional<char> decimal_separator;
  std::optional<DateOrder> date_order;
  // Two-digit years lie in the hundred years from this one.
  std::optional<int> base_year;
  // The zone of timestamps that have no offset.
  absl::TimeZone time_zone = absl::UTCTimeZone();
};

// Whether the type's values may have a decimal separator or groups of digits.
bool IsNumeric(const FieldType& type);

// What a file's values show about how it spells numbers and dates.
class Evidence {
 public:
  void Note(const FieldType& type, std::string_view text);

 private:
  friend class Spelling;

  std::set<char> decimal_separators_;
  std::set<DateOrder> date_orders_;
  // Some number that could be read both ways is not one that `pull` writes.
  bool doubts_points_ = false;
};

// Reads values as people, spreadsheets and databases spell them. A value with
// one possible meaning is read; one with two is refused unless the format or
// the evidence settles it.
class Spelling {
 public:
  explicit Spelling(const SpellingOptions& options);

  // Returns the spelling of databases and of JSON numbers.
  static Spelling WithPoints(absl::TimeZone zone = absl::UTCTimeZone());

  // Adopts the decimal separator and the date order if all of the evidence
  // agrees on them. If it shows no separator, `favours_points` chooses the
  // point.
  void Settle(const Evidence& evidence, bool favours_points);

  // Adopts the decimal separator alone, if the evidence shows exactly one.
  // Numbers with the other are refused from then on. Returns whether there is a
  // separator now.
  bool SettleNumbers(const Evidence& evidence);

  // Text is taken as it is. Anything else is trimmed, and null if that leaves
  // nothing. The result may point into `text` or into `buffer`.
  absl::StatusOr<Value> Read(const FieldType& type, std::string_view text,
                             std::string& buffer) const;

  // A much quicker Read for the spellings that most values have. It sets the
  // same value, or returns false and leaves the text to Read.
  // REQUIRES: the text is not empty.
  bool ReadUsual(const FieldType& type, std::string_view text,
                 Value& value) const;

  const DateHints& dates() const { return dates_; }
  std::optional<char> decimal_separator() const { return decimal_separator_; }

 private:
  absl::StatusOr<Value> ReadNumeric(const FieldType& type,
                                    std::string_view text,
                                    std::string& buffer) const;
  absl::StatusOr<Value> ReadDated(const FieldType& type,
                                  std::string_view text) const;

  std::optional<char> decimal_separator_;
  DateHints dates_;
  absl::TimeZone zone_;
};

}  // namespace deltaq::text
