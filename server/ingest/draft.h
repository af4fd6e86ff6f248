#pragma once

// A large snapshot is first merged without a lock, with the state as of one
// position. That is its draft. A key that a push names after that position is
// newer than the snapshot, which must then leave it alone. So the draft is
// right once those keys are taken out of it, and only that needs the lock.
//
// This does not hold after another snapshot, a truncation or a change of the
// definition. The snapshot is then merged again, under the lock.

#include <memory>

#include "server/ingest/large_luw.h"

namespace deltaq::server {

struct Draft {
  bool IsValidFor(const Source& source) const {
    return source.definition == definition &&
           source.last_merge <= copy.position;
  }
  bool NeedsRevision(const Source& source) const {
    return source.last_edit > copy.position;
  }

  DefinitionPtr definition;
  // It saves every key that is named after its position.
  RunningCopy copy;
};

// Returns a pass that takes the draft's staged rows of those keys back, and
// gives its other images again. Its figures correct those of the draft.
// REQUIRES: `drafted` has ended, and has written `images`.
std::unique_ptr<Pass> RevisionPass(System& system, Draft draft,
                                   std::unique_ptr<Pass> drafted,
                                   stored::Segment images);

}  // namespace deltaq::server
