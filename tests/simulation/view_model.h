#pragma once

// What a subscription must receive of one DataSource.

#include <string>
#include <vector>

#include "deltaq/v1/requests.pb.h"
#include "tests/simulation/rows.h"

namespace deltaq::simulation {

// One DataSource of a subscription.
struct Subscribed {
  v1::SubscribedSource ToWire() const;

  // Whether the subscription receives the field unless it is hidden.
  bool Wants(const std::string& field) const;

  // Whether the DataSource can deliver the form and apply the selection. With
  // `has_state`, it knows the row before each change.
  bool IsPossible(const v1::DataSource& definition, bool has_state) const;

  // The description that a request must carry, without `has_state`.
  v1::SourceView View(const v1::DataSource& definition) const;

  // The records by which `changes` must arrive in `view`, as lines of text.
  std::vector<std::string> Deliver(const std::vector<Change>& changes,
                                   const v1::SourceView& view) const;

  std::string source;
  v1::ImageForm form = v1::IMAGE_FORM_NATIVE;
  // Empty: all fields.
  std::vector<std::string> fields;
  const Filter* filter = nullptr;
};

}  // namespace deltaq::simulation
