#include "milgrad/tools/features/feature_file.h"

#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <future>
#include <numeric>

#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/foreign_file.h"
#include "milgrad/weights/files/whole_file.h"

// Read by LeakSanitizer. HDF5 doesn't free its record of a file that it failed to flush, as in the full-disk test.
extern "C" const char* __lsan_default_suppressions() { return "leak:libhdf5"; }

namespace milgrad {
namespace {

namespace fs = std::filesystem;

FeatureHeader full_header(int64_t tiles) {
  return {
      tiles,      5,    {"resnet50", "abc", 0.5, 256, 224}, CoordinateUnit::kPixels, 506.9, 0, 9000, 7000, 0.2525, 3, 4,
      "/a/µ.svs", "v=1"};
}

std::vector<float> counting_values(int64_t count) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), 0.F);
  return values;
}

void write_counting_bag(const fs::path& path, int64_t tiles, int64_t batch) {
  const std::vector<float> values = counting_values(tiles * 5);
  write_features(path, full_header(tiles), [&](const AppendTiles& append) {
    for (int64_t first = 0; first < tiles; first += batch) {
      std::vector<TileCorner> corners;
      for (int64_t i = first; i < std::min(tiles, first + batch); ++i) corners.push_back({i * 507, 1014});
      append(std::span(values).subspan(first * 5, corners.size() * 5), corners);
    }
  });
}

std::vector<float> all_features(const fs::path& path) {
  const FeatureHeader header = read_feature_header(path);
  std::vector<float> values(header.tiles * header.width);
  read_features(path, values);
  return values;
}

TEST(FeatureFiles, ReadBackAndHaveTheSameBytesForAnyBatchSizeOrThread) {
  const ScratchFolder folder;
  for (const int64_t tiles : {0, 1, 301}) {
    auto other = std::async(std::launch::async, write_counting_bag, folder / "b.h5", tiles, 128);
    write_counting_bag(folder / "a.h5", tiles, 7);
    other.get();
    EXPECT_TRUE(read_whole(folder / "a.h5", 1 << 20) == read_whole(folder / "b.h5", 1 << 20));
    EXPECT_EQ(read_feature_header(folder / "a.h5"), full_header(tiles));
    EXPECT_EQ(all_features(folder / "a.h5"), counting_values(tiles * 5));
    const std::vector<TileCorner> corners = read_corners(folder / "a.h5", full_header(tiles));
    ASSERT_EQ(corners.size(), tiles);
    for (int64_t i = 0; i < tiles; ++i) EXPECT_EQ(corners[i], (TileCorner{i * 507, 1014}));
    EXPECT_EQ(grid_step(corners), tiles > 1 ? 507 : 0);
  }
}

TEST(FeatureFiles, AreAbsentAfterAFailedWriteAndTheNextOneWorks) {
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto open_before = open_files();
  const ScratchFolder folder;
  write_counting_bag(folder / "a.h5", 1000, 64);
  const uintmax_t whole = fs::file_size(folder / "a.h5");
  fs::remove(folder / "a.h5");
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  for (const rlim_t room : {rlim_t{0}, rlim_t{3000}, whole / 2, whole - 9000, whole - 1}) {
    const rlimit small{room, original.rlim_max};
    const auto write_to_full_disk = [&] {
      const std::shared_ptr<void> restore(nullptr, [&](void*) { setrlimit(RLIMIT_FSIZE, &original); });
      setrlimit(RLIMIT_FSIZE, &small);
      write_counting_bag(folder / "a.h5", 1000, 64);
    };
    EXPECT_FAILS(write_to_full_disk(), "a.h5: cannot write: File too large");
    EXPECT_TRUE(fs::is_empty(folder.path()));
    EXPECT_EQ(open_files(), open_before);  // An open file would keep its space on the disk.
  }
  write_counting_bag(folder / "a.h5", 1000, 64);
  EXPECT_EQ(all_features(folder / "a.h5"), counting_values(5000));
}

TEST(FeatureFiles, NameWhatIsWrongWithThem) {
  const ScratchFolder folder;
  std::vector<float> values(600);
  values[401] = NAN;
  ForeignFile(folder / "nan.h5").dataset("features", {300, 2}, values);
  EXPECT_FAILS(all_features(folder / "nan.h5"), "nan.h5: row 200 (from 0) has a NaN");
  ForeignFile(folder / "hollow.h5").dataset("features", {1 << 20, 1024}, {});
  EXPECT_FAILS(read_feature_header(folder / "hollow.h5"), "more values than the file holds");
  ForeignFile(folder / "cube.h5").dataset("features", {1, 300, 2}, values);
  EXPECT_FAILS(read_feature_header(folder / "cube.h5"), "not a matrix");
  fs::resize_file(folder / "nan.h5", 3000);
  EXPECT_FAILS(read_feature_header(folder / "nan.h5"), "nan.h5: cut short");
}

TEST(FeatureFiles, UnderstandTridentAndStamp) {
  const ScratchFolder folder;
  const std::vector<float> values = {1, -2.5, 0.125, 65504};
  {
    const ForeignFile trident(folder / "trident.h5");
    ForeignFile::put(trident.dataset("features", {2, 2}, values, true), "encoder", "uni_v1");
    const Hdf5Id coords = trident.dataset("coords", {2, 2}, {0, 512, 512, 512});
    ForeignFile::put(coords, "patch_size", 256);
    ForeignFile::put(coords, "patch_size_level0", 512);
    ForeignFile::put(coords, "target_magnification", 20);
    ForeignFile(folder / "empty.h5").dataset("features", {0}, {});
    const ForeignFile stamp(folder / "stamp.h5");
    stamp.dataset("feats", {2, 2}, values, true);
    stamp.dataset("coords", {2, 2}, {0, 256, 256, 256});
    ForeignFile::put(stamp.file, "unit", "um");
    ForeignFile::put(stamp.file, "tile_size_um", 256);
    ForeignFile::put(stamp.file, "tile_size_px", 512);
  }
  const FeatureHeader trident = read_feature_header(folder / "trident.h5");
  EXPECT_EQ(trident.identity, (FeatureIdentity{"uni_v1", "", 0.5, 256}));
  EXPECT_EQ(trident.tile_extent, 512);
  EXPECT_EQ(all_features(folder / "trident.h5"), values);
  EXPECT_THAT(all_features(folder / "empty.h5"), testing::IsEmpty());
  FeatureHeader stamp = read_feature_header(folder / "stamp.h5");
  EXPECT_EQ(stamp.identity.mpp, 0.5);
  EXPECT_FAILS(read_corners(folder / "stamp.h5", stamp), "--slide-mpp");
  stamp.slide_mpp = 0.5;
  EXPECT_EQ(read_corners(folder / "stamp.h5", stamp), read_corners(folder / "trident.h5", trident));
}

TEST(FeatureFiles, ReadRealClamAndStampFiles) {
  SKIP_WITHOUT_TEST_DATA();
  const fs::path bag = test_data() / "clam/C3L-03262-22.h5";
  EXPECT_EQ(all_features(bag).size(), 195 * 1024);
  EXPECT_EQ(all_features(bag), all_features(fs::path(bag).replace_extension(".pt")));
  EXPECT_EQ(grid_step(read_corners(bag, read_feature_header(bag))), 256);
  const fs::path patches = fs::directory_iterator(test_data() / "clam/patches")->path();
  const FeatureHeader header = read_feature_header(patches);
  EXPECT_EQ(std::tuple(header.tiles, header.width, header.tile_extent, header.slide_height),
            std::tuple(1702, 0, 256, 15171));
  EXPECT_EQ(read_corners(patches, header)[1], (TileCorner{592, 5936}));
  const fs::path stamp = fs::directory_iterator(test_data() / "stamp")->path();
  EXPECT_EQ(all_features(stamp).size(), 777 * 512);
  EXPECT_FAILS(read_corners(stamp, read_feature_header(stamp)), "pixels or microns");
}

TEST(FeatureFiles, PlaceStampOnesTilesWhicheverAxisComesFirst) {
  const ScratchFolder folder;
  const std::vector<float> x_first = {224, 0, 448, 0, 0, 224, 224, 224};
  const std::vector<float> y_first = {0, 224, 0, 448, 224, 0, 224, 224};
  for (const std::vector<float>& coords : {x_first, y_first}) {
    {
      const ForeignFile file(folder / "stamp.h5");
      file.dataset("feats", {4, 1}, {1, 2, 3, 4}, true);
      file.dataset("coords", {4, 2}, coords);
    }
    FeatureHeader header = read_feature_header(folder / "stamp.h5");
    EXPECT_EQ(header.tile_microns, 256);
    header.slide_mpp = 0.25;  // So a step of 224 is 256 µm, or 1,024 pixels.
    EXPECT_EQ(read_corners(folder / "stamp.h5", header),
              (std::vector<TileCorner>{{1024, 0}, {2048, 0}, {0, 1024}, {1024, 1024}}));
  }
}

TEST(FeatureFiles, WithAnyBlockZeroedFailOrGiveTheSameValues) {
  constexpr size_t kSector = 512;
  const ScratchFolder folder;
  write_counting_bag(folder / "a.h5", 301, 64);
  const std::string whole = read_whole(folder / "a.h5", 1 << 20);
  const FeatureHeader header = read_feature_header(folder / "a.h5");
  const std::vector<TileCorner> corners = read_corners(folder / "a.h5", header);
  int refused = 0;
  for (size_t start = 0; start < whole.size(); start += kSector) {
    std::string bytes = whole;
    std::fill_n(&bytes[start], std::min(kSector, bytes.size() - start), '\0');
    const fs::path path = folder.write("hurt.h5", bytes);
    try {
      verify_features(path);
    } catch (const Error&) {
      ++refused;
      continue;
    }
    EXPECT_EQ(read_feature_header(path), header) << start;
    EXPECT_EQ(all_features(path), counting_values(301 * 5)) << start;
    EXPECT_EQ(read_corners(path, header), corners) << start;
  }
  EXPECT_GT(refused, 20);
}

TEST(FeatureIdentity, SaysWhatDiffersAndWhatIsUnknown) {
  const FeatureIdentity model{"resnet50", "abc", 0.5, 256, 256};
  EXPECT_EQ(FeatureIdentity::from_metadata(model.to_metadata(), "m"), model);
  EXPECT_FAILS(FeatureIdentity::from_metadata({{"mpp", "0,5"}}, "m"), "its mpp is '0,5'");
  EXPECT_EQ(check_identity(model, {"resnet50", "abc", 0.455, 256, 256}, "a.h5"), std::nullopt);
  EXPECT_FAILS(check_identity(model, {"uni", "abc", 0.56, 256}, "a.h5"),
               "a.h5: its features were made with encoder uni instead of resnet50, µm/px 0.56 instead of 0.5");
  EXPECT_FAILS(check_identity(model, {"", "abd", 0, 224}, "a.h5"), "weights abd instead of abc, tile size 224");
  EXPECT_THAT(check_identity(model, {}, "a.h5"), testing::Optional(testing::HasSubstr("could not be checked")));
}

TEST(FeatureIdentity, TridentsResNetSaw224Pixels) {
  const ScratchFolder folder;
  {
    const ForeignFile trident(folder / "trident.h5");
    ForeignFile::put(trident.dataset("features", {1, 1}, {1}), "encoder", "resnet50");
    ForeignFile::put(trident.dataset("coords", {1, 2}, {0, 0}), "patch_size", 256);
  }
  const FeatureIdentity theirs = read_feature_header(folder / "trident.h5").identity;
  EXPECT_FAILS(check_identity({"resnet50", "abc", 0.5, 256, 256}, theirs, "a.h5"), "input size 224 instead of 256");
  EXPECT_NO_THROW(check_identity({"resnet50", "abc", 0.5, 256, 224}, theirs, "a.h5"));
}

}  // namespace
}  // namespace milgrad
