#include <algorithm>

#include "base/try.h"
#include "client/extract/file_copy.h"
#include "client/extract/run.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// After a snapshot file, the job's pointer is that file's ledger entry. If it
// is then overwritten with an earlier content, the source has returned to that,
// so it loads although the ledger has it.
bool OverwritesSnapshot(std::string_view entry, std::string_view pointer) {
  return entry != pointer &&
         pointer.starts_with(entry.substr(0, entry.rfind(':') + 1));
}

// Returns the files that have not been loaded, and moves the others to
// done_dir.
absl::StatusOr<std::vector<InboxFile>> FindNewFiles(const Context& context,
                                                    Inbox& inbox) {
  constexpr size_t kEntriesPerCall = 500;
  DQ_ASSIGN(const std::vector<InboxFile> all, inbox.List());
  std::vector<InboxFile> fresh;
  for (size_t begin = 0; begin < all.size(); begin += kEntriesPerCall) {
    std::vector<const InboxFile*> asked;
    std::vector<std::string> entries;
    for (size_t i = begin; i < std::min(all.size(), begin + kEntriesPerCall);
         ++i) {
      absl::StatusOr<std::string> entry = inbox.EntryOf(all[i]);
      if (entry.ok()) {
        asked.push_back(&all[i]);
        entries.push_back(*std::move(entry));
      } else if (std::error_code gone;
                 std::filesystem::exists(all[i].path, gone)) {
        return entry.status();
      }
    }
    DQ_ASSIGN(const v1::GetExtractorResponse known,
              context.producer.GetExtractor(context.job.source,
                                            context.job.name, entries));
    for (int i = 0; i < std::ssize(asked); ++i) {
      if (i < known.in_ledger_size() && known.in_ledger(i) &&
          !OverwritesSnapshot(entries[i], known.extractor().pointer())) {
        DQ_TRY(inbox.MoveToDone(*asked[i]));
      } else {
        fresh.push_back(*asked[i]);
      }
    }
  }
  return fresh;
}

absl::Status LoadFile(const Context& context, const Inbox& inbox,
                      const InboxFile& file, bool newest) {
  // The entry is that of the very bytes that will be read, and is looked up
  // together with the revision.
  DQ_ASSIGN(files::InputFile content, files::InputFile::Open(file.path));
  DQ_ASSIGN(const std::string entry, LedgerEntry(file.name, content));
  DQ_ASSIGN(Run run, Run::Start(context, entry));
  if (run.in_ledger() &&
      !(run.snapshot() &&
        OverwritesSnapshot(entry, run.pointer().value_or("")))) {
    return inbox.MoveToDone(file);
  }
  run.report().file = file.name;
  const absl::Time now = absl::Now();
  DQ_TRY(run.OpenWindow({now, std::min(now, file.modified)}));
  if (run.window() && !newest) {
    run.window()->StopAtLargest();
  }
  // Rows after the window wait in their file, until a newer one takes over.
  const auto done = [&] {
    return !newest || !run.window() || run.snapshot() ||
           run.window()->held_back() == 0;
  };
  DQ_TRY(
      CopyFile(run, std::move(content), [&] { return done() ? entry : ""; }));
  return done() ? inbox.MoveToDone(file) : absl::OkStatus();
}

}  // namespace

absl::Status RunFiles(const Context& context, Inbox& inbox) {
  DQ_ASSIGN(const std::vector<InboxFile> fresh, FindNewFiles(context, inbox));
  bool loaded = false;
  for (const InboxFile& file : fresh) {
    const bool complete = inbox.IsComplete(file);
    if (std::error_code gone; !std::filesystem::exists(file.path, gone)) {
      continue;
    }
    if (!complete) {
      // Later files wait too, since their order may matter.
      context.options.on_notice(fmt::format(
          "{} is still being written, and waits for the next run", file.name));
      break;
    }
    DQ_TRY(LoadFile(context, inbox, file, &file == &fresh.back()));
    loaded = true;
  }
  if (loaded) {
    return absl::OkStatus();
  }
  // An empty LUW shows operators that the job still runs.
  DQ_ASSIGN(Run run, Run::Start(context));
  run.report().snapshot = false;
  DQ_TRY(run.Begin());
  return run.Commit();
}

}  // namespace deltaq::extract
