#pragma once

// The calls that bring LUWs in. Each is the RPC of its name, and lies in the
// file that its comment names. BeginUpload is in upload.h.

#include <memory>

#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/producer.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// push.cc
void Push(System& system, v1::PushRequest request,
          Reply<v1::PushResponse> reply);
void PushBatch(System& system, v1::PushBatchRequest request,
               Reply<v1::PushBatchResponse> reply);

// reverse.cc
void Reverse(System& system, const v1::ReverseRequest& request,
             Reply<v1::ReverseResponse> reply);

// find_keys.cc
void FindKeys(System& system, v1::FindKeysRequest request,
              Reply<v1::FindKeysResponse> reply);

// memos.cc
absl::StatusOr<v1::ListMemosResponse> ListMemos(
    System& system, const v1::ListMemosRequest& request);

// extractors.cc
absl::StatusOr<v1::GetExtractorResponse> GetExtractor(
    System& system, const v1::GetExtractorRequest& request);
absl::StatusOr<v1::FailExtractorResponse> FailExtractor(
    System& system, const v1::FailExtractorRequest& request);
absl::StatusOr<v1::SetExtractorPointerResponse> SetExtractorPointer(
    System& system, const v1::SetExtractorPointerRequest& request);
absl::StatusOr<v1::ListExtractorsResponse> ListExtractors(
    System& system, const v1::ListExtractorsRequest& request);

}  // namespace deltaq::server
