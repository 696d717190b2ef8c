#include "milgrad/tools/slide/tissue.h"

#include "milgrad/tests/slide/patch_table.h"
#include "milgrad/tests/slide/pictures.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr Rgb kBareGlass{241, 240, 243}, kPaleStain{236, 208, 228}, kDarkStain{110, 40, 130};

// Adds a scanner's noise to a picture at 8 µm/px.
Tissue tissue_of(Image image) {
  Random random(1);
  for (uint8_t& value : image.pixels) value += random.below(5);
  return find_tissue({std::move(image), 1}, 8);
}

TEST(Tissue, BlankGlassHasNone) { EXPECT_EQ(tissue_of(Image(200, 200, kBareGlass)).coverage({0, 0}, 200), 0); }

TEST(Tissue, ACropCanBeAllTissue) {
  Image image(200, 200, {220, 130, 180});
  image.fill({0, 0}, 100, 200, kDarkStain);
  EXPECT_EQ(tissue_of(image).coverage({0, 0}, 200), 1);
}

TEST(Tissue, PaleIsKeptBesideDark) {
  Image image(200, 200, kBareGlass);
  image.fill({10, 10}, 90, 180, kDarkStain);
  image.fill({120, 10}, 50, 50, kPaleStain);
  const Tissue tissue = tissue_of(image);
  EXPECT_EQ(tissue.coverage({120, 10}, 50), 1);
  EXPECT_EQ(tissue.coverage({120, 100}, 50), 0);
}

TEST(Tissue, PensBordersAndDustAreNot) {
  for (const Rgb ink : {Rgb{40, 150, 90}, {40, 80, 190}, {50, 46, 56}, {6, 0, 3}}) {
    Image image(200, 200, kBareGlass);
    image.fill({0, 0}, 40, 200, ink);
    image.fill({100, 100}, 5, 5, kDarkStain);
    EXPECT_EQ(tissue_of(image).coverage({0, 0}, 200), 0);
  }
}

TEST(Tissue, OnlySmallHolesAreFilled) {
  Image image(200, 200, kDarkStain);
  image.fill({20, 20}, 20, 20, kBareGlass);
  image.fill({100, 100}, 60, 60, kBareGlass);
  const Tissue tissue = tissue_of(image);
  EXPECT_EQ(tissue.coverage({20, 20}, 20), 1);
  EXPECT_EQ(tissue.coverage({105, 105}, 50), 0);
}

TEST(Tissue, FindsRealPatchesAndNoGlass) {
  SKIP_WITHOUT_TEST_DATA();
  int64_t listed = 0, found = 0, glass = 0;
  for (const auto& [id, patches] : listed_patches()) {
    const Slide slide(test_data() / "pcam-slides/slides" / (id + ".svs"));
    for (const Point& tile : tissue_tiles(slide, find_tissue(slide), tiling_at_mpp(slide, 0.972, 96))) {
      if (std::ranges::count(patches.corners, tile) > 0) {
        ++found;
      } else {
        ++glass;
      }
    }
    listed += std::ssize(patches.corners);
  }
  RecordProperty("found", fmt::format("{} of {}", found, listed));
  EXPECT_GT(found, 0.98 * listed);
  EXPECT_EQ(glass, 0);
}

TEST(SyntheticCohort, HasItsTissueWithDarkerTumorWhereAnnotated) {
  const ScratchFolder folder;
  write_synthetic_cohort(folder.path(), {.slides = 2, .test_slides = 1, .min_tiles = 60, .max_tiles = 60});
  EXPECT_EQ(read_whole(folder / "labels.csv", 1000),
            "case_id,slide_id,label,split\npatient_001,slide_001,normal,train\npatient_002,slide_002,tumor,test\n");
  const Slide slide(folder / "slides/slide_002.tiff");
  const Tiling tiling = tiling_at_mpp(slide, 0.5, 256);
  const Tissue tissue = find_tissue(slide);
  const std::vector<Point> tiles = tissue_tiles(slide, tissue, tiling);
  EXPECT_NEAR(tiles.size(), 60, 6);
  EXPECT_GT(mean_difference(tissue_picture(tissue, tiles, 256), tissue_picture(tissue, {}, 256)), 5);

  const Region tumor = read_region(folder / "annotations/slide_002.xml");
  const std::vector<uint8_t> inside = tumor.label_tiles(tiles, 256, 0.9), touched = tumor.label_tiles(tiles, 256, 0.01);
  EXPECT_GT(std::ranges::count(inside, 1), 0);
  TileReader reader(slide, tiling);
  for (size_t i = 0; i < tiles.size(); ++i) {
    const int red = resized(reader.read(tiles[i]), 1, 1).pixels[0];
    EXPECT_TRUE(inside[i] != 0 ? red < 190 : touched[i] != 0 || red > 205) << red;
  }
}

}  // namespace
}  // namespace milgrad
