#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/per_source.h"
#include "client/cli/sifted_file.h"
#include "client/cli/terminal.h"
#include "deltaq/producer.h"
#include "files/bad_rows.h"
#include "files/record_reader.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

// One DataSource's part of the LUW.
struct PushedFile {
  std::string source;
  std::string path;
  SourceDescription description;
  std::optional<files::RecordReader> reader;
  files::RowRules rules;
  // A push may take several tries.
  bool has_warned = false;
  // Null without --reject.
  std::unique_ptr<SiftedFile> sifted;
};

absl::StatusOr<std::vector<PushedFile>> PushedFiles(const Invocation& call) {
  std::vector<std::string> words = call.Texts("FILE");
  const std::string first = call.Text("SOURCE");
  if (first.find('=') != std::string::npos) {
    words.insert(words.begin(), first);
  } else if (words.size() == 1) {
    words = {first + "=" + words.front()};
  } else {
    return UsageError("name SOURCE FILE, or SOURCE=FILE for each DataSource");
  }
  std::vector<PushedFile> pushed;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos) {
      return UsageError(fmt::format("\"{}\" is not SOURCE=FILE", word));
    }
    PushedFile file{word.substr(0, equals), word.substr(equals + 1)};
    for (const PushedFile& other : pushed) {
      if (other.source == file.source) {
        return UsageError(file.source + " is named twice");
      }
      if (other.path == "-" && file.path == "-") {
        return UsageError("only one file can be standard input");
      }
    }
    pushed.push_back(std::move(file));
  }
  return pushed;
}

absl::StatusOr<LuwOptions> PushOptions(const Invocation& call,
                                       const std::vector<PushedFile>& pushed) {
  for (const char* flag : {"--since", "--where", "--allow-mass-delete"}) {
    if (call.Has(flag) && !call.Has("--snapshot")) {
      return UsageError(fmt::format("{} needs --snapshot", flag));
    }
  }
  if (call.Has("--snapshot") && call.Has("--setup")) {
    return UsageError("a push is either --snapshot or --setup");
  }
  // An unset variable in a script must not switch deduplication off.
  if (call.Has("--id") && call.Text("--id").empty()) {
    return UsageError("--id is empty");
  }
  LuwOptions options{.name = call.Text("--id")};
  std::vector<std::string> sources(pushed.size());
  std::ranges::transform(pushed, sources.begin(), &PushedFile::source);
  if (call.Has("--setup")) {
    options.content = Setup{sources};
  } else if (call.Has("--snapshot")) {
    DQ_ASSIGN(const auto selections, SelectionsBySource(call, sources));
    Snapshot snapshot{.sources = sources,
                      .selections = selections.begin()->second,
                      .allow_mass_delete = call.Has("--allow-mass-delete")};
    for (const auto& [source, ranges] : selections) {
      if (ranges != snapshot.selections) {
        return UsageError("a snapshot has one --where for all its DataSources");
      }
    }
    if (const auto since = call.Number("--since")) {
      snapshot.since = Position{*since};
    }
    options.content = std::move(snapshot);
  }
  return options;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code error;
  const auto resolved = [&error](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, error), error);
  };
  return fs::equivalent(a, b, error) || (resolved(a) == resolved(b) && !error);
}

// Returns the reject files by DataSource.
absl::StatusOr<std::map<std::string, std::string>> RejectPaths(
    const Invocation& call, const std::vector<PushedFile>& pushed) {
  if (call.Has("--reject") && call.Has("--setup")) {
    return UsageError(
        "a setup cannot be completed later, so it takes no --reject");
  }
  std::vector<std::string> sources(pushed.size());
  std::ranges::transform(pushed, sources.begin(), &PushedFile::source);
  DQ_ASSIGN(auto paths, ValuesBySource(call, "--reject", sources));
  for (const auto& [source, path] : paths) {
    for (const PushedFile& file : pushed) {
      if (IsSameFile(path, file.path == "-" ? "/dev/stdin" : file.path)) {
        return UsageError(fmt::format(
            "--reject names {}, which is pushed; name another file", path));
      }
      if (file.source != source && paths.contains(file.source) &&
          IsSameFile(path, paths.at(file.source))) {
        return UsageError(
            "each DataSource needs a reject file of its own: --reject "
            "SOURCE=FILE");
      }
    }
  }
  return paths;
}

absl::Status OpenReader(PushedFile& file, const files::FileSettings& flags) {
  DQ_ASSIGN(const files::FileFormat format,
            files::ParseFileFormat(file.description.definition.file, flags));
  DQ_ASSIGN(file.reader, files::RecordReader::Open(
                             file.path, file.description.schema, format));
  if (file.rules.whole_content && file.reader->is_reject_file()) {
    return UsageError(fmt::format(
        "{} holds rejected rows, not the whole content of {}; push it as "
        "changes, or mend the original file and push that again",
        file.reader->name(), file.source));
  }
  return absl::OkStatus();
}

absl::StatusOr<Receipt> SendFiles(std::vector<PushedFile>& pushed,
                                  LuwWriter& writer) {
  KeptKeysBudget budget;
  for (PushedFile& file : pushed) {
    if (file.sifted) {
      DQ_TRY(file.sifted->Send(writer, budget));
      continue;
    }
    files::RecordReader& reader = *file.reader;
    Progress progress("pushing " + file.source, reader.total_bytes());
    DQ_TRY(reader.ReadAll([&](const RecordBatch& batch, const auto& place) {
      progress.Update(place.end_byte, place.records_before + batch.size());
      return writer.Add(file.source, batch);
    }));
    if (!std::exchange(file.has_warned, true)) {
      std::ranges::for_each(reader.Warnings(), Warn);
    }
    if (reader.records() == 0) {
      DQ_TRY(writer.Add(file.source, RecordBatch(file.description.schema)));
    }
  }
  return writer.Commit();
}

// Returns the file whose record the server has refused for certain, or null.
PushedFile* FileRefusedIn(const absl::Status& error,
                          std::vector<PushedFile>& pushed) {
  const std::optional<RecordPlace> place = PlaceOf(error);
  if (!place || IsOutcomeUnknown(error)) {
    return nullptr;
  }
  const auto file =
      std::ranges::find(pushed, place->source, &PushedFile::source);
  return file == pushed.end() ? nullptr : &*file;
}

// Some records only the server can refuse, and it names one at a time. With
// --reject, changes are pushed again without that record.
absl::StatusOr<Receipt> SendUntilStored(std::vector<PushedFile>& pushed,
                                        const Producer& producer,
                                        const LuwOptions& options,
                                        LuwWriter writer) {
  constexpr int kMaxRefusedRecords = 20;
  for (int refused = 0;; ++refused) {
    absl::StatusOr<Receipt> receipt = SendFiles(pushed, writer);
    const PushedFile* file = FileRefusedIn(receipt.status(), pushed);
    if (file == nullptr || !file->sifted || file->rules.whole_content) {
      return receipt;
    }
    if (refused == kMaxRefusedRecords) {
      Warn(
          fmt::format("the server refuses over {} records, which is too many "
                      "for --reject",
                      kMaxRefusedRecords));
      return receipt;
    }
    DQ_TRY(file->sifted->Reject(receipt.status()));
    DQ_ASSIGN(writer, producer.Begin(options));
  }
}

// Speaks of the user's files and flags, where the server cannot.
absl::Status ExplainRefusal(absl::Status error,
                            std::vector<PushedFile>& pushed) {
  if (const PushedFile* file = FileRefusedIn(error, pushed)) {
    error = file->sifted ? file->sifted->Locate(error)
                         : file->reader->Locate(error);
  }
  for (PushedFile& file : pushed) {
    if (!file.sifted) {
      error = files::WithFurtherProblems(error, *file.reader, file.rules);
    } else if (!IsOutcomeUnknown(error)) {
      file.sifted->Withdraw();
    }
  }
  return error;
}

absl::Status ReportPush(const Invocation& call, const Receipt& receipt,
                        const std::vector<PushedFile>& pushed) {
  uint64_t records = 0;
  uint64_t skipped_rows = 0;
  uint64_t rejected_rows = 0;
  for (const PushedFile& file : pushed) {
    records += file.reader->records();
    skipped_rows += file.reader->skipped_rows();
    if (file.sifted) {
      rejected_rows += file.sifted->rejected_rows();
      std::ranges::for_each(file.reader->Warnings(), Warn);
      file.sifted->WarnOfRejections();
    }
  }
  records -= rejected_rows;
  if (receipt.overridden_rows > 0) {
    Warn(fmt::format(
        "keys repeat, and the last row of each key counts: {} overridden. "
        "Check "
        "the key; on_repeated_key = \"refuse\" in the definition refuses such "
        "a file",
        Count(receipt.overridden_rows, "row")));
  }
  std::string sentence = fmt::format(
      "{} {} as LUW {}", receipt.duplicate ? "already stored:" : "pushed",
      Count(records, "record"), Number(receipt.position));
  if (receipt.queued_records != records) {
    sentence += fmt::format("; {} queued", Grouped(receipt.queued_records));
  }
  if (receipt.corrected_mismatches > 0) {
    sentence += fmt::format("; {} corrected from the state",
                            Grouped(receipt.corrected_mismatches));
  }
  return call.Report({{"position", Number(receipt.position)},
                      {"records", records},
                      {"queued_records", receipt.queued_records},
                      {"corrected_mismatches", receipt.corrected_mismatches},
                      {"overridden_rows", receipt.overridden_rows},
                      {"skipped_rows", skipped_rows},
                      {"rejected_rows", rejected_rows},
                      {"duplicate", receipt.duplicate}},
                     sentence);
}

absl::Status RunPush(const Invocation& call) {
  DQ_ASSIGN(std::vector<PushedFile> pushed, PushedFiles(call));
  DQ_ASSIGN(const LuwOptions options, PushOptions(call, pushed));
  DQ_ASSIGN(const auto reject_paths, RejectPaths(call, pushed));
  DQ_ASSIGN(const files::FileSettings flags, call.FileSettings());
  DQ_ASSIGN(const Client client, call.Connect());
  const Producer producer(client);
  // Before any file is read: this fixes a snapshot's base.
  DQ_ASSIGN(LuwWriter writer, producer.Begin(options));
  for (PushedFile& file : pushed) {
    DQ_ASSIGN(file.description, producer.Describe(file.source));
    file.rules = {FindProcess(file.description.definition.process),
                  !std::holds_alternative<Changes>(options.content)};
    DQ_TRY(OpenReader(file, flags));
    if (reject_paths.contains(file.source)) {
      file.sifted = std::make_unique<SiftedFile>(
          file.source, *file.reader, file.rules, reject_paths.at(file.source));
      DQ_TRY(file.sifted->Open());
    }
  }
  const absl::StatusOr<Receipt> receipt =
      SendUntilStored(pushed, producer, options, std::move(writer));
  if (!receipt.ok()) {
    return ExplainRefusal(receipt.status(), pushed);
  }
  return ReportPush(call, *receipt, pushed);
}

}  // namespace

Command PushCommand() {
  return {
      .name = "push",
      .summary = "Push CSV, JSON, .xlsx or Arrow files as one LUW",
      .flags = WithFileFlags({
          {.name = "SOURCE",
           .help = "The DataSource, or SOURCE=FILE",
           .required = true},
          {.name = "FILE",
           .help = "Its file, or further SOURCE=FILE; - is standard input",
           .repeated = true},
          {"--id", "ID", "Name the LUW, so that pushing it again is harmless"},
          {"--snapshot", "",
           "The file is the whole content: queue only the differences"},
          {"--since", "POSITION",
           "The snapshot leaves alone keys that were pushed after this",
           Flag::Type::kNumber},
          WhereFlag("The rows that the snapshot covers"),
          {"--allow-mass-delete", "",
           "Accept a snapshot that is empty or deletes more than max_delete"},
          {"--setup", "", "The file is the history of an unfilled state"},
          {.name = "--reject",
           .value = "FILE",
           .help = "Store the good rows, and write the others to this file",
           .repeated = true},
          JsonFlag(),
      }),
      .examples = {"deltaq push orders orders.csv --id export-2026-03-01",
                   "deltaq push headers=vbak.csv items=vbap.csv",
                   "deltaq push orders all.csv --snapshot --where WERKS=1000",
                   "deltaq push orders orders.csv --reject bad-orders.csv",
                   "my-export | deltaq push orders -"},
      .run = RunPush};
}

}  // namespace deltaq::cli
