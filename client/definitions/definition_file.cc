#include "client/definitions/definition_file.h"

#include <array>

#include "base/duration.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "files/file_format.h"
#include "fmt/format.h"
#include "model/text/record_writer.h"
#include "model/text/strings.h"

namespace deltaq::definitions {
namespace {

// In the order of their enums, which count from 1. The first is the default.
using Names = std::vector<std::string_view>;
Names KindNames() { return {"transaction", "attributes", "texts"}; }
Names UpdateModeNames() { return {"direct", "queued"}; }
Names OnMismatchNames() { return {"refuse", "correct"}; }
Names OnRepeatedKeyNames() { return {"last", "refuse"}; }

constexpr std::array<std::pair<std::string_view, bool Field::*>, 5>
    kFieldSwitches = {{{"key", &Field::key},
                       {"key_figure", &Field::key_figure},
                       {"selection", &Field::selection},
                       {"hidden", &Field::hidden},
                       {"inversion", &Field::inversion}}};

template <typename Enum>
absl::StatusOr<Enum> ReadEnum(const TomlTable& table, std::string_view key,
                              const Names& names) {
  DQ_ASSIGN(const size_t index, table.Choice(key, names, 0));
  return static_cast<Enum>(index + 1);
}

absl::StatusOr<Field> ReadField(const TomlTable& table) {
  DQ_TRY(
      table.AllowOnly({"name", "type", "key", "key_figure", "selection",
                       "hidden", "inversion", "unit", "aliases", "description",
                       "renamed_from", "native_type", "extended"}));
  Field field;
  DQ_ASSIGN(field.name, table.Text("name"));
  DQ_ASSIGN(const std::string type_name, table.Text("type"));
  DQ_ASSIGN(const bool extended, table.Switch("extended"));
  const absl::StatusOr<FieldType> type =
      FieldType::Parse(type_name + (extended ? " extended" : ""));
  if (!type.ok()) {
    return table.Problem("type", fmt::format("field {}: {}", field.name,
                                             MessageOf(type.status())));
  }
  field.type = *type;
  for (const auto& [key, member] : kFieldSwitches) {
    DQ_ASSIGN(field.*member, table.Switch(key));
  }
  DQ_ASSIGN(field.unit, table.Text("unit", ""));
  DQ_ASSIGN(field.aliases, table.Texts("aliases"));
  DQ_ASSIGN(field.description, table.Text("description", ""));
  DQ_ASSIGN(field.renamed_from, table.Text("renamed_from", ""));
  DQ_ASSIGN(field.native_type, table.Text("native_type", ""));
  return field;
}

absl::StatusOr<uint32_t> ReadMaxDelete(const TomlTable& table) {
  DQ_ASSIGN(const std::string text, table.Scalar("max_delete"));
  std::string_view digits = text;
  text::ConsumeLast(digits, "%");
  const std::optional<uint32_t> percent =
      text::ToInteger<uint32_t>(text::Trim(digits));
  if (!percent || *percent > 100) {
    return table.Problem("max_delete",
                         R"(max_delete must be a share from "0%" to "100%")");
  }
  return *percent;
}

std::string TomlString(std::string_view text) {
  std::string quoted;
  text::AppendJsonString(text, quoted);
  return quoted;
}

std::string FormatField(const Field& field) {
  FieldType plain = field.type;
  plain.extended = false;
  std::string out =
      fmt::format("name = {}, type = {}{}", TomlString(field.name),
                  TomlString(plain.ToString()),
                  field.type.extended ? ", extended = true" : "");
  for (const auto& [key, member] : kFieldSwitches) {
    if (field.*member) {
      out += fmt::format(", {} = true", key);
    }
  }
  if (!field.native_type.empty()) {
    out += ", native_type = " + TomlString(field.native_type);
  }
  if (!field.renamed_from.empty()) {
    out += ", renamed_from = " + TomlString(field.renamed_from);
  }
  if (!field.unit.empty()) {
    out += ", unit = " + TomlString(field.unit);
  }
  if (!field.aliases.empty()) {
    std::vector<std::string> aliases;
    std::ranges::transform(field.aliases, std::back_inserter(aliases),
                           TomlString);
    out += fmt::format(", aliases = [{}]", fmt::join(aliases, ", "));
  }
  if (!field.description.empty()) {
    out += ", description = " + TomlString(field.description);
  }
  return out;
}

}  // namespace

absl::StatusOr<DataSource> ReadDefinition(const std::string& path) {
  DQ_ASSIGN(const TomlTable table, TomlTable::Read(path));
  DQ_TRY(table.AllowOnly({"name", "description", "kind", "process",
                          "keep_state", "awaits_setup", "update_mode",
                          "collect_every", "on_mismatch", "on_repeated_key",
                          "retention", "max_delete", "fields", "file"}));
  DataSource source;
  DQ_ASSIGN(source.name, table.Text("name"));
  DQ_ASSIGN(source.description, table.Text("description", ""));
  DQ_ASSIGN(source.kind, ReadEnum<SourceKind>(table, "kind", KindNames()));
  DQ_ASSIGN(source.process, table.Text("process"));
  DQ_ASSIGN(source.keep_state, table.Switch("keep_state"));
  DQ_ASSIGN(source.awaits_setup, table.Switch("awaits_setup"));
  DQ_ASSIGN(source.update_mode,
            ReadEnum<UpdateMode>(table, "update_mode", UpdateModeNames()));
  DQ_ASSIGN(source.collect_every,
            table.Duration("collect_every", source.collect_every));
  DQ_ASSIGN(source.on_mismatch,
            ReadEnum<OnMismatch>(table, "on_mismatch", OnMismatchNames()));
  DQ_ASSIGN(
      source.on_repeated_key,
      ReadEnum<OnRepeatedKey>(table, "on_repeated_key", OnRepeatedKeyNames()));
  DQ_ASSIGN(source.retention, table.Duration("retention", source.retention));
  if (table.Has("max_delete")) {
    DQ_ASSIGN(source.max_delete_percent, ReadMaxDelete(table));
  }
  DQ_ASSIGN(const std::vector<TomlTable> fields, table.Tables("fields"));
  for (const TomlTable& field : fields) {
    DQ_ASSIGN(source.fields.emplace_back(), ReadField(field));
  }
  DQ_ASSIGN(source.file, files::ReadFileSettings(table));
  return source;
}

std::string FormatDefinition(const DataSource& source) {
  const DataSource defaults;
  std::string out;
  const auto add = [&](bool wanted, std::string_view key,
                       std::string_view value) {
    out += wanted ? fmt::format("{} = {}\n", key, value) : "";
  };
  const auto add_enum = [&](std::string_view key, auto value,
                            const Names& names) {
    const size_t index = static_cast<size_t>(value) - 1;
    add(index > 0, key, TomlString(names.at(index)));
  };
  add(true, "name", TomlString(source.name));
  add(!source.description.empty(), "description",
      TomlString(source.description));
  add_enum("kind", source.kind, KindNames());
  add(true, "process", TomlString(source.process));
  add(source.keep_state, "keep_state", "true");
  add(source.awaits_setup, "awaits_setup", "true");
  add_enum("update_mode", source.update_mode, UpdateModeNames());
  add(source.collect_every != defaults.collect_every, "collect_every",
      TomlString(DurationToString(source.collect_every)));
  add_enum("on_mismatch", source.on_mismatch, OnMismatchNames());
  add_enum("on_repeated_key", source.on_repeated_key, OnRepeatedKeyNames());
  add(source.retention != defaults.retention, "retention",
      TomlString(DurationToString(source.retention)));
  add(source.max_delete_percent != defaults.max_delete_percent, "max_delete",
      fmt::format("\"{}%\"", source.max_delete_percent));
  out += "fields = [\n";
  for (const Field& field : source.fields) {
    out += fmt::format("  {{ {} }},\n", FormatField(field));
  }
  out += source.file.empty() ? "]\n" : "]\n\n[file]\n";
  for (const auto& [key, value] : source.file) {
    const bool known = std::ranges::count(files::FormatOptions(), key,
                                          &files::FormatOption::key) > 0;
    const bool bare =
        value == "true" || value == "false" ||
        value == std::to_string(text::ToInteger<int>(value).value_or(0));
    add(true, known ? key : TomlString(key), bare ? value : TomlString(value));
  }
  return out;
}

}  // namespace deltaq::definitions
