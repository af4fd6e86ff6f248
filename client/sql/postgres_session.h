#pragma once

// For code that needs more of libpq than sql::Connection offers.

#include <initializer_list>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/postgres/pq.h"

namespace deltaq::sql {

// Makes a session spell values in one way, whatever its defaults are.
inline constexpr std::string_view kPostgresSpellings =
    "SELECT set_config('TimeZone', 'UTC', false),"
    " set_config('client_encoding', 'UTF8', false),"
    " set_config('DateStyle', 'ISO, YMD', false),"
    " set_config('IntervalStyle', 'postgres', false),"
    " set_config('extra_float_digits', '3', false),"
    " set_config('array_nulls', 'on', false),"
    " set_config('bytea_output', 'hex', false),"
    " set_config('standard_conforming_strings', 'on', false)";

// Connects as sql::Open does, with the same errors, but runs no statement.
absl::StatusOr<std::unique_ptr<pq::Session>> ConnectToPostgres(
    std::string_view url,
    std::initializer_list<pq::Session::Option> overrides = {});

// Returns `error` as a Connection would.
absl::Status PostgresError(const pq::Session& session, const pq::Result& error);

}  // namespace deltaq::sql
