#include "milgrad/tools/features/slide_stream.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <thread>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

// Workers stop this far ahead of the consumer: 64 MB of features.
constexpr int64_t kBufferedValues = 16 << 20;

}  // namespace

class SlideStream::Workers {
 public:
  Workers(size_t slides, Open open, std::vector<Encoder::Lane>& lanes, int64_t width)
      : slides_(slides), open_(std::move(open)), lanes_(lanes.size()), width_(width) {
    try {
      for (Encoder::Lane& lane : lanes)
        workers_.emplace_back([this, &lane](const auto& stop) { work(lane, stop); }, stop_.get_token());
    } catch (const std::exception& error) {
      stop_.request_stop();  // Or joining those that did start would never end.
      fail("out of memory or threads for {} workers ({}); lower --threads", lanes.size(), error.what());
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop_.request_stop(); }

  // The first slide in flight, once it is open. Like next_batch(), throws that slide's failure.
  const CutSlide& front() {
    std::unique_lock lock(mutex_);
    results_.wait(lock, [&] { return !flight_.empty() && (flight_[0]->cut || flight_[0]->failure); });
    if (flight_[0]->failure) throw Error(*flight_[0]->failure);
    return *flight_[0]->cut;
  }

  std::vector<float> next_batch() {
    std::unique_lock lock(mutex_);
    SlideInFlight& slide = *flight_[0];
    results_.wait(lock, [&] { return slide.failure || slide.batches.contains(slide.consumed); });
    if (slide.failure) throw Error(*slide.failure);
    std::vector<float> batch = std::move(slide.batches.extract(slide.consumed).mapped());
    slide.consumed += std::ssize(batch) / width_;
    tasks_.notify_all();
    return batch;
  }

  void pop() {
    const std::lock_guard lock(mutex_);
    flight_.pop_front();
    tasks_.notify_all();
  }

 private:
  struct SlideInFlight {
    int64_t unclaimed() const { return cut && !failure ? std::ssize(cut->tiles) - claimed : 0; }
    bool needs_workers() const { return (!cut && !failure) || unclaimed() > 0; }

    std::optional<CutSlide> cut;
    std::optional<std::string> failure;
    int64_t claimed = 0, consumed = 0;              // Tiles.
    std::map<int64_t, std::vector<float>> batches;  // Finished ones, by first tile.
  };

  using Flying = std::shared_ptr<SlideInFlight>;

  // Opening a slide can take one thread as long as encoding it takes them all, so as many as there are workers are
  // kept coming.
  bool should_open() const {
    const size_t coming = std::ranges::count_if(flight_, &SlideInFlight::needs_workers);
    return opened_ < slides_ && coming <= lanes_ && flight_.size() < 4 * lanes_;
  }

  // A slide's batches count against the buffer together with those of earlier slides only, so later ones can't starve
  // the slide that the consumer waits for.
  Flying slide_to_encode() const {
    int64_t buffered = 0;
    for (const Flying& slide : flight_) {
      buffered += (slide->claimed - slide->consumed) * width_;
      if (slide->unclaimed() > 0) return buffered < kBufferedValues ? slide : nullptr;
    }
    return nullptr;
  }

  void work(Encoder::Lane& lane, const std::stop_token& stop) {
    Flying reading;
    std::optional<TileReader> reader;
    std::unique_lock lock(mutex_);
    while (tasks_.wait(lock, stop, [&] { return should_open() || slide_to_encode(); }) && !stop.stop_requested()) {
      const bool opens = should_open();
      const Flying slide = opens ? flight_.emplace_back(std::make_shared<SlideInFlight>()) : slide_to_encode();
      const int64_t first = opens ? opened_++ : slide->claimed;
      const int64_t count = std::min(lane.capacity(), slide->unclaimed());
      slide->claimed += count;
      lock.unlock();
      try {
        // With fewer slides than workers, the idle cores help to find tissue.
        set_cpu_threads(opens ? std::max<int>(1, lanes_ / slides_) : 1);
        if (opens) {
          CutSlide cut = open_(first);
          lock.lock();
          slide->cut = std::move(cut);
        } else {
          if (reading != slide) reader.emplace(*slide->cut->slide, slide->cut->tiling);
          reading = slide;
          std::vector<float> batch = encode(lane, *reader, std::span(slide->cut->tiles).subspan(first, count));
          lock.lock();
          slide->batches[first] = std::move(batch);
        }
      } catch (const std::exception& error) {
        reading.reset();
        if (!lock) lock.lock();
        if (!slide->failure) slide->failure = error.what();
      }
      results_.notify_one();
      tasks_.notify_all();
    }
  }

  std::vector<float> encode(Encoder::Lane& lane, TileReader& reader, std::span<const Point> tiles) const {
    std::optional<profiler::Span> stage(std::in_place, "decode tiles");
    reader.read(tiles, lane.pixels());
    stage.emplace("encode tiles");
    std::vector<float> features(tiles.size() * width_);
    lane.encode(std::ssize(tiles), features.data());
    return features;
  }

  size_t slides_;
  Open open_;
  size_t lanes_;
  int64_t width_;
  std::mutex mutex_;
  std::condition_variable_any tasks_;
  std::condition_variable results_;
  std::deque<Flying> flight_;
  size_t opened_ = 0;
  std::stop_source stop_;
  std::vector<std::jthread> workers_;  // Last, so that they end before what they use is destroyed.
};

SlideStream::SlideStream(const std::vector<InputFile>& slides, Open open, std::vector<Encoder::Lane>& lanes,
                         int64_t width, const Monitor& monitor)
    : monitor_(monitor),
      width_(width),
      workers_(std::make_unique<Workers>(slides.size(), std::move(open), lanes, width)) {
  for (const InputFile& slide : slides) {
    std::error_code unreadable;
    const uintmax_t bytes = file_size(slide.path, unreadable);
    bytes_before_.push_back(bytes_before_.back() + 1 + (unreadable ? 0 : static_cast<double>(bytes)));
  }
}

SlideStream::~SlideStream() = default;

const CutSlide& SlideStream::next() {
  if (taken_ > 0) workers_->pop();
  ++taken_;
  report(0);
  return workers_->front();
}

void SlideStream::read(const AppendTiles& append) {
  const std::vector<Point>& tiles = workers_->front().tiles;
  for (size_t done = 0; done < tiles.size();) {
    report(1.0 * done / tiles.size());
    const std::vector<float> features = workers_->next_batch();
    const profiler::Span stage("store features");
    std::vector<TileCorner> corners(features.size() / width_);
    for (TileCorner& corner : corners) {
      corner = {tiles[done].x, tiles[done].y};
      ++done;
    }
    append(features, corners);
    encoded_ += std::ssize(corners);
  }
}

void SlideStream::finish() const {
  if (taken_ > 0) report(1);
}

void SlideStream::report(double share_of_slide) const {
  const double bytes = std::lerp(bytes_before_[taken_ - 1], bytes_before_[taken_], share_of_slide);
  monitor_.progress({"encode", bytes / bytes_before_.back(), encoded_, "tiles"});
}

}  // namespace milgrad
