#include <algorithm>
#include <map>
#include <pugixml.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/sheet.h"
#include "milgrad/weights/files/zip_file.h"

namespace milgrad {
namespace {

// Some writers put a namespace prefix on every name.
std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }

pugi::xml_node child_named(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([&](pugi::xml_node child) { return local_name(child.name()) == name; });
}

// Plain text, or runs of formatted text.
std::string rich_text(pugi::xml_node item) {
  std::string text = child_named(item, "t").child_value();
  for (const pugi::xml_node run : item) {
    if (local_name(run.name()) == "r") text += child_named(run, "t").child_value();
  }
  return text;
}

// "AB12" is column 27.
size_t column_of(std::string_view reference) {
  constexpr size_t kLettersRead = 4;  // One more than any real column has.
  size_t column = 0;
  for (const char c : reference.substr(0, kLettersRead)) {
    if (c >= 'A' && c <= 'Z') column = column * 26 + (c - 'A' + 1);
  }
  return column - 1;
}

class Workbook {
 public:
  explicit Workbook(const std::filesystem::path& path) : source_(path), zip_(path) {
    require(zip_.has("xl/workbook.xml"), "{}: a zip file, but not an .xlsx workbook", source_);
    const pugi::xml_document relations = load("xl/_rels/workbook.xml.rels");
    for (const pugi::xml_node relation : relations.document_element()) {
      const std::string target = relation.attribute("Target").value();
      const std::string part = target.starts_with('/') ? target.substr(1) : "xl/" + target;
      parts_[relation.attribute("Id").value()] = part;
      if (!std::string_view(relation.attribute("Type").value()).ends_with("/sharedStrings")) continue;
      const pugi::xml_document shared = load(part);
      for (const pugi::xml_node item : shared.document_element()) strings_.push_back(rich_text(item));
    }
  }

  std::vector<Table> visible_sheets() {
    std::vector<Table> sheets;
    const pugi::xml_document workbook = load("xl/workbook.xml");
    for (const pugi::xml_node sheet : child_named(workbook.document_element(), "sheets")) {
      if (std::string_view(sheet.attribute("state").as_string("visible")) != "visible") continue;
      const auto id = sheet.find_attribute([](pugi::xml_attribute a) { return local_name(a.name()) == "id"; });
      sheets.push_back(read_sheet(sheet.attribute("name").value(), parts_[id.value()]));
    }
    return sheets;
  }

 private:
  pugi::xml_document load(const std::string& part) {
    const std::string xml = zip_.read(part, bytes_left_);
    bytes_left_ -= xml.size();
    // A tag or an attribute takes far more memory than its few bytes.
    const int64_t nodes = std::ranges::count(xml, '<') + std::ranges::count(xml, '=');
    require(nodes <= kMaxNodes, "{}: '{}' is over the limit of {} tags and attributes", source_, part, kMaxNodes);
    pugi::xml_document document;
    const auto result =
        document.load_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
    require(result, "{}: damaged: '{}': {}", source_, part, result.description());
    return document;
  }

  std::string cell_text(pugi::xml_node cell) const {
    const std::string_view type = cell.attribute("t").value();
    const pugi::xml_text value = child_named(cell, "v").text();
    if (type == "inlineStr") return rich_text(child_named(cell, "is"));
    require(*value.get() != 0 || type == "str" || !child_named(cell, "f"),
            "{}: the formula in cell {} has no saved value; open the file in a spreadsheet and save it", source_,
            cell.attribute("r").value());
    if (*value.get() == 0) return "";
    if (type == "b") return value.as_bool() ? "TRUE" : "FALSE";
    if (type != "s") return value.get();
    require(value.as_ullong() < strings_.size(), "{}: damaged: a cell's text is missing", source_);
    return strings_[value.as_ullong()];
  }

  Table read_sheet(const char* name, const std::string& part) {
    builder_.table() = {.source = fmt::format("{} (sheet {})", source_, name), .sheet = name};
    const pugi::xml_document sheet = load(part);
    unsigned number = 0;
    for (const pugi::xml_node row : child_named(sheet.document_element(), "sheetData")) {
      size_t column = 0;
      for (const pugi::xml_node cell : row) {
        if (const auto reference = cell.attribute("r")) column = column_of(reference.value());
        builder_.set_cell(column, cell_text(cell));
        ++column;
      }
      number = row.attribute("r").as_uint(number + 1);
      builder_.end_row(static_cast<int>(number));
    }
    return std::move(builder_.table());
  }

  static constexpr int64_t kMaxNodes = 20'000'000;

  std::string source_;
  ZipReader zip_;
  SheetBuilder builder_{""};  // One for all sheets, so that its limit covers them together.
  uint64_t bytes_left_ = kMaxTableBytes;
  std::map<std::string, std::string> parts_;
  std::vector<std::string> strings_;
};

}  // namespace

std::vector<Table> read_visible_sheets(const std::filesystem::path& workbook) {
  return Workbook(workbook).visible_sheets();
}

}  // namespace milgrad
