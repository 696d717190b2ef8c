#pragma once

#include <map>

#include "milgrad/tests/support/files.h"
#include "milgrad/tools/slide/image.h"

namespace milgrad {

struct ListedPatches {
  std::vector<Point> corners;
  std::vector<uint8_t> labels;
};

// Where the stitched PatchCamelyon slides have their patches, by slide.
inline std::map<std::string, ListedPatches> listed_patches() {
  std::map<std::string, ListedPatches> slides;
  std::ifstream table(test_data() / "pcam-slides/tiles.csv");
  std::string id;
  Point corner;
  char comma = 0;
  std::getline(table, id);
  for (int label = 0; std::getline(table >> std::ws, id, ',') >> corner.x >> comma >> corner.y >> comma >> label;) {
    slides[id].corners.push_back(corner);
    slides[id].labels.push_back(label);
  }
  require(!slides.empty(), "tiles.csv lists no patches");
  return slides;
}

}  // namespace milgrad
