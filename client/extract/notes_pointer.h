#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "client/extract/installation.h"

namespace deltaq::extract {

// How far notes that their reader removes have been read. Its text is such as
// "notes 3fa9c2d1 41..42 5e0c7a11b2d4 09ab3c55e1f0".
struct NotesPointer {
  // Returns nullopt for any other text, and for another installation's pointer.
  static std::optional<NotesPointer> Parse(const std::string& text,
                                           const std::string& installation);
  std::string Format(const std::string& installation) const;

  // Installation::cleared before and after the run removed its notes. If the
  // next run finds any other count, the database or the server was restored, or
  // somebody else reads the notes.
  int64_t before = 0;
  int64_t after = 0;
  CatalogHashes catalog;
};

// Whether the notes name every row that has changed since the last run.
bool NotesSuffice(const Installation& installation, const Notes& notes,
                  const std::optional<NotesPointer>& last,
                  const CatalogHashes& catalog);

// Returns the pointer that a run commits. If `reads_rows`, the run then calls
// ClearNotes with its `after`.
NotesPointer NextPointer(const Installation& installation,
                         const std::optional<NotesPointer>& last,
                         const CatalogHashes& catalog, bool reads_rows);

}  // namespace deltaq::extract
