// Generates the inputs of run.sh and annotations.sh.
//   bench_inputs encoder FILE                    seeded ResNet50 weights
//   bench_inputs slide FILE TILES MPP SIDE       tissue of about TILES tiles, on SIDE² pixels (0: as few as hold it)
//   bench_inputs bags FOLDER SLIDES TILES WIDTH  features/, annotations/ and labels.csv; TILES is the mean
//   bench_inputs outlined FOLDER LAYOUT SCALE    the same for one tumour slide of SCALE × 10,000 tiles
#include <cstdio>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/safetensors.h"
#include "outlined_slide.h"

namespace milgrad {
namespace {

constexpr int64_t kSide = 256, kAcross = 100, kTumorSide = 5;  // The tumour is a square of tiles in the corner.

void write_bag(const std::filesystem::path& path, int64_t tiles, int64_t width, bool tumor, Random random) {
  const FeatureHeader header{.width = width,
                             .identity = {"generated", "none", 0.5, kSide},
                             .tile_extent = kSide,
                             .slide_width = kAcross * kSide,
                             .slide_height = math::ceil_div(tiles, kAcross) * kSide,
                             .slide_mpp = 0.5};
  constexpr int64_t kRaisedFeatures = 64;  // A tumour tile's first features reach higher.
  constexpr double kRaisedTop = 0.6, kUsualTop = 0.2;
  std::vector<float> features(tiles * width);
  std::vector<TileCorner> corners(tiles);
  for (int64_t tile = 0; tile < tiles; ++tile) {
    corners[tile] = {tile % kAcross * kSide, tile / kAcross * kSide};
    const bool inside = tumor && std::max(tile % kAcross, tile / kAcross) < kTumorSide;
    for (int64_t j = 0; j < width; ++j) {
      const bool raised = inside && j < kRaisedFeatures;
      features[tile * width + j] = random.uniform(0, raised ? kRaisedTop : kUsualTop);
    }
  }
  write_features(path, header, [&](const AppendTiles& append) { append(features, corners); });
}

// Sizes run from a quarter of the mean to seven quarters, the first being the mean itself.
void write_bags(const std::filesystem::path& folder, int slides, int64_t mean_tiles, int64_t width) {
  const std::string outline =
      fmt::format(R"({{"type":"Feature","properties":{{"classification":{{"name":"Tumor"}}}},)"
                  R"("geometry":{{"type":"Polygon","coordinates":[[[0,0],[{0},0],[{0},{0}],[0,{0}],[0,0]]]}}}})",
                  kTumorSide * kSide);
  std::string labels = "slide_id,label\n";
  for (int i = 0; i < slides; ++i) {
    const std::string id = fmt::format("bag{}", i);
    const bool tumor = i % 2 == 1;
    const int quarters = 1 + (i + 3) % 7;
    write_bag(folder / "features" / (id + ".h5"), mean_tiles * quarters / 4, width, tumor, Random(i));
    if (tumor) write_whole(folder / "annotations" / (id + ".geojson"), outline);
    labels += fmt::format("{},{}\n", id, tumor ? "tumor" : "normal");
  }
  write_whole(folder / "labels.csv", labels);
}

void generate(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "encoder") {
    write_safetensors(words[1], Encoder::seeded_weights("resnet50", 1));
  } else if (words.size() == 5 && words[0] == "slide") {
    write_synthetic_slide(words[1], {.tissue_tiles = std::stoi(words[2]),
                                     .file = {std::stoi(words[4]), std::stoi(words[4]), std::stod(words[3])}});
  } else if (words.size() == 4 && words[0] == "outlined") {
    write_outlined_slide(words[1], words[2], std::stoi(words[3]));
  } else {
    require(words.size() == 5 && words[0] == "bags", "see the top of bench/commands/inputs.cpp for the arguments");
    write_bags(words[1], std::stoi(words[2]), std::stoi(words[3]), std::stoi(words[4]));
  }
}

}  // namespace
}  // namespace milgrad

int main(int argc, char** argv) {
  try {
    milgrad::generate({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
