#include "milgrad/tools/slide/annotation_formats.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <set>
#include <sstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr uintmax_t kMaxAnnotationBytes = 64 << 20;
constexpr int kMaxAnnotationDepth = 64;
constexpr double kMaxCoordinate = 1e8;
constexpr const char* kNoGroup = "None";  // ASAP's own word.

// Both parsers build a whole tree before returning, so nesting is measured on the text.
void check_depth(int depth) {
  require(depth <= kMaxAnnotationDepth, "nested more than {} levels deep", kMaxAnnotationDepth);
}

void check_xml_nesting(std::string_view text) {
  int depth = 0;
  char last = 0;
  for (const char c : text) {
    if (c == 0) continue;  // UTF-16
    if (last == '<' && c != '?' && c != '!') depth += c == '/' ? -1 : 1;
    if (last == '/' && c == '>') --depth;
    depth = std::max(depth, 0);
    check_depth(depth);
    last = c;
  }
}

void check_json_nesting(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    check_depth(depth);
  }
}

Vertex checked_vertex(double x, double y) {
  require(std::abs(x) <= kMaxCoordinate && std::abs(y) <= kMaxCoordinate, "vertex ({}, {}) is far outside any slide", x,
          y);
  return {x, y};
}

double number_attribute(pugi::xml_node node, const char* name) {
  const char* text = node.attribute(name).value();
  const std::optional<double> number = parse_decimal(text);
  if (!number)
    fail("{} of the <{}> at byte {} is \"{:.40}\", not a number", name, node.name(), node.offset_debug(), text);
  return *number;
}

Vertex xml_vertex(pugi::xml_node node) {
  return checked_vertex(number_attribute(node, "X"), number_attribute(node, "Y"));
}

pugi::xml_node required_child(pugi::xml_node node, const char* name) {
  const pugi::xml_node child = node.child(name);
  require(!child.empty(), "the <{}> at byte {} has no <{}>", node.name(), node.offset_debug(), name);
  return child;
}

std::vector<DrawnShape> asap_shapes(pugi::xml_node root) {
  std::vector<DrawnShape> shapes;
  for (const pugi::xml_node annotation : required_child(root, "Annotations").children("Annotation")) {
    const std::string type = folded(annotation.attribute("Type").value());
    if (type == "dot" || type == "pointset" || type == "measurement") continue;
    require(type == "polygon" || type == "spline" || type == "rectangle", "unknown annotation type \"{:.40}\"", type);
    std::multimap<double, Vertex> numbered;
    for (const pugi::xml_node node : required_child(annotation, "Coordinates").children("Coordinate")) {
      numbered.emplace(number_attribute(node, "Order"), xml_vertex(node));
    }
    Outline outline;
    for (const auto& [order, vertex] : numbered) outline.push_back(vertex);
    shapes.push_back({annotation.attribute("PartOfGroup").as_string(kNoGroup), {std::move(outline)}});
  }
  return shapes;
}

// Layers are often unnamed. Some users put the name in an attribute, which ImageScope itself calls "Description".
std::string imagescope_group(pugi::xml_node layer) {
  std::string name = layer.attribute("Name").value();
  std::string attribute = layer.child("Attributes").child("Attribute").attribute("Name").value();
  if (!folded(name).empty()) return name;
  if (!attribute.empty() && folded(attribute) != "description") return attribute;
  return fmt::format("Layer {}", layer.attribute("Id").value());
}

std::vector<DrawnShape> imagescope_shapes(pugi::xml_node root) {
  constexpr int kFreehand = 0, kRectangle = 1, kEllipse = 2, kArrow = 3, kRuler = 4;
  std::vector<DrawnShape> shapes;
  for (const pugi::xml_node layer : root.children("Annotation")) {
    for (const pugi::xml_node region : required_child(layer, "Regions").children("Region")) {
      const double type = region.attribute("Type").empty() ? kFreehand : number_attribute(region, "Type");
      if (type == kArrow || type == kRuler) continue;
      require(type == kFreehand || type == kRectangle || type == kEllipse, "unknown region type {}", type);
      Outline outline;
      for (const pugi::xml_node node : required_child(region, "Vertices").children("Vertex")) {
        outline.push_back(xml_vertex(node));
      }
      if (type == kEllipse) {
        require(outline.size() == 2, "an ellipse has {} vertices, not 2", outline.size());
        const Vertex a = outline[0];
        const Vertex b = outline[1];
        outline = ellipse_outline({(a.x + b.x) / 2, (a.y + b.y) / 2}, (b.x - a.x) / 2, (b.y - a.y) / 2);
      }
      const bool negative = !region.attribute("NegativeROA").empty() && number_attribute(region, "NegativeROA") != 0;
      shapes.push_back({imagescope_group(layer), {std::move(outline)}, negative});
    }
  }
  return shapes;
}

std::vector<DrawnShape> xml_shapes(std::string& text) {
  check_xml_nesting(text);
  pugi::xml_document document;
  const pugi::xml_parse_result result = document.load_buffer_inplace(text.data(), text.size());
  require(static_cast<bool>(result), "not valid XML: {} at byte {}", result.description(), result.offset);
  const pugi::xml_node root = document.document_element();
  const std::string_view name = root.name();
  if (name == "ASAP_Annotations") return asap_shapes(root);
  if (name == "Annotations") return imagescope_shapes(root);
  fail("the root element is <{:.40}>, not ASAP's <ASAP_Annotations> or ImageScope's <Annotations>", name);
}

class GeoJsonReader {
 public:
  explicit GeoJsonReader(Point offset) : offset_(offset) {}

  void add(const nlohmann::json& node, const std::string& group) {
    if (node.is_null()) return;
    if (node.is_array()) {
      for (const auto& item : node) add(item, group);
      return;
    }
    const std::string type = folded(node.at("type").get<std::string>());
    if (type == "featurecollection") return add(node.at("features"), group);
    if (type == "geometrycollection") return add(node.at("geometries"), group);
    if (type == "feature") return add(node.at("geometry"), feature_group(node));
    if (type == "polygon") return add_polygon(node.at("coordinates"), group);
    if (type == "multipolygon") {
      for (const auto& polygon : node.at("coordinates")) add_polygon(polygon, group);
      return;
    }
    require(type.ends_with("point") || type.ends_with("linestring"), "unknown GeoJSON type \"{:.40}\"", type);
  }

  std::vector<DrawnShape> shapes;

 private:
  // Bare names are what scripts write; QuPath writes an object.
  static std::string feature_group(const nlohmann::json& feature) {
    const nlohmann::json::json_pointer where("/properties/classification");
    const nlohmann::json::json_pointer own_name("/properties/name");
    if (!feature.contains(where) || feature[where].is_null()) {
      const bool has_name = feature.contains(own_name) && feature[own_name].is_string();
      return has_name ? feature[own_name].get<std::string>() : kNoGroup;
    }
    const nlohmann::json& classification = feature[where];
    if (classification.is_string()) return classification;
    if (!classification.contains("names")) return classification.at("name");
    std::string derived;
    for (const auto& name : classification["names"]) derived += (derived.empty() ? "" : ": ") + name.get<std::string>();
    return derived;
  }

  void add_polygon(const nlohmann::json& rings, const std::string& group) {
    DrawnShape shape{group};
    for (const auto& ring : rings) {
      Outline& outline = shape.outlines.emplace_back();
      for (const auto& at : ring) {
        outline.push_back(checked_vertex(at.at(0).get<double>() + offset_.x, at.at(1).get<double>() + offset_.y));
      }
    }
    if (!shape.outlines.empty()) shapes.push_back(std::move(shape));
  }

  Point offset_;
};

}  // namespace

std::vector<DrawnShape> read_shapes(const std::filesystem::path& path, Point bounds_offset) {
  std::string text = read_whole(path, kMaxAnnotationBytes);
  try {
    if (folded(path.extension().string()) == ".xml") return xml_shapes(text);
    check_json_nesting(text);
    GeoJsonReader reader(bounds_offset);
    reader.add(nlohmann::json::parse(text), kNoGroup);
    return std::move(reader.shapes);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    fail("{}: not valid GeoJSON in UTF-8: {:.200}", path.string(), cause.substr(cause.find(' ') + 1));
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void write_asap(const Destination& destination, std::span<const DrawnShape> shapes) {
  const auto append = [](pugi::xml_node parent, const char* name,
                         std::initializer_list<std::pair<const char*, std::string>> attributes) {
    pugi::xml_node node = parent.append_child(name);
    for (const auto& [key, value] : attributes) node.append_attribute(key) = value.c_str();
    return node;
  };
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("ASAP_Annotations");
  const pugi::xml_node annotations = root.append_child("Annotations");
  const pugi::xml_node groups = root.append_child("AnnotationGroups");
  std::set<std::string> listed;
  for (int number = 0; const DrawnShape& shape : shapes) {
    const pugi::xml_node annotation = append(annotations, "Annotation",
                                             {{"Name", fmt::format("Annotation {}", number)},
                                              {"Type", "Polygon"},
                                              {"PartOfGroup", shape.group},
                                              {"Color", "#F4FA58"}});
    ++number;
    const pugi::xml_node coordinates = append(annotation, "Coordinates", {});
    for (int order = 0; const auto& [x, y] : shape.outlines.at(0)) {
      append(coordinates, "Coordinate",
             {{"Order", std::to_string(order)}, {"X", fmt::format("{:.2f}", x)}, {"Y", fmt::format("{:.2f}", y)}});
      ++order;
    }
    if (listed.insert(shape.group).second) {
      append(groups, "Group", {{"Name", shape.group}, {"PartOfGroup", kNoGroup}, {"Color", "#00FF00"}});
    }
  }
  std::ostringstream text;
  document.save(text);
  write_whole(destination, text.str());
}

}  // namespace milgrad
