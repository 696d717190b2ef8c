#pragma once

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "milgrad/engine/tensor.h"
#include "milgrad/models/end_to_end/tile_bags.h"

namespace milgrad {

// Writes one tile's RGB pixels.
using TileLoader = std::function<void(const TilePick& pick, uint8_t* out)>;

struct TileSource {
  int64_t size = 0;                         // Pixels a side.
  std::function<TileLoader()> make_loader;  // Each thread has its own.
  int threads = 1;
};

// Loads batches on background threads, a few ahead of their use. Every tile has its place in advance, so the number of
// threads changes nothing.
class TileFeed {
 public:
  TileFeed(const Device& device, const TileSource& source, std::span<const TileBatch> batches);

  // The next batch on the device, as uint8 [tiles, size, size, 3]. Throws what the loader threw for one of its tiles.
  Tensor next();

 private:
  struct Slot {
    std::shared_ptr<void> pixels;
    size_t loaded = 0;
    std::exception_ptr failure;
  };

  void work(const std::stop_token& stop, const TileLoader& load);
  Slot& slot_of(size_t batch) { return slots_[batch % slots_.size()]; }

  Device device_;
  int64_t size_;
  std::span<const TileBatch> batches_;
  std::array<Slot, 3> slots_;

  std::mutex mutex_;
  std::condition_variable_any slot_freed_, batch_loaded_;
  size_t taken_ = 0;                   // Batches that next() has returned.
  size_t batch_ = 0, tile_ = 0;        // The first tile that no thread has started.
  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest goes.
};

}  // namespace milgrad
