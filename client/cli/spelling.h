#pragma once

// How the wire's values read in tables and in JSON.

#include <optional>
#include <string>

#include "client/cli/json.h"
#include "client/cli/table.h"
#include "deltaq/v1/admin.pb.h"

namespace deltaq::cli {

// These return the name that users type, such as "init-no-data".
std::string NameOf(v1::RequestMode mode);
std::string NameOf(v1::RequestState state);
std::string NameOf(v1::ImageForm images);
std::string NameOf(v1::SourceKind kind);
std::string NameOf(v1::UpdateMode mode);
std::string NameOf(v1::OnMismatch choice);
std::string NameOf(v1::OnRepeatedKey choice);
std::string NameOf(v1::ApplySourceResponse::Outcome outcome);
std::string NameOf(v1::Range::Sign sign);
std::string NameOf(v1::Range::Option option);

// An absent time is empty, or null. All are in UTC.
std::string TimeCell(const google::protobuf::Timestamp& time);
std::string AgeCell(const google::protobuf::Timestamp& time);
Json TimeJson(const google::protobuf::Timestamp& time);

// Returns JSON's null if the text is empty.
Json TextOrNull(const std::string& text);

// "3 LUWs with 17,818 records".
std::string Amount(const v1::Totals& totals);
Json::Members MembersOf(const v1::Totals& totals);

Json::Members MembersOf(const v1::Request& request);
Json RequestJson(const v1::Request& request);
Json::Members MembersOf(const v1::SourceStatus& status);
Json SourcesJson(const std::vector<v1::SourceStatus>& sources);
Table SourcesTable(const std::vector<v1::SourceStatus>& sources);
Json DatabasesJson(const v1::DescribeServerResponse& server);
Table DatabasesTable(const v1::DescribeServerResponse& server);

}  // namespace deltaq::cli
