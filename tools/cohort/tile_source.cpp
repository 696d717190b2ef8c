#include <algorithm>
#include <deque>

#include "milgrad/tools/cohort/tile_cohort.h"
#include "milgrad/tools/slide/macenko.h"

namespace milgrad {
namespace {

// Opening a slide takes longer than reading a tile, so all threads share the slides that were opened last.
class OpenSlides {
 public:
  std::shared_ptr<const Slide> get(const TiledSlide& wanted) {
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find(recent_, &wanted, &Entry::key);
    if (found != recent_.end()) return found->slide;
    lock.unlock();
    auto slide = std::make_shared<const Slide>(wanted.input.path);
    lock.lock();
    recent_.push_front({&wanted, slide});
    if (recent_.size() > kMostOpen) recent_.pop_back();
    return slide;
  }

 private:
  static constexpr size_t kMostOpen = 64;  // Each may hold OpenSlide's cache of 32 MB.
  struct Entry {
    const TiledSlide* key;
    std::shared_ptr<const Slide> slide;
  };
  std::mutex mutex_;
  std::deque<Entry> recent_;
};

// One thread's reader of the slide that it read last.
struct SlideCursor {
  Image read(OpenSlides& open, const TiledSlide& wanted, int tile) {
    if (current != &wanted) {
      current = nullptr;
      reader.reset();
      slide = open.get(wanted);
      reader.emplace(*slide, wanted.tiling);
      current = &wanted;
    }
    return reader->read(wanted.layout.corners[tile]);
  }

  const TiledSlide* current = nullptr;
  std::shared_ptr<const Slide> slide;
  std::optional<TileReader> reader;
};

}  // namespace

TileSource tile_source(const std::vector<TiledPatient>& patients, TileReading reading, const Device& device) {
  const auto make_loader = [&patients, reading, open = std::make_shared<OpenSlides>()]() -> TileLoader {
    return [&patients, reading, open, cursor = std::make_shared<SlideCursor>()](const TilePick& pick, uint8_t* out) {
      const auto [slide, tile] = patients.at(pick.patient).locate(pick.tile);
      Image image =
          slide.files.empty() ? cursor->read(*open, slide, tile) : load_tile(slide.files[tile].path, reading.size);
      if (reading.macenko) normalise_stains(image.pixels);
      orient_tile(image, pick.orientation, out);
    };
  };
  // On a CPU, a tile takes the network many times longer than its loading.
  constexpr int kCpuThreadsALoader = 4;
  const int loaders = device.info().on_host ? cpu_threads() / kCpuThreadsALoader : cpu_threads() - 1;
  return {reading.size, make_loader, std::max(1, loaders)};
}

}  // namespace milgrad
