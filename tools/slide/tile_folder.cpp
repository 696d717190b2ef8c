#include "milgrad/tools/slide/tile_folder.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/folder_walk.h"
#include "milgrad/tools/slide/resample.h"
#include "milgrad/tools/table/text.h"

namespace milgrad {
namespace {

// A barcode starts with its patient, as in "TCGA-G4-6309", where G4 is the site.
constexpr size_t kPatientLength = 12;
constexpr size_t kSiteStart = 5, kSiteLength = 2;

// From the patient to the end of the barcode, or nothing.
std::string barcode_in(const std::string& name) {
  const size_t start = name.find("TCGA-");
  if (start == std::string::npos) return "";
  const std::string barcode = name.substr(start, name.find_first_of("._( ", start) - start);
  return barcode.size() >= kPatientLength && barcode[kSiteStart + kSiteLength] == '-' ? barcode : "";
}

std::optional<Point> position_in(const std::string& name) {
  const size_t open = name.rfind('(');
  const size_t comma = name.find(',', open);
  if (comma == std::string::npos || !name.ends_with(')')) return std::nullopt;
  const auto x = parse_decimal(name.substr(open + 1, comma - open - 1));
  const auto y = parse_decimal(name.substr(comma + 1, name.size() - comma - 2));
  if (!x || !y) return std::nullopt;
  return Point{std::llround(*x), std::llround(*y)};
}

// The published archives unpack to CRC_DX_TRAIN and the like.
std::string set_named(const std::string& folder) {
  const std::string name = folded(folder);
  for (const std::string set : {"train", "test"}) {
    if (name == set || name.ends_with("_" + set)) return set;
  }
  return "";
}

// `folders` run from the listed one down to the tile's own.
TileFile describe_tile(const std::filesystem::path& path, std::vector<std::string> folders) {
  const std::string name = path.stem();
  TileFile tile{.path = path, .position = position_in(name)};
  std::string barcode = barcode_in(folders.back());
  if (barcode.empty() && !tile.position) {
    barcode = barcode_in(name);
    tile.slide = barcode;
  }
  if (tile.slide.empty()) {
    tile.slide = folders.back();
    folders.pop_back();
  }
  tile.patient = barcode.empty() ? tile.slide : barcode.substr(0, kPatientLength);
  tile.site = barcode.empty() ? "" : barcode.substr(kSiteStart, kSiteLength);
  if (folders.size() > 1 && set_named(folders.back()).empty()) tile.label = folders.back();
  for (const std::string& folder : folders) {
    if (std::string set = set_named(folder); !set.empty()) tile.set = std::move(set);
  }
  return tile;
}

}  // namespace

std::vector<TileFile> list_tiles(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  require(fs::is_directory(folder), "{}: no such folder of tiles", folder.string());
  std::vector<TileFile> tiles;
  const std::string top = as_utf8(fs::canonical(folder).filename().string());
  for (const fs::path& file : files_under(folder)) {
    const std::string extension = folded(file.extension().string());
    if (extension != ".png" && extension != ".jpg" && extension != ".jpeg") continue;
    std::vector<std::string> folders{top};
    for (const fs::path& part : file.lexically_relative(folder).parent_path())
      folders.push_back(as_utf8(part.string()));
    tiles.push_back(describe_tile(file, std::move(folders)));
  }
  require(!tiles.empty(), "{}: holds no PNG or JPEG tiles", folder.string());
  std::ranges::sort(tiles, {}, [](const TileFile& tile) -> const std::string& { return tile.path.native(); });
  return tiles;
}

Image load_tile(const std::filesystem::path& path, int size) {
  Image tile = read_image(path);
  require(tile.width == tile.height, "{}: a tile must be square, not {} x {}", path.string(), tile.width, tile.height);
  if (tile.width != size) tile = resized(tile, size, size);
  return tile;
}

void orient_tile(const Image& tile, int orientation, uint8_t* out) {
  const bool mirror = (orientation & 1) != 0, flip = (orientation & 2) != 0, transpose = (orientation & 4) != 0;
  const int64_t size = tile.width;
  int64_t right = mirror ? -3 : 3;
  int64_t down = (flip ? -3 : 3) * size;
  if (transpose) std::swap(right, down);
  const uint8_t* origin = tile.at(mirror ? size - 1 : 0, flip ? size - 1 : 0);
  for (int64_t y = 0; y < size; ++y) {
    for (int64_t x = 0; x < size; ++x) {
      std::memcpy(out, origin + y * down + x * right, 3);
      out += 3;
    }
  }
}

}  // namespace milgrad
