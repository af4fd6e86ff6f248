#pragma once

// What a subscription must receive of one DataSource.

#include <string>
#include <vector>

#include "deltaq/v1/requests.pb.h"
#include "tests/simulation/rows.h"
#include "tests/simulation/source_model.h"

namespace deltaq::simulation {

// One DataSource of a subscription.
struct Subscribed {
  bool operator==(const Subscribed&) const = default;

  v1::SubscribedSource ToWire(const v1::DataSource& definition) const;

  // Whether the subscription receives the field unless it is hidden.
  bool Wants(char role) const;
  bool Receives(const v1::DataSource& definition, char role) const;
  // Never NATIVE.
  v1::ImageForm FormUnder(const v1::DataSource& definition) const;

  // Whether the DataSource can deliver the form and apply the selection. With
  // `has_state`, it knows the row before each change.
  bool IsPossible(const v1::DataSource& definition, bool has_state) const;

  // The description that a request must carry, without `has_state` and
  // `change`.
  v1::SourceView View(const v1::DataSource& definition) const;

  // The records by which `changes` must arrive in `view`, as lines of text.
  std::vector<std::string> Deliver(const std::vector<Change>& changes,
                                   const v1::SourceView& view) const;

  std::string source;
  v1::ImageForm form = v1::IMAGE_FORM_NATIVE;
  // The roles of the listed fields, or empty for all fields. Those that the
  // DataSource has dropped do not count.
  std::string fields;
  const Filter* filter = nullptr;
};

// All that decides, at one moment, what a target is to hold of a DataSource.
// The pointers outlive it.
struct Part {
  bool operator==(const Part&) const = default;

  // These ask what a target lacks that holds `held`, or nothing if it is null.
  // Whether none of its rows can stay.
  bool StartsAnew(const Part* held) const;
  // Whether it must gain or lose rows or values that no delta would bring.
  bool NeedsEarlierRows(const Part* held) const;

  Subscribed subscribed;
  const v1::DataSource* definition = nullptr;
  // Each refill begins another model.
  const SourceModel* model = nullptr;
  // How often an operator has asked for a reload.
  int reloads = 0;
};

// Returns null if no part is of that DataSource.
const Part* FindPart(const std::vector<Part>& parts, const std::string& source);

}  // namespace deltaq::simulation
