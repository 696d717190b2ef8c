// The numbers that shape and colour the tissue here were chosen to look like H&E, and measure nothing.
#include "milgrad/tools/slide/synthetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "milgrad/engine/random.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotation_formats.h"
#include "milgrad/tools/slide/parallel_jobs.h"
#include "milgrad/tools/slide/resample.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

constexpr double kTileMicrons = 128;
constexpr double kDefaultMpp = 0.5;
constexpr int kStromaSide = 512;
constexpr Rgb kGlass{243, 243, 243};

struct Oval {
  bool holds(double x, double y) const {
    return std::pow((x - centre.x) / radius_x, 2) + std::pow((y - centre.y) / radius_y, 2) < 1;
  }
  bool meets(Point corner, double side) const {
    return holds(std::clamp<double>(centre.x, corner.x, corner.x + side),
                 std::clamp<double>(centre.y, corner.y, corner.y + side));
  }

  Vertex centre;
  double radius_x = 0, radius_y = 0;
};

struct TissuePiece {
  Oval tissue;
  std::optional<Oval> tumor;
};

// Sizes in microns. Each cell of a square grid may hold one nucleus.
struct NucleusKind {
  bool tumor;
  double spacing, chance, min_radius, max_radius;
  Rgb colour;
};
constexpr NucleusKind kNormalNucleus{
    .tumor = false, .spacing = 13, .chance = 0.5, .min_radius = 1.8, .max_radius = 3.0, .colour = {98, 62, 150}};
constexpr NucleusKind kTumorNucleus{
    .tumor = true, .spacing = 11, .chance = 0.92, .min_radius = 3.8, .max_radius = 6.2, .colour = {72, 34, 124}};

// The slide's independent streams of random numbers.
enum SyntheticStream : uint64_t { kStromaStream, kLayoutStream, kTumorNucleiStream, kNormalNucleiStream };

// Noise at the sizes of grain, fibres and bundles, mixed into a square that is mirrored to cover the slide.
Image stroma_texture(Random random) {
  const auto noise = [&](int columns, int rows) {
    Image coarse(columns, rows);
    for (uint8_t& value : coarse.pixels) value = random.bits();
    return resized(coarse, kStromaSide, kStromaSide);
  };
  const Image grain = noise(256, 256);
  const Image fibres = noise(40, 110);
  const Image bundles = noise(14, 18);
  const std::array<double, 3> eosin{random.uniform(212, 228), random.uniform(118, 142), random.uniform(170, 190)};
  Image texture(kStromaSide, kStromaSide);
  for (size_t i = 0; i < texture.pixels.size(); i += 3) {
    const double stain = (0.3 * grain.pixels[i] + 0.7 * fibres.pixels[i] + 0.5 * bundles.pixels[i]) / 255 + 0.05;
    for (int c = 0; c < 3; ++c) texture.pixels[i + c] = static_cast<uint8_t>(std::lerp(kGlass[c], eosin[c], stain));
  }
  return texture;
}

class SlidePainter {
 public:
  SlidePainter(const SyntheticSlideOptions& options, double mpp)
      : file_(options.file), mpp_(mpp), random_(options.seed), stroma_(stroma_texture(random_.fork(kStromaStream))) {
    // Tiles on the rim count too, so a piece is made slightly smaller than its share.
    const double tiles_across = std::sqrt(1.0 * options.tissue_tiles / options.pieces / std::numbers::pi);
    const double radius = std::max(tiles_across - 0.25, 0.5) * kTileMicrons / mpp;
    const int across = static_cast<int>(std::ceil(std::sqrt(options.pieces)));
    if (file_.width == 0) file_.width = std::llround(3 * radius * across);
    if (file_.height == 0) file_.height = std::llround(3 * radius * across);
    file_.blank = kGlass;

    Random random = random_.fork(kLayoutStream);
    for (int i = 0; i < options.pieces; ++i) {
      const auto place = [&](int cell, int64_t length, double margin) {
        const double side = 1.0 * length / across;
        return (cell + 0.5) * side + random.uniform(-0.8, 0.8) * std::max(side / 2 - margin, 0.0);
      };
      const double stretch = random.uniform(0.82, 1.22);
      const double radius_x = radius * stretch;
      const double radius_y = radius / stretch;
      TissuePiece piece{
          {{place(i % across, file_.width, radius_x), place(i / across, file_.height, radius_y)}, radius_x, radius_y}};
      if (const double size = std::sqrt(options.tumor_share); size > 0) {
        const double angle = random.uniform(0, 2 * std::numbers::pi);
        const double away = random.uniform(0.3, 0.9) * (1 - size);
        const auto [x, y] = piece.tissue.centre;
        piece.tumor = {{x + away * radius_x * std::cos(angle), y + away * radius_y * std::sin(angle)},
                       radius_x * size,
                       radius_y * size};
      }
      pieces_.push_back(piece);
    }
  }

  const PyramidOptions& file() const { return file_; }
  const std::vector<TissuePiece>& pieces() const { return pieces_; }

  std::optional<Image> draw(Point corner) const {
    std::optional<Image> tile;
    for (const TissuePiece& piece : pieces_) {
      if (!piece.tissue.meets(corner, file_.tile_size)) continue;
      if (!tile) tile.emplace(file_.tile_size, file_.tile_size, kGlass);
      draw_stroma(piece.tissue, corner, *tile);
      draw_nuclei(piece, kNormalNucleus, corner, *tile);
      draw_nuclei(piece, kTumorNucleus, corner, *tile);
    }
    return tile;
  }

 private:
  const uint8_t* stroma_at(int64_t x, int64_t y) const {
    const auto mirrored = [](int64_t i) {
      const int64_t within = i & (kStromaSide - 1);
      const bool in_mirror_image = (i & kStromaSide) != 0;
      return in_mirror_image ? kStromaSide - 1 - within : within;
    };
    return stroma_.at(mirrored(x), mirrored(y));
  }

  void draw_stroma(const Oval& tissue, Point corner, Image& tile) const {
    for (int y = 0; y < tile.height; ++y) {
      const double dy = (corner.y + y - tissue.centre.y) / tissue.radius_y;
      const double half = tissue.radius_x * std::sqrt(std::max(1 - dy * dy, 0.0));
      const double middle = tissue.centre.x - corner.x;
      const int64_t end = std::min<int64_t>(std::llround(middle + half), tile.width);
      for (int64_t x = std::max<int64_t>(std::llround(middle - half), 0); x < end; ++x) {
        std::copy_n(stroma_at(corner.x + x, corner.y + y), 3, tile.at(x, y));
      }
    }
  }

  // A nucleus depends only on its cell, so that it continues across tiles.
  void draw_nuclei(const TissuePiece& piece, const NucleusKind& kind, Point corner, Image& tile) const {
    const double spacing = kind.spacing / mpp_;
    const auto cell = [&](int64_t position) { return static_cast<int64_t>(position / spacing); };
    for (int64_t row = cell(corner.y) - 1; row <= cell(corner.y + tile.height) + 1; ++row) {
      for (int64_t column = cell(corner.x) - 1; column <= cell(corner.x + tile.width) + 1; ++column) {
        Random random = random_.fork(kind.tumor ? kTumorNucleiStream : kNormalNucleiStream).fork(row).fork(column);
        const double x = (column + random.uniform()) * spacing;
        const double y = (row + random.uniform()) * spacing;
        const bool in_tumor = piece.tumor && piece.tumor->holds(x, y);
        if (random.uniform() > kind.chance || in_tumor != kind.tumor || !piece.tissue.holds(x, y)) continue;
        draw_nucleus({x - corner.x, y - corner.y}, kind, random, tile);
      }
    }
  }

  void draw_nucleus(Vertex centre, const NucleusKind& kind, Random& random, Image& tile) const {
    const double radius = random.uniform(kind.min_radius, kind.max_radius) / mpp_;
    const double slim = random.uniform(1, 1.5);
    const double angle = random.uniform(0, std::numbers::pi);
    const double cos = std::cos(angle);
    const double sin = std::sin(angle);
    const double darkness = random.uniform(0.7, 1) / 200;
    const int64_t chromatin = random.below(kStromaSide);
    const int64_t reach = static_cast<int64_t>(radius) + 1;
    const Point middle{std::lround(centre.x), std::lround(centre.y)};
    for (int64_t y = std::max(-reach, -middle.y); y <= std::min(reach, tile.height - 1 - middle.y); ++y) {
      for (int64_t x = std::max(-reach, -middle.x); x <= std::min(reach, tile.width - 1 - middle.x); ++x) {
        const double along = x * cos + y * sin;
        const double across = (y * cos - x * sin) * slim;
        const double depth = (radius * radius - along * along - across * across) / (3 * radius);  // A soft rim.
        if (depth <= 0) continue;
        const double opacity =
            std::min(std::min(depth, 1.0) * darkness * (40 + stroma_at(chromatin + 5 * x, 2 * y)[1]), 1.0);
        uint8_t* pixel = tile.at(middle.x + x, middle.y + y);
        for (int c = 0; c < 3; ++c) pixel[c] += static_cast<int>(opacity * (kind.colour[c] - pixel[c]));
      }
    }
  }

  PyramidOptions file_;
  double mpp_;
  Random random_;
  Image stroma_;
  std::vector<TissuePiece> pieces_;
};

}  // namespace

std::vector<Outline> write_synthetic_slide(const Destination& destination, const SyntheticSlideOptions& options) {
  require(options.pieces > 0 && options.tissue_tiles > 0, "{}: a generated slide needs some tissue",
          destination.path.string());
  const SlidePainter painter(options, options.file.mpp > 0 ? options.file.mpp : kDefaultMpp);
  write_pyramid(destination, painter.file(), [&](Point corner) { return painter.draw(corner); });
  std::vector<Outline> tumors;
  for (const auto& [tissue, tumor] : painter.pieces()) {
    if (tumor) tumors.push_back(ellipse_outline(tumor->centre, tumor->radius_x, tumor->radius_y));
  }
  return tumors;
}

void write_synthetic_cohort(const std::filesystem::path& folder, const SyntheticCohortOptions& options) {
  write_synthetic_cohort([&](const std::string& name) { return Destination(folder / name); }, options);
}

void write_synthetic_cohort(const std::function<Destination(const std::string& name)>& file,
                            const SyntheticCohortOptions& options) {
  std::vector<std::string> rows(options.slides);
  run_jobs(options.slides, [&](int64_t i) {
    Random random = Random(options.seed).fork(i);
    const bool tumor = i % 2 == 1;
    const std::string id = fmt::format("slide_{:03}", i + 1);
    const SyntheticSlideOptions slide{
        .seed = random.bits(),
        .tissue_tiles = options.min_tiles + static_cast<int>(random.below(options.max_tiles - options.min_tiles + 1)),
        .tumor_share = tumor ? random.uniform(0.12, 0.35) : 0,
        .file = {.mpp = options.mpp}};
    const DrawnShape outline{"Tumor", write_synthetic_slide(file("slides/" + id + ".tiff"), slide)};
    if (tumor) write_asap(file("annotations/" + id + ".xml"), {&outline, 1});
    rows[i] = fmt::format("patient_{:03},{},{},{}\n", i + 1, id, tumor ? "tumor" : "normal",
                          i < options.slides - options.test_slides ? "train" : "test");
  });
  std::string table = "case_id,slide_id,label,split\n";
  for (const std::string& row : rows) table += row;
  write_whole(file("labels.csv"), table);
}

}  // namespace milgrad
