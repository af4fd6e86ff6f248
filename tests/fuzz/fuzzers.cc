// One libFuzzer program for the parsers of untrusted input. $DELTAQ_FUZZER
// names the one to run. Beyond surviving, each must give back what it accepted.

#include <archive.h>
#include <archive_entry.h>

#include <cstdlib>
#include <map>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "files/input_file.h"
#include "files/record_reader.h"
#include "fmt/format.h"
#include "model/arrow/importer.h"
#include "model/arrow/stream_reader.h"
#include "model/arrow/stream_writer.h"
#include "model/codec/package.h"
#include "model/rules/luw_check.h"
#include "model/rules/selection.h"
#include "model/rules/view.h"
#include "model/text/record_writer.h"
#include "tests/fuzz/odata_fuzzer.h"
#include "tests/fuzz/url_fuzzer.h"

namespace deltaq {
namespace {

void Require(bool holds,
             std::source_location at = std::source_location::current()) {
  if (!holds) {
    fmt::print(stderr, "{}:{}: does not hold\n", at.file_name(), at.line());
    std::abort();
  }
}

std::string_view TakeLine(std::string_view& input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(input.size(), line.size() + 1));
  return line;
}

// Fields A, B, C... of the types that `letters` stand for. The first is the
// key.
SchemaPtr SchemaFor(std::string_view letters) {
  // clang-format off
  static constexpr auto kTypes = std::to_array<std::string_view>({
      "text", "text(3)", "numc(4)", "int", "decimal(9,2)", "decimal(38,9)",  // a-f
      "float", "bool", "date", "time", "timestamp", "bytes"});               // g-l
  // clang-format on
  std::vector<Field> fields;
  for (const char letter : letters.empty() ? "a" : letters.substr(0, 12)) {
    Field field;
    field.name = static_cast<char>('A' + fields.size());
    field.type = *FieldType::Parse(
        kTypes[static_cast<uint8_t>(letter - 'a') % kTypes.size()]);
    const FieldType::Kind kind = field.type.kind;
    field.key = fields.empty() && kind != FieldType::Kind::kFloat;
    field.key_figure = !field.key && (kind == FieldType::Kind::kInt ||
                                      kind == FieldType::Kind::kDecimal);
    field.inversion = field.key_figure;
    fields.push_back(field);
  }
  return std::make_shared<const Schema>(std::move(fields));
}

// A line of type letters, then a package. It goes the server's whole way.
void FuzzPackages(std::string_view input) {
  const SchemaPtr schema = SchemaFor(TakeLine(input));
  const absl::StatusOr<PackageSize> size = MeasurePackage(input);
  RecordBatch batch(schema);
  if (!size.ok() || size->bytes > 1 << 14 ||
      !DecodePackage(input, batch).ok()) {
    return;
  }
  Require(batch.size() == size->records && batch.bytes() == size->bytes);
  const std::string package = EncodePackage(batch);
  RecordBatch again(schema);
  Require(DecodePackage(package, again).ok());
  Require(EncodePackage(again) == package);

  const Process& process = *FindProcess("ABR");
  if (LuwCheck({.source = "s", .process = &process}).Add(batch).ok()) {
    const View view = *View::Make({"s", ImageForm::kAdditive}, schema, process);
    RecordBatch additive(view.schema());
    view.Convert(batch, /*completed=*/false, additive);
    Require(LuwCheck({.source = "s", .process = FindProcess("ADDD")})
                .Add(additive)
                .ok());
  }
}

// A line with a type, then a value.
void FuzzValues(std::string_view input) {
  const absl::StatusOr<FieldType> type = FieldType::Parse(TakeLine(input));
  if (!type.ok()) {
    return;
  }
  Require(FieldType::Parse(type->ToString()).value() == *type);
  std::string buffer;
  if (const auto value = ParseValue(*type, input, buffer); value.ok()) {
    const std::string text = FormatValue(*type, *value);
    std::string other_buffer;
    Require(ParseValue(*type, text, other_buffer).value() == *value);
  }
}

// Three lines: a type letter, a value of field A, and a selection.
void FuzzSelections(std::string_view input) {
  const SchemaPtr schema = SchemaFor(TakeLine(input).substr(0, 1));
  std::string buffer;
  const Value value =
      ParseValue((*schema)[0].type, TakeLine(input), buffer).value_or(Null{});
  absl::StatusOr<Range> range = ParseRange(input);
  if (!range.ok()) {
    return;
  }
  range->sign = Range::Sign::kInclude;
  const auto included = Selection::Compile(*schema, {&*range, 1});
  range->sign = Range::Sign::kExclude;
  const auto excluded = Selection::Compile(*schema, {&*range, 1});
  Require(included.ok() == excluded.ok());
  Require(!included.ok() ||
          included->Matches({&value, 1}) != excluded->Matches({&value, 1}));
}

std::optional<RecordBatch> ReadFile(std::string_view content,
                                    const SchemaPtr& schema,
                                    const files::FileFormat& format = {}) {
  files::InputFile file = files::InputFile::Temporary("fuzz").value();
  Require(file.Append(content).ok());
  auto reader = files::RecordReader::Open(std::move(file), schema, format);
  RecordBatch all(schema);
  while (reader.ok()) {
    const auto next = reader->Next();
    if (!next.ok()) {
      break;
    }
    if (!next->has_value()) {
      return all;
    }
    all.Append(**next, 0, (*next)->size());
  }
  return std::nullopt;
}

// What is read from a file must come back from each form that `pull` writes.
void CheckFile(std::string_view content, const SchemaPtr& schema,
               const files::FileFormat& settings = {}) {
  std::optional<RecordBatch> batch = ReadFile(content, schema, settings);
  // Only what a server takes is ever written out again.
  if (!batch || batch->empty() ||
      !LuwCheck({.source = "s", .process = FindProcess("ABR")})
           .Add(*batch)
           .ok()) {
    return;
  }
  for (const auto format :
       {text::OutputFormat::kCsv, text::OutputFormat::kJsonLines}) {
    std::string written;
    text::AppendHeader(format, *schema, written);
    text::AppendRecords(format, *batch, written);
    const std::optional<RecordBatch> again = ReadFile(written, schema);
    Require(again && EncodePackage(*again) == EncodePackage(*batch));
  }
}

// A line of type letters, then a file, which may be packed.
void FuzzFiles(std::string_view input) {
  const SchemaPtr schema = SchemaFor(TakeLine(input));
  if (!arrow::StartsAsArrow(input)) {
    CheckFile(input, schema);
  }
}

std::string ZipOf(const std::map<std::string, std::string_view>& parts) {
  std::string zip(1 << 16, '\0');
  size_t size = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_zip(writer);
  archive_write_zip_set_compression_store(writer);
  archive_write_open_memory(writer, zip.data(), zip.size(), &size);
  for (const auto& [path, content] : parts) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, path.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(content));
    Require(archive_write_header(writer, entry) == ARCHIVE_OK);
    archive_write_data(writer, content.data(), content.size());
    archive_entry_free(entry);
  }
  Require(archive_write_free(writer) == ARCHIVE_OK);
  zip.resize(size);
  return zip;
}

// Lines with type letters, the workbook's relationships, its own XML, its
// styles and its shared strings, then a sheet. They are zipped here, since no
// mutation would get past the checksums.
void FuzzWorkbooks(std::string_view input) {
  const SchemaPtr schema = SchemaFor(TakeLine(input));
  CheckFile(ZipOf({{"_rels/.rels",
                    R"(<Relationship Type="officeDocument" Target="book"/>)"},
                   {"_rels/book.rels", TakeLine(input)},
                   {"book", TakeLine(input)},
                   {"styles", TakeLine(input)},
                   {"strings", TakeLine(input)},
                   {"sheet", input}}),
            schema,
            {.allow_missing_columns = true, .allow_unknown_columns = true});
}

// Reads it as a file, which unlike a message may be compressed.
void ImportArrowFile(std::string_view file, const SchemaPtr& schema) {
  arrow::Input input = arrow::Input::InMessage(file);
  input.is_file = true;
  input.max_batch_bytes = 1 << 16;
  auto reader = arrow::StreamReader::Open(std::move(input));
  if (!reader.ok()) {
    return;
  }
  auto importer =
      arrow::Importer::Make(reader->headings(), schema, {true, true});
  for (RecordBatch records(schema); importer.ok(); records.Clear()) {
    const arrow::Batch* batch = reader->Next().value_or(nullptr);
    if (batch == nullptr ||
        !importer->Append(*batch, 0, std::min<size_t>(batch->rows, 64), records)
             .ok()) {
      return;
    }
  }
}

// A line of type letters, then Arrow data.
void FuzzArrow(std::string_view input) {
  const SchemaPtr schema = SchemaFor(TakeLine(input));
  ImportArrowFile(input, schema);
  v1::Arrow message;
  message.set_stream(std::string(input));
  message.set_allow_missing_columns(true);
  message.set_allow_unknown_columns(true);
  const PackageSize size = arrow::Measure(message, *schema);
  if (size.bytes > 1 << 16) {
    return;
  }
  absl::StatusOr<RecordBatch> batch = arrow::Import(message, schema, "s", 0);
  Require(!batch.ok() ||
          (batch->size() == size.records && batch->bytes() <= 2 * size.bytes));
  if (!batch.ok() || !LuwCheck({.source = "s", .process = FindProcess("ABR")})
                          .Add(*batch)
                          .ok()) {
    return;
  }
  const arrow::StreamWriter writer("s", schema);
  std::string& written = *message.mutable_stream();
  written.clear();
  writer.AppendSchema(written);
  if (writer.AppendBatch(*batch, written).ok()) {
    Require(EncodePackage(arrow::Import(message, schema, "s", 0).value()) ==
            EncodePackage(*batch));
  }
}

using Fuzzer = void (*)(std::string_view);

Fuzzer ChosenFuzzer() {
  const std::map<std::string_view, Fuzzer> fuzzers = {
      {"packages", FuzzPackages},     {"values", FuzzValues},
      {"selections", FuzzSelections}, {"files", FuzzFiles},
      {"workbooks", FuzzWorkbooks},   {"arrow", FuzzArrow},
      {"odata", FuzzOData},           {"urls", FuzzUrls}};
  const char* name = std::getenv("DELTAQ_FUZZER");
  Require(name != nullptr && fuzzers.contains(name));
  return fuzzers.at(name);
}

}  // namespace
}  // namespace deltaq

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const deltaq::Fuzzer fuzzer = deltaq::ChosenFuzzer();
  fuzzer({reinterpret_cast<const char*>(data), size});
  return 0;
}
