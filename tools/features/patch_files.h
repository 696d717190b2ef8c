#pragma once

#include "milgrad/tools/job/inputs.h"
#include "milgrad/tools/slide/slide.h"

namespace milgrad {

// The tiles that another tool chose on a slide.
struct Patches {
  std::string source;
  std::vector<Point> corners;  // In the file's order.
  double extent = 0;           // A tile's side in level-0 pixels, or 0 if the file doesn't say.
};

// CLAM's <slide>.h5 and TRIDENT's <slide>_patches.h5, or any feature files that have coordinates.
class PatchFiles {
 public:
  explicit PatchFiles(const std::filesystem::path& file_or_folder);

  // As the first file records it.
  std::optional<int> tile_size() const;
  // Fails if the slide has no file, or one that was made for a slide of another size.
  Patches read(const std::string& slide_id, const Slide& slide) const;

 private:
  std::string source_;
  std::vector<InputFile> files_;
  IdIndex index_;
};

}  // namespace milgrad
