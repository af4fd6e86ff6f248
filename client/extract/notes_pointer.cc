#include "client/extract/notes_pointer.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_split.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {

std::optional<NotesPointer> NotesPointer::Parse(
    const std::string& text, const std::string& installation) {
  std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" ."), absl::SkipEmpty());
  // The first release wrote no hashes. Empty ones match no catalog.
  words.resize(6);
  const auto before = text::ToInteger<int64_t>(words[2]);
  const auto after = text::ToInteger<int64_t>(words[3]);
  if (words[0] != "notes" || words[1] != installation || !before || !after) {
    return std::nullopt;
  }
  return NotesPointer{*before, *after, {words[4], words[5]}};
}

std::string NotesPointer::Format(const std::string& installation) const {
  return fmt::format("notes {} {}..{} {} {}", installation, before, after,
                     catalog.definitions, catalog.partitions);
}

bool NotesSuffice(const Installation& installation, const Notes& notes,
                  const std::optional<NotesPointer>& last,
                  const CatalogHashes& catalog) {
  // The last run may have died before it removed its notes.
  return last && installation.cleared <= last->after &&
         installation.cleared >= (notes.any ? last->before : last->after) &&
         last->catalog.definitions == catalog.definitions &&
         last->catalog.partitions == catalog.partitions && !notes.incomplete &&
         installation.status.blind_spots.empty();
}

NotesPointer NextPointer(const Installation& installation,
                         const std::optional<NotesPointer>& last,
                         const CatalogHashes& catalog, bool reads_rows) {
  NotesPointer next{installation.cleared, installation.cleared, catalog};
  if (reads_rows) {
    next.after = std::max(installation.cleared, last ? last->after : 0) + 1;
  }
  return next;
}

}  // namespace deltaq::extract
