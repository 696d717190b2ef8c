#include "milgrad/tools/features/patch_files.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/features/layout.h"

namespace milgrad {
namespace {

std::vector<std::string> patched_ids(const std::vector<InputFile>& files) {
  constexpr std::string_view kTridentSuffix = "_patches";
  std::vector<std::string> ids(files.size());
  std::ranges::transform(files, ids.begin(), [&](const InputFile& file) {
    return file.id.substr(0, file.id.size() - (file.id.ends_with(kTridentSuffix) ? kTridentSuffix.size() : 0));
  });
  return ids;
}

}  // namespace

PatchFiles::PatchFiles(const std::filesystem::path& file_or_folder)
    : source_(file_or_folder),
      files_(list_inputs({file_or_folder}, InputKind::kFeatures)),
      index_(source_, patched_ids(files_)) {}

std::optional<int> PatchFiles::tile_size() const {
  const int size = read_feature_header(files_[0].path).identity.tile_size;
  return size > 0 ? std::optional(size) : std::nullopt;
}

Patches PatchFiles::read(const std::string& slide_id, const Slide& slide) const {
  const std::vector<size_t> found = index_.find(slide_id);
  require(found.size() == 1, "{}: has {} patch files for {}, not one", source_, found.size(), slide_id);
  const std::filesystem::path& path = files_[found[0]].path;
  FeatureHeader header = read_feature_header(path);
  require_slide_size(slide, {header.slide_width, header.slide_height}, path);
  header.slide_mpp = slide.mpp();
  Patches patches{.source = path, .extent = header.tile_extent};
  if (patches.extent == 0) patches.extent = header.tile_microns / slide.mpp();
  patches.corners.reserve(header.tiles);
  for (const auto& [x, y] : read_corners(path, header)) {
    require(x >= -patches.extent && y >= -patches.extent && x < slide.width() && y < slide.height(),
            "{}: its tile at {}, {} lies outside {}", path.string(), x, y, slide.path().string());
    patches.corners.push_back({x, y});
  }
  return patches;
}

}  // namespace milgrad
