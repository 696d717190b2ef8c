#pragma once

#include "milgrad/engine/random.h"
#include "milgrad/tests/cli/program.h"
#include "milgrad/tools/features/feature_file.h"

namespace milgrad {

// Writes bags/s<i>.h5 with these numbers of tiles, which name no encoder, and bags.csv with the labels 0 and 1 in turn.
inline void write_bags(const ScratchFolder& folder, const std::vector<int64_t>& sizes, int64_t width,
                       uint64_t seed = 1) {
  std::string labels = "slide_id,label\n";
  Random random(seed);
  for (int slide = 0; const int64_t tiles : sizes) {
    std::vector<float> values(tiles * width);
    for (float& value : values) value = random.uniform();
    std::vector<TileCorner> corners(tiles);
    for (int64_t i = 0; i < tiles; ++i) corners[i] = {i % 100 * 256, i / 100 * 256};
    write_features(folder / fmt::format("bags/s{}.h5", slide), {.width = width, .tile_extent = 256},
                   [&](const AppendTiles& append) { append(values, corners); });
    labels += fmt::format("s{},{}\n", slide, slide % 2);
    ++slide;
  }
  folder.write("bags.csv", labels);
}

inline const std::string kTrainOnBags = "train --device cpu --features bags --labels bags.csv --folds 2 --epochs 1";

}  // namespace milgrad
