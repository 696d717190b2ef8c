#include "milgrad/tools/slide/tile_folder.h"

#include <set>

#include "milgrad/tests/slide/pictures.h"
#include "milgrad/tools/slide/macenko.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

std::string tile_summary(const TileFile& tile) {
  const Point at = tile.position.value_or(Point{-1, -1});
  return fmt::format("{}|{}|{}|{}|{}|{},{}", tile.set, tile.label, tile.slide, tile.patient, tile.site, at.x, at.y);
}

TEST(TileFolder, ReadsBothLayoutsFromPaths) {
  const ScratchFolder folder;
  for (const char* name :
       {"CRC_DX_TRAIN/MSS/blk-AAAAAAAAAAAA-TCGA-G4-6309-01Z-00-DX1.png", "s 1/tile_(512.0, 1024).JPG",
        "s 1/._tile_(0,0).jpg", "s 1/notes.txt", "test/MSI/TCGA-A6-2685-01Z.abc/t_(3,4).jpeg"}) {
    folder.write(name, "");
  }
  std::vector<std::string> summaries;
  for (const TileFile& tile : list_tiles(folder.path())) summaries.push_back(tile_summary(tile));
  EXPECT_THAT(summaries,
              testing::ElementsAre("train|MSS|TCGA-G4-6309-01Z-00-DX1|TCGA-G4-6309|G4|-1,-1", "||s 1|s 1||512,1024",
                                   "test|MSI|TCGA-A6-2685-01Z.abc|TCGA-A6-2685|A6|3,4"));
  EXPECT_EQ(tile_summary(list_tiles(folder / "s 1/")[0]), "||s 1|s 1||512,1024");
  EXPECT_EQ(list_tiles(folder / "CRC_DX_TRAIN")[0].label, "MSS");
  EXPECT_FAILS(list_tiles(ScratchFolder().path()), "no PNG or JPEG");
}

TEST(TileFolder, LoadsTilesAndNamesUnreadableOnes) {
  const ScratchFolder folder;
  const Image tile = noise_image(32, 32);
  write_image(folder / "a.png", tile);
  write_image(folder / "a.jpg", tile);
  write_image(folder / "wide.png", Image(8, 4));
  EXPECT_EQ(load_tile(folder / "a.png", 32).pixels, tile.pixels);
  EXPECT_EQ(load_tile(folder / "a.jpg", 20).pixels.size(), 20 * 20 * 3);
  EXPECT_FAILS(load_tile(folder / "wide.png", 8), "wide.png: a tile must be square");
  EXPECT_FAILS(load_tile(folder.write("text.png", "hello"), 8), "text.png: not a PNG");
  for (const std::string name : {"a.png", "a.jpg"}) {
    const std::string bytes = read_whole(folder / name, 1 << 20);
    EXPECT_FAILS(load_tile(folder.write(name, bytes.substr(0, bytes.size() - 200)), 32),
                 name + ": the image is damaged");
  }
}

TEST(TileFolder, OrientationsAreTheSquaresEightSymmetries) {
  Image tile(2, 2), turned(2, 2);
  for (int i = 0; i < 12; ++i) tile.pixels[i] = 'a' + i / 3;
  std::set<std::string> seen;
  for (int orientation = 0; orientation < kOrientations; ++orientation) {
    orient_tile(tile, orientation, turned.pixels.data());
    std::string corners;
    for (int i = 0; i < 4; ++i) corners += static_cast<char>(turned.pixels[3 * i + 2]);
    EXPECT_EQ(corners == "abcd", orientation == 0);
    seen.insert(corners);
  }
  EXPECT_THAT(seen, testing::ElementsAre("abcd", "acbd", "badc", "bdac", "cadb", "cdab", "dbca", "dcba"));
}

// The same random amounts of two stains, whose optical densities are given.
Image stained_with(std::array<double, 3> haematoxylin, std::array<double, 3> eosin) {
  Image tile(96, 96);
  Random random(5);
  for (int i = 0; i < 96 * 96; ++i) {
    const double h = i % 3 == 0 ? 0 : random.uniform(0, 1.99), e = i % 3 == 1 ? 0 : random.uniform(0, 1.04);
    for (int c = 0; c < 3; ++c)
      tile.pixels[3 * i + c] = std::lround(240 * std::exp(-h * haematoxylin[c] - e * eosin[c]) - 1);
  }
  return tile;
}

TEST(Macenko, BringsOtherStainsToTheReference) {
  const Image reference = stained_with({0.5626, 0.7201, 0.4062}, {0.2159, 0.8012, 0.5581});
  Image other = stained_with({0.5, 0.5, 0.22}, {0.25, 1.1, 0.45});
  EXPECT_GT(mean_difference(other, reference), 15);
  EXPECT_TRUE(normalise_stains(other.pixels));
  EXPECT_LT(mean_difference(other, reference), 2);
}

TEST(Macenko, LeavesBlankAndOneColourTiles) {
  for (const Image& tile : {Image(64, 64), Image(64, 64, {0, 0, 0}), Image(64, 64, {150, 60, 160}), Image(),
                            stained_with({0.5, 0.7, 0.4}, {0, 0, 0})}) {
    Image copy = tile;
    EXPECT_FALSE(normalise_stains(copy.pixels));
    EXPECT_EQ(copy.pixels, tile.pixels);
  }
}

}  // namespace
}  // namespace milgrad
