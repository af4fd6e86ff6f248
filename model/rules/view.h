#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/process.h"
#include "deltaq/subscription.h"
#include "model/rules/selection.h"

namespace deltaq {

// Refuses what a DataSource cannot give a subscriber, naming the way out.
// `schema` is the present one.
absl::Status CheckSubscribed(const SubscribedSource& subscribed,
                             const Schema& schema, const Process& process,
                             bool has_state);

// Whether the subscriber gets this field as a keyed hash, if it gets it at all.
// A dropped field stays among the hashed ones, so that a later field of its
// name is hashed too.
bool IsHashed(const SubscribedSource& subscribed, std::string_view field);

// The form that a subscriber receives. It is never kNative.
ImageForm DeliveredImages(const SubscribedSource& subscribed,
                          const Process& process);

// The indexes of the fields that a subscriber receives, in their order.
std::vector<size_t> DeliveredFields(const SubscribedSource& subscribed,
                                    const Schema& schema);

// What one subscription receives of one DataSource: its fields, selections,
// image form and hashes.
class View {
 public:
  // `subscribed` has passed CheckSubscribed under this or an earlier schema. A
  // listed field that has since been hidden is left out. `further` narrows the
  // subscription's selections.
  static absl::StatusOr<View> Make(const SubscribedSource& subscribed,
                                   SchemaPtr schema, const Process& process,
                                   std::span<const Range> further = {});

  // The delivered fields.
  const SchemaPtr& schema() const { return schema_; }
  // The form that is delivered. It is never kNative.
  ImageForm images() const { return images_; }
  bool whole_key() const { return whole_key_; }
  const Selection& selection() const { return selection_; }

  // For each delivered field, its index in the schema given to Make.
  const std::vector<size_t>& origins() const { return origins_; }

  // Delivers null in this field of that schema. Selections still see its
  // values.
  void Withhold(size_t field);

  // Converts queued records, as pushed and under the schema given to Make, and
  // appends the result to `out`. No pair of images is split across batches.
  // `completed` says that they came through the state, and so are N, X + blank
  // and R whatever the process, and an unpaired U is an insert.
  void Convert(RecordBatch queued, bool completed, RecordBatch& out) const;

  // True only if Convert would return any such records unchanged, so that their
  // package can go out as it is stored. `has_deletes`: there is a D among them.
  bool PassesThrough(bool completed, bool has_deletes) const;

 private:
  View() = default;

  // Makes text of the hashed fields in `schema_`.
  void HashFields(const SubscribedSource& subscribed);
  // REQUIRES: `clear` has `clear_schema_`.
  void AppendHashed(const RecordBatch& clear, RecordBatch& out) const;

  SchemaPtr schema_;
  // The delivered fields with their own types. Null if none is hashed.
  SchemaPtr clear_schema_;
  // Indexes into both schemas.
  std::vector<size_t> hashed_;
  std::string hash_key_;
  std::vector<size_t> origins_;
  std::vector<size_t> withheld_;
  Selection selection_;
  ImageForm images_ = ImageForm::kFull;
  // What kNative means for the process.
  ImageForm native_ = ImageForm::kFull;
  bool whole_key_ = false;
  // Every record goes out with every field, and no sign changes.
  bool verbatim_ = false;
};

}  // namespace deltaq
