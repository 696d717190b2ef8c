#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "milgrad/tools/slide/region.h"
#include "milgrad/tools/table/ids.h"

namespace milgrad {

enum class GroupRole { kInside, kCutOut, kIgnore };

// What each annotation group means. Names match whatever their case and spaces.
class GroupRoles {
 public:
  // Camelyon's and QuPath's usual names, then the user's `NAME=inside|cutout|ignore`. The name `*` is every other
  // group.
  explicit GroupRoles(const std::vector<std::string>& assignments = {});

  std::optional<GroupRole> find(const std::string& group) const;

 private:
  std::map<std::string, GroupRole> roles_;
};

// Everything that a file's inside groups cover, less its cut-outs. A group without a role is an error.
Region read_region(const std::filesystem::path& path, const GroupRoles& roles = GroupRoles(), Point bounds_offset = {});

// Fails, naming `file`, if most of the region lies off a slide of this size. It was then drawn on another slide or at
// another scale.
void require_on_slide(const Region& region, Point slide_size, const std::filesystem::path& file);

// The .xml, .geojson and .json files of a folder, by slide.
class AnnotationFolder {
 public:
  explicit AnnotationFolder(const std::filesystem::path& folder);

  // Matches as IdIndex does. Two files for one slide are an error.
  std::optional<std::filesystem::path> find(const std::string& slide_id) const;
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  std::vector<std::filesystem::path> files_;
  IdIndex index_;
};

}  // namespace milgrad
