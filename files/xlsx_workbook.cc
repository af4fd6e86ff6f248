#include "files/xlsx_workbook.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

// Of sheets, relationships, number formats or styles. Excel allows 65,490
// styles.
constexpr size_t kMaxWorkbookItems = 250'000;

struct Relationship {
  // The last word of its URI, such as "worksheet".
  std::string type;
  std::string path;
};
using Relationships = std::map<std::string, Relationship, std::less<>>;

struct ListedSheet {
  std::string name;
  std::string path;
  bool is_hidden = false;
};

std::string PathOfType(const Relationships& parts, std::string_view type) {
  for (const auto& [id, part] : parts) {
    if (part.type == type) {
      return part.path;
    }
  }
  return "";
}

bool IsXmlTrue(std::string_view value) {
  return value == "1" || value == "true";
}

std::string NamesOfSheets(const std::vector<ListedSheet>& sheets) {
  std::vector<std::string> names;
  names.reserve(sheets.size());
  for (const ListedSheet& sheet : sheets) {
    names.push_back(text::Excerpt(sheet.name));
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

class WorkbookOpener {
 public:
  WorkbookOpener(const InputFile& file, const ExpansionLimit& limit)
      : file_(file), limit_(limit) {}

  absl::StatusOr<Workbook> Open(std::string_view wanted) && {
    DQ_ASSIGN(const Relationships package, ReadRelationships(""));
    const std::string main = PathOfType(package, "officeDocument");
    DQ_ASSIGN(const Relationships parts, ReadRelationships(main));
    DQ_TRY(ReadSheetList(main, parts));
    DQ_ASSIGN(const ListedSheet sheet,
              wanted.empty() ? OnlySheetWithData() : SheetNamed(wanted));
    book_.sheet_name = sheet.name;
    book_.sheet_path = sheet.path;
    if (const std::string path = PathOfType(parts, "styles"); !path.empty()) {
      DQ_TRY(ReadFormats(path));
    }
    if (book_.formats.empty()) {
      book_.formats.emplace_back();
    }
    if (const std::string path = PathOfType(parts, "sharedStrings");
        !path.empty()) {
      ZipReader zip(file_, limit_);
      DQ_TRY(zip.Find(path));
      DQ_ASSIGN(book_.strings, SharedStrings::Read(zip, limit_));
    }
    return std::move(book_);
  }

 private:
  // `take` returns how many items it holds by now.
  absl::Status ReadPart(std::string_view path,
                        absl::FunctionRef<size_t(const XmlTag&)> take) const {
    ZipReader zip(file_, limit_);
    DQ_TRY(zip.Find(path));
    return ReadXml(zip, [&](const XmlTag& tag) {
      return take(tag) <= kMaxWorkbookItems
                 ? absl::OkStatus()
                 : Error(Reason::kLimitExceeded,
                         fmt::format("{}: its part {} has over {} entries",
                                     file_.name(), text::Excerpt(path),
                                     kMaxWorkbookItems));
    });
  }

  absl::StatusOr<Relationships> ReadRelationships(
      const std::filesystem::path& part) const {
    const std::filesystem::path folder = part.parent_path();
    Relationships found;
    DQ_TRY(ReadPart(
        (folder / "_rels" / (part.filename().native() + ".rels")).native(),
        [&](const XmlTag& tag) {
          if (tag.Opens("Relationship")) {
            const std::string_view type = tag["Type"];
            found[std::string(tag["Id"])] = {
                std::string(type.substr(type.rfind('/') + 1)),
                (folder / tag["Target"]).lexically_normal().relative_path()};
          }
          return found.size();
        }));
    return found;
  }

  absl::Status ReadSheetList(std::string_view path,
                             const Relationships& parts) {
    bool is_complete = true;
    DQ_TRY(ReadPart(path, [&](const XmlTag& tag) {
      if (tag.Opens("fileVersion")) {
        book_.dates.counts_evenly = tag["appName"] == "Calc";
      } else if (tag.Opens("workbookPr")) {
        // An extension has a second element of this name.
        book_.dates.from_1904 |= IsXmlTrue(tag["date1904"]);
      } else if (tag.Opens("calcPr")) {
        book_.awaits_calculation = IsXmlTrue(tag["fullCalcOnLoad"]);
      } else if (tag.Opens("sheet")) {
        const auto part = parts.find(tag["id"]);
        is_complete &= part != parts.end() || tag["id"].empty();
        if (part != parts.end() && part->second.type == "worksheet") {
          ListedSheet& sheet = sheets_.emplace_back();
          AppendUnescaped(tag["name"], sheet.name);
          sheet.path = part->second.path;
          sheet.is_hidden =
              text::IsOneOf(tag["state"], {"hidden", "veryHidden"});
        }
      }
      return sheets_.size();
    }));
    return is_complete && !sheets_.empty()
               ? absl::OkStatus()
               : DamageError(file_.name(), "a sheet is missing");
  }

  absl::StatusOr<ListedSheet> SheetNamed(std::string_view wanted) const {
    auto sheet = std::ranges::find(sheets_, wanted, &ListedSheet::name);
    if (sheet == sheets_.end()) {
      sheet = std::ranges::find(
          sheets_, text::Fold(wanted),
          [](const ListedSheet& each) { return text::Fold(each.name); });
    }
    if (sheet == sheets_.end()) {
      return Error(
          Reason::kInvalidRecord,
          fmt::format("{} has no sheet {}; its sheets are {}", file_.name(),
                      text::Excerpt(wanted), NamesOfSheets(sheets_)));
    }
    return *sheet;
  }

  // Returns the folded paths of the visible sheets that have no value.
  absl::StatusOr<std::set<std::string>> FindEmptySheets() const {
    std::set<std::string> visible;
    for (const ListedSheet& sheet : sheets_) {
      if (!sheet.is_hidden) {
        visible.insert(text::Fold(sheet.path));
      }
    }
    std::set<std::string> empty;
    for (ZipReader zip(file_, limit_);;) {
      DQ_ASSIGN(const bool more, zip.Next());
      if (!more) {
        return empty;
      }
      if (!visible.contains(text::Fold(zip.path()))) {
        continue;
      }
      bool has_data = false;
      const auto look = [&](const XmlTag& tag) {
        has_data |= !tag.text.empty() &&
                    (tag.name == "v" || tag.name == "t" || tag.name == "f");
        return absl::OkStatus();
      };
      DQ_TRY(ReadXml(zip, look, &has_data));
      if (!has_data) {
        empty.insert(text::Fold(zip.path()));
      }
    }
  }

  absl::StatusOr<ListedSheet> OnlySheetWithData() const {
    DQ_ASSIGN(const std::set<std::string> empty, FindEmptySheets());
    std::vector<ListedSheet> filled = sheets_;
    std::erase_if(filled, [&](const ListedSheet& sheet) {
      return sheet.is_hidden || empty.contains(text::Fold(sheet.path));
    });
    if (filled.size() == 1) {
      return filled[0];
    }
    return Error(
        Reason::kInvalidRecord,
        filled.empty()
            ? fmt::format(
                  "{} has no visible sheet with data; its sheets are {}",
                  file_.name(), NamesOfSheets(sheets_))
            : fmt::format(
                  "{} has data in the sheets {}; choose one with --sheet",
                  file_.name(), NamesOfSheets(filled)));
  }

  absl::Status ReadFormats(std::string_view path) {
    std::map<uint32_t, NumberFormat> defined;
    std::vector<uint32_t> used;
    // Named and conditional styles have elements of the same names.
    bool in_formats = false;
    bool in_cell_styles = false;
    DQ_TRY(ReadPart(path, [&](const XmlTag& tag) {
      const uint32_t id =
          text::ToInteger<uint32_t>(tag["numFmtId"]).value_or(0);
      if (tag.name == "numFmts") {
        in_formats = tag.Opens("numFmts");
      } else if (tag.name == "cellXfs") {
        in_cell_styles = tag.Opens("cellXfs");
      } else if (in_formats && tag.Opens("numFmt")) {
        defined[id] = NumberFormat::Parse(tag["formatCode"]);
      } else if (in_cell_styles && tag.Opens("xf")) {
        used.push_back(id);
      }
      return std::max(defined.size(), used.size());
    }));
    for (const uint32_t id : used) {
      const auto format = defined.find(id);
      book_.formats.push_back(
          format != defined.end() ? format->second : NumberFormat::BuiltIn(id));
    }
    return absl::OkStatus();
  }

  const InputFile& file_;
  const ExpansionLimit& limit_;
  std::vector<ListedSheet> sheets_;
  Workbook book_;
};

}  // namespace

absl::StatusOr<Workbook> Workbook::Open(const InputFile& file,
                                        std::string_view sheet,
                                        const ExpansionLimit& limit) {
  return WorkbookOpener(file, limit).Open(sheet);
}

}  // namespace deltaq::files
