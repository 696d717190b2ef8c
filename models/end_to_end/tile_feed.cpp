#include "milgrad/models/end_to_end/tile_feed.h"

#include <algorithm>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"

namespace milgrad {

TileFeed::TileFeed(const Device& device, const TileSource& source, std::span<const TileBatch> batches)
    : device_(device), size_(source.size), batches_(batches) {
  size_t largest = 1;
  for (const TileBatch& batch : batches) largest = std::max(largest, batch.tiles.size());
  for (Slot& slot : slots_) slot.pixels = device.backend().allocate_staging(largest * size_ * size_ * 3);
  for (int i = 0; i < std::max(source.threads, 1); ++i) {
    workers_.emplace_back([this, load = source.make_loader()](const std::stop_token& stop) { work(stop, load); });
  }
}

void TileFeed::work(const std::stop_token& stop, const TileLoader& load) {
  set_cpu_threads(1);
  std::unique_lock lock(mutex_);
  while (slot_freed_.wait(lock, stop, [&] { return batch_ < taken_ + slots_.size(); })) {
    if (batch_ == batches_.size() || stop.stop_requested()) return;
    const std::vector<TilePick>& picks = batches_[batch_].tiles;
    Slot& slot = slot_of(batch_);
    const size_t place = tile_;
    ++tile_;
    if (tile_ == picks.size()) {
      ++batch_;
      tile_ = 0;
    }
    lock.unlock();
    std::exception_ptr failure;
    try {
      const profiler::Span stage("load tile");
      load(picks[place], static_cast<uint8_t*>(slot.pixels.get()) + place * size_ * size_ * 3);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (!slot.failure) slot.failure = failure;
    ++slot.loaded;
    if (slot.loaded == picks.size()) batch_loaded_.notify_one();
  }
}

Tensor TileFeed::next() {
  require(taken_ < batches_.size(), "there are no more batches");
  const profiler::Span stage("wait for tiles");
  const size_t tiles = batches_[taken_].tiles.size();
  Slot& slot = slot_of(taken_);
  std::unique_lock lock(mutex_);
  batch_loaded_.wait(lock, [&] { return slot.loaded == tiles; });
  if (slot.failure) std::rethrow_exception(slot.failure);
  lock.unlock();
  Tensor rgb = Tensor::empty(device_, {static_cast<int64_t>(tiles), size_, size_, 3}, DType::kU8);
  device_.backend().upload(rgb.buffer().data, slot.pixels.get(), rgb.bytes());
  lock.lock();
  slot.loaded = 0;
  ++taken_;
  slot_freed_.notify_all();
  return rgb;
}

}  // namespace milgrad
