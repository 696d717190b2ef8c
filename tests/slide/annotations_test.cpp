#include "milgrad/tools/slide/annotations.h"

#include "milgrad/engine/random.h"
#include "milgrad/tests/slide/patch_table.h"
#include "milgrad/tools/slide/annotation_formats.h"

namespace milgrad {
namespace {

Outline square_outline(double x, double y, double side) {
  return {{x, y}, {x + side, y}, {x + side, y + side}, {x, y + side}};
}

class AnnotationFile : public testing::Test {
 protected:
  Region from_shapes(const std::vector<DrawnShape>& shapes, const std::vector<std::string>& roles = {}) const {
    write_asap(folder / "a.xml", shapes);
    return read_region(folder / "a.xml", GroupRoles(roles));
  }

  ScratchFolder folder;
};

TEST_F(AnnotationFile, OverlapsCountOnceAndCutOutsWin) {
  const Region region = from_shapes({{"_2", {square_outline(60, 60, 20)}},
                                     {"_0", {square_outline(0, 0, 100)}},
                                     {" TUMOR ", {square_outline(50, 50, 100)}}});
  EXPECT_DOUBLE_EQ(region.area(), 2 * 10'000 - 2'500 - 400);
  const std::vector<Point> tiles{{60, 60}, {0, 0}, {135, 135}, {145, 0}};
  EXPECT_THAT(region.label_tiles(tiles, 20), testing::ElementsAre(0, 1, 1, 0));
  EXPECT_THAT(region.tiles_inside(tiles, 20, 0.5625), testing::ElementsAre(tiles[1], tiles[2]));
  EXPECT_THAT(region.tiles_inside(tiles, 20, 0.5626), testing::ElementsAre(tiles[1]));
  EXPECT_EQ(std::ranges::count(region.rasterise(200, 200, 10).pixels, 1), 171);
}

TEST_F(AnnotationFile, SelfCrossingAndCollapsedOutlines) {
  EXPECT_DOUBLE_EQ(from_shapes({{"_0", {{{0, 0}, {100, 100}, {100, 0}, {0, 100}}}}}).area(), 5'000);
  EXPECT_TRUE(from_shapes({{"_0", {{{0, 0}, {5, 5}}}}, {"_0", {{{0, 0}, {5, 5}, {9, 9}}}}}).empty());
}

TEST_F(AnnotationFile, TanglesAreRefused) {
  Random random(1);
  Outline scribble(3000), retraced(3000);
  for (Vertex& vertex : scribble) vertex = {random.uniform(0, 1000), random.uniform(0, 1000)};
  EXPECT_FAILS(from_shapes({{"_0", {scribble}}}), "a.xml: its outlines are over the limit of 20000 crossings");
  EXPECT_TRUE(from_shapes({{"_0", {scribble}}}, {"_0=ignore"}).empty());
  for (size_t i = 0; i < retraced.size(); i += 2) retraced[i] = {9, 9};
  EXPECT_FAILS(from_shapes({{"_0", {retraced}}}), "pairs of edges that run close together");
}

TEST_F(AnnotationFile, CoverageAgreesWithAFineRaster) {
  Random random(3);
  for (int trial = 0; trial < 20; ++trial) {
    Outline scribble(9);
    for (Vertex& vertex : scribble) vertex = {random.uniform(-20, 120), random.uniform(-20, 120)};
    const Region region = from_shapes({{"_0", {scribble}}});
    const double share = std::ranges::count(region.rasterise(100, 100, 0.25).pixels, 1) / 160'000.0;
    const std::vector<Point> tile{{0, 0}};
    EXPECT_EQ(region.label_tiles(tile, 100, share - 0.002)[0], 1);
    EXPECT_EQ(region.label_tiles(tile, 100, share + 0.002)[0], 0);
  }
}

TEST_F(AnnotationFile, UnknownGroupsNeedTheUsersWord) {
  const std::vector<DrawnShape> shapes{{"_0", {square_outline(0, 0, 10)}}, {"Stroma", {square_outline(0, 0, 5)}}};
  EXPECT_FAILS(from_shapes(shapes), R"(a.xml: unknown annotation group "Stroma" (groups found: "Stroma", "_0"))");
  EXPECT_EQ(from_shapes(shapes, {"stroma = cutout"}).area(), 75);
  EXPECT_EQ(from_shapes(shapes, {"*=inside", "_0=ignore"}).area(), 25);
  EXPECT_FAILS(GroupRoles({"stroma"}), "NAME=inside");
}

TEST_F(AnnotationFile, AsapOrderAndDecimalCommas) {
  const auto path = folder.write("a.XML", R"(<ASAP_Annotations><Annotations>
    <Annotation Type="Dot" PartOfGroup="cell"/><Annotation Type="Spline" PartOfGroup="_1"><Coordinates>
    <Coordinate Order="0" X="0" Y="0"/><Coordinate Order="2" X="10,5" Y="10"/><Coordinate Order="1" X="10,5" Y="0"/>
    <Coordinate Order="3" X="0" Y="10"/></Coordinates></Annotation></Annotations></ASAP_Annotations>)");
  EXPECT_EQ(read_region(path).area(), 105);
}

TEST_F(AnnotationFile, ImageScopeEllipsesHolesAndRulers) {
  const auto path = folder.write("a.xml", R"(<Annotations><Annotation Id="1" Name="Tumor"><Regions>
    <Region Type="2"><Vertices><Vertex X="0" Y="0"/><Vertex X="200" Y="100"/></Vertices></Region>
    <Region Type="0" NegativeROA="1"><Vertices><Vertex X="80" Y="40"/><Vertex X="120" Y="40"/><Vertex X="80" Y="60"/>
    </Vertices></Region><Region Type="4"/></Regions></Annotation></Annotations>)");
  EXPECT_NEAR(read_region(path).area(), std::numbers::pi * 100 * 50 - 400, 10);
}

TEST_F(AnnotationFile, GeoJsonInEveryWrappingWithTheBoundsOffset) {
  const std::string geometry =
      R"({"type":"MultiPolygon","coordinates":[[[[0,0],[10,0],[10,10],[0,10],[0,0]],[[1,1],[3,1],[3,3],[1,3],[1,1]]]]})";
  const std::string feature =
      R"({"type":"Feature","properties":{"classification":{"name":"Tumor"}},"geometry":)" + geometry + "}";
  for (const std::string& text :
       {geometry, feature, "[" + feature + "]", R"({"type":"FeatureCollection","features":[)" + feature + "]}"}) {
    const GroupRoles roles({text == geometry ? "None=inside" : "None=ignore"});
    const Region region = read_region(folder.write("a.geojson", text), roles, {1000, 500});
    EXPECT_EQ(region.area(), 96);
    EXPECT_EQ(region.far_corner(), (Vertex{1010, 510}));
  }
}

TEST_F(AnnotationFile, AnUnclassifiedObjectGoesByItsName) {
  const auto path = folder.write("a.json", R"({"type":"Feature","properties":{"name":"UT"},
    "geometry":{"type":"Polygon","coordinates":[[[0,0],[4,0],[4,4]]]}})");
  EXPECT_EQ(read_region(path, GroupRoles({"UT=inside"})).area(), 8);
}

TEST_F(AnnotationFile, BadFilesAreNamed) {
  EXPECT_FAILS(read_region(folder.write("a.xml", "<Annotations><Annotation>")), "a.xml: not valid XML");
  EXPECT_FAILS(read_region(folder.write("a.xml", "<svg/>")), "<svg>");
  EXPECT_FAILS(read_region(folder.write("a.json", R"({"type":"Polygon"})")), "a.json: not valid GeoJSON");
  EXPECT_FAILS(read_region(folder.write("a.json", R"({"type":"Polygon","coordinates":[[[1e30,0]]]})")), "far outside");
  EXPECT_FAILS(read_region(folder.write("a.json", std::string(100'000, '['))), "64 levels");
  std::string nested;
  for (int i = 0; i < 100; ++i) nested += "<a>";
  EXPECT_FAILS(read_region(folder.write("a.xml", nested)), "64 levels");
}

TEST_F(AnnotationFile, IsFoundBySlideId) {
  const std::string uuid = ".3b2ef23a-29b5-4a22-893c-6114d8244e68";
  for (const std::string& name :
       std::vector<std::string>{"a.1.XML", "b" + uuid + ".json", "c.svs.geojson", "d.xml", "d.json"}) {
    folder.write(name, "");
  }
  const AnnotationFolder files(folder.path());
  EXPECT_EQ(files.find("a.1"), folder / "a.1.XML");
  EXPECT_EQ(files.find("b"), folder / ("b" + uuid + ".json"));
  EXPECT_EQ(files.find("c" + uuid), folder / "c.svs.geojson");
  EXPECT_FALSE(files.find("a"));
  EXPECT_FAILS(files.find("d"), "two annotation files");
}

TEST(RealAnnotations, LabelEveryPatchAsListed) {
  SKIP_WITHOUT_TEST_DATA();
  const AnnotationFolder files(test_data() / "pcam-slides/annotations");
  for (const auto& [id, patches] : listed_patches()) {
    const Region tumor = files.find(id) ? read_region(*files.find(id)) : Region();
    EXPECT_EQ(tumor.label_tiles(patches.corners, 96), patches.labels) << id;
    EXPECT_EQ(tumor.label_tiles(patches.corners, 96, 1), patches.labels) << id;
  }
}

TEST(RealAnnotations, Camelyon16TileCounts) {
  SKIP_WITHOUT_TEST_DATA();
  std::vector<Point> grid(size_t{400} * 860);
  for (int64_t i = 0; i < std::ssize(grid); ++i) grid[i] = {i % 400 * 256, i / 400 * 256};
  for (const auto& [negative, count] : {std::pair{"negative=cutout", 1185}, {"negative=ignore", 1201}}) {
    const GroupRoles roles({"metastasis=inside", negative});
    EXPECT_EQ(read_region(test_data() / "annotations/asap/tumor_036.xml", roles).tiles_inside(grid, 256).size(), count);
  }
}

TEST(RealAnnotations, ImageScopeAndQuPathAgreeOnOneSlide) {
  SKIP_WITHOUT_TEST_DATA();
  const GroupRoles all({"*=inside"});
  const double scope = read_region(test_data() / "annotations/imagescope/TCGA-EJ-5519-01Z-00-DX1.xml", all).area();
  const double qupath = read_region(test_data() / "annotations/qupath/TCGA-EJ-5519-01Z-00-DX1.json", all).area();
  RecordProperty("areas", fmt::format("{:.0f} and {:.0f}", scope, qupath));
  EXPECT_NEAR(qupath / scope, 1, 1e-3);
}

}  // namespace
}  // namespace milgrad
