#pragma once

// Draws changes of a DataSource's definition.

#include "deltaq/v1/admin.pb.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/world.h"

namespace deltaq::simulation {

// A call of ApplySource, and what it means.
struct Alteration {
  v1::ApplySourceRequest call;
  // The stored records would not survive it.
  bool needs_refill = false;
  // It loses a field that the call does not name.
  bool forgets_field = false;
};

// Shows a hidden field, or else hides one.
void HideOrShowField(Dice& dice, v1::DataSource& definition);

// With `allow_refill`, the alteration most likely needs one.
//
// To simulate a new kind of alteration, add a function to the table in here.
Alteration DrawAlteration(Dice& dice, const SimulatedSource& source,
                          bool allow_refill);

}  // namespace deltaq::simulation
