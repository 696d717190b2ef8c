#include "milgrad/tools/slide/annotations.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/overlay.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

void require_known_groups(const std::filesystem::path& path, const std::vector<DrawnShape>& shapes,
                          const GroupRoles& roles) {
  std::set<std::string> found, unknown;
  for (const DrawnShape& shape : shapes) {
    found.insert(shape.group);
    if (!roles.find(shape.group)) unknown.insert(shape.group);
  }
  if (unknown.empty()) return;
  fail<UsageError>(
      "{}: unknown annotation group {:?} (groups found: {:?}); give each a role with "
      "--group NAME=inside, NAME=cutout or NAME=ignore",
      path.string(), fmt::join(unknown, ", "), fmt::join(found, ", "));
}

ShapeLayer layer_of(std::vector<DrawnShape> group, std::optional<GroupRole> role) {
  // A layer of negative regions alone can only be meant for the other layers.
  const bool all_negative = std::ranges::all_of(group, &DrawnShape::negative);
  if (all_negative) {
    for (DrawnShape& shape : group) shape.negative = false;
  }
  return {.shapes = std::move(group), .cuts_out = all_negative || role != GroupRole::kInside};
}

std::vector<std::filesystem::path> annotation_files(const std::filesystem::path& folder) {
  require(is_directory(folder), "{}: no such folder of annotations", folder.string());
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string extension = folded(entry.path().extension().string());
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (!hidden && (extension == ".xml" || extension == ".geojson" || extension == ".json")) files.push_back(entry);
  }
  std::ranges::sort(files);
  return files;
}

// QuPath's export scripts keep the slide's own extension.
std::vector<std::string> annotated_ids(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> ids(files.size());
  std::ranges::transform(files, ids.begin(), [](const auto& file) { return slide_id_of(file.stem()); });
  return ids;
}

}  // namespace

GroupRoles::GroupRoles(const std::vector<std::string>& assignments) {
  for (const char* name : {"_0", "_1", "tumor", "tumour", "metastases"}) roles_[name] = GroupRole::kInside;
  for (const char* name : {"_2", "exclusion", "normal"}) roles_[name] = GroupRole::kCutOut;
  const std::map<std::string, GroupRole> words{
      {"inside", GroupRole::kInside}, {"cutout", GroupRole::kCutOut}, {"ignore", GroupRole::kIgnore}};
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.rfind('=');
    const auto role = equals == std::string::npos ? words.end() : words.find(folded(assignment.substr(equals + 1)));
    if (role == words.end()) {
      fail<UsageError>("--group \"{}\" should be NAME=inside, NAME=cutout or NAME=ignore", assignment);
    }
    roles_[folded(assignment.substr(0, equals))] = role->second;
  }
}

std::optional<GroupRole> GroupRoles::find(const std::string& group) const {
  for (const std::string& name : {folded(group), std::string("*")}) {
    if (const auto role = roles_.find(name); role != roles_.end()) return role->second;
  }
  return std::nullopt;
}

Region read_region(const std::filesystem::path& path, const GroupRoles& roles, Point bounds_offset) {
  std::vector<DrawnShape> shapes = read_shapes(path, bounds_offset);
  require_known_groups(path, shapes, roles);
  std::erase_if(shapes, [&](const DrawnShape& shape) { return roles.find(shape.group) == GroupRole::kIgnore; });

  std::map<std::string, std::vector<DrawnShape>> groups;
  for (DrawnShape& shape : shapes) {
    std::vector<DrawnShape>& group = groups[folded(shape.group)];
    group.push_back(std::move(shape));
  }
  std::vector<ShapeLayer> layers;
  layers.reserve(groups.size());
  for (auto& [name, group] : groups) layers.push_back(layer_of(std::move(group), roles.find(name)));
  return overlay(layers, path);
}

void require_on_slide(const Region& region, Point slide_size, const std::filesystem::path& file) {
  if (region.area_within(slide_size) >= region.area() / 2) return;
  fail(
      "{}: its outlines lie off the slide: they reach ({:.0f}, {:.0f}), and the slide has {} x {} pixels. Were they "
      "drawn on another slide, or at another scale?",
      file.string(), region.far_corner().x, region.far_corner().y, slide_size.x, slide_size.y);
}

AnnotationFolder::AnnotationFolder(const std::filesystem::path& folder)
    : files_(annotation_files(folder)), index_(folder, annotated_ids(files_)) {}

std::optional<std::filesystem::path> AnnotationFolder::find(const std::string& slide_id) const {
  const std::vector<size_t> found = index_.find(slide_id);
  if (found.size() > 1) {
    fail("slide {} has two annotation files, {} and {}; remove one", slide_id, files_[found[0]].string(),
         files_[found[1]].string());
  }
  return found.empty() ? std::nullopt : std::optional(files_[found[0]]);
}

}  // namespace milgrad
