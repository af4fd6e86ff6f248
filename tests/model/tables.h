#pragma once

// Short spellings that let the model's tests be tables.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "deltaq/batch.h"
#include "deltaq/errors.h"
#include "deltaq/subscription.h"

namespace deltaq {

using ::testing::HasSubstr;

// "K int key; Q decimal(5,2) figure inversion unit=U; U text selection hidden"
std::vector<Field> FieldsOf(std::string_view text);
SchemaPtr SchemaFrom(std::string_view text);

// "X|1|-10 _|1|~": the mode, with _ for blank, and the values, with ~ for null.
RecordBatch BatchOf(const SchemaPtr& schema, std::string_view text);
std::string TextOf(const RecordBatch& batch);

// "F=1 G~A*"
std::vector<Range> RangesOf(std::string_view text);

// "OK", or the reason and the message.
std::string Outcome(const absl::Status& status);

template <typename T>
std::string Outcome(const absl::StatusOr<T>& result) {
  return Outcome(result.status());
}

}  // namespace deltaq
