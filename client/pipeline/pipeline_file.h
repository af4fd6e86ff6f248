#pragma once

// Reads a pipeline's file, and writes a first one.

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/pipeline/pipeline.h"

namespace deltaq::pipeline {

// Refuses a file that contradicts itself or holds a password. Whether it suits
// the source and the target is checked when it runs.
absl::StatusOr<Pipeline> ReadPipeline(const std::string& path);

// Returns the text of a file that carries all tables of the source into the
// target. The URLs lose their passwords.
absl::StatusOr<std::string> DraftPipeline(std::string_view name,
                                          std::string_view source_url,
                                          std::string_view target_url);

// Returns the URL of a source or a target without its passwords.
std::string PublicUrl(std::string_view url);

// Returns a sentence that says where the URL's password belongs.
std::string_view WherePasswordBelongs(std::string_view url);

// Returns the method as the file spells it.
std::string_view MethodName(Method method);

// Returns `text` as a TOML string, in quotes.
std::string TomlString(std::string_view text);

}  // namespace deltaq::pipeline
