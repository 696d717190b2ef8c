#include "milgrad/tools/cohort/tile_cohort.h"

#include "milgrad/tests/support/files.h"

namespace milgrad {
namespace {

void write_tile(const ScratchFolder& folder, const std::string& name, uint8_t shade = 0) {
  write_image(folder / name, Image(4, 4, {shade, shade, shade}));
}

TEST(TileCohort, KathersLayoutNeedsNoTableAndJoinsAPatientsSlides) {
  const ScratchFolder folder;
  write_tile(folder, "CRC_DX_TRAIN/MSS/blk-AAAA-TCGA-AA-0001-01Z-00-DX1.png", 10);
  write_tile(folder, "CRC_DX_TRAIN/MSS/blk-BBBB-TCGA-AA-0001-01Z-00-DX2.png", 20);
  write_tile(folder, "CRC_DX_TRAIN/MSIMUT/blk-CCCC-TCGA-AA-0002-01Z-00-DX1.png");
  write_tile(folder, "CRC_DX_TEST/mss/blk-DDDD-TCGA-AA-0003-01Z-00-DX1.png");
  const std::vector<TiledSlide> slides = list_tiled_slides({folder.path()});
  Cohort cohort = label_tiled_slides({}, slides);
  const std::vector<TiledPatient> patients = join_patients(cohort, slides);
  EXPECT_EQ(cohort.classes, (std::vector<std::string>{"MSIMUT", "MSS"}));
  ASSERT_EQ(cohort.slides.size(), 3);
  EXPECT_EQ(cohort.slides[0].input.id, "TCGA-AA-0001");
  EXPECT_EQ(cohort.slides[1].label, 0);
  EXPECT_EQ(cohort.slides[1].subset, Subset::kTrain);
  EXPECT_EQ(cohort.slides[2].label, 1);
  EXPECT_EQ(cohort.slides[2].subset, Subset::kTest);
  ASSERT_EQ(patients[0].size(), 2);
  std::vector<uint8_t> pixels(2 * 2 * 3);
  tile_source(patients, {.size = 2}, Device::cpu()).make_loader()({0, 1}, pixels.data());
  EXPECT_THAT(pixels, testing::Each(20));
}

TEST(TileCohort, ATableLabelsSlideFoldersAndPositionsGiveTheSpacing) {
  const ScratchFolder folder;
  for (const char* name : {"a/t_(0,512).png", "a/t_(1024,0).png", "b/t.png", "c/t.png"}) {
    write_tile(folder, std::string("tiles/") + name);
  }
  const std::vector<TiledSlide> slides = list_tiled_slides({folder / "tiles"});
  EXPECT_EQ(slides[0].layout.extent, 512);
  EXPECT_TRUE(slides[1].layout.corners.empty());
  EXPECT_FAILS(label_tiled_slides({}, slides), "Give --labels");
  Cohort cohort =
      label_tiled_slides({folder.write("labels.csv", "slide_id,case_id,label\na,p,0\nb,p,1\nc,q,1\n")}, slides);
  EXPECT_EQ(join_patients(cohort, slides).size(), 3);  // The slides of p differ in label.
}

TEST(TileCohort, NamesASlideInTwoClassesAndAnUnreadableTile) {
  const ScratchFolder folder;
  folder.write("tumor/a/broken.png", "not a picture");
  const std::vector<TiledPatient> patients{{list_tiled_slides({folder.path()})}};
  std::vector<uint8_t> pixels(4 * 4 * 3);
  EXPECT_FAILS(tile_source(patients, {.size = 4}, Device::cpu()).make_loader()({0, 0}, pixels.data()),
               "tumor/a/broken.png");
  write_tile(folder, "normal/a/tile.png");
  EXPECT_FAILS(list_tiled_slides({folder.path()}), "slide a has tiles in two folders");
}

}  // namespace
}  // namespace milgrad
