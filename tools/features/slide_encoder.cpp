#include "milgrad/tools/features/slide_encoder.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "milgrad/engine/op_cases.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/memory.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {
namespace {

// Workers stop this far ahead of the consumer: 64 MB of features.
constexpr int64_t kBufferedValues = 16 << 20;
// Real tiles may be 0.3 % from float32, and the worst of them is further off than the probe.
constexpr double kMostProbeError = 0.002;

void check_input_size(const EncoderOptions& options, const StateDict& weights) {
  constexpr int kLeastInput = 8, kMostInput = 4096;
  if (!options.input_size) return;
  if (*options.input_size < kLeastInput || *options.input_size > kMostInput)
    fail<UsageError>("--input-size must be from {} to {}", kLeastInput, kMostInput);
  if (is_vit(weights) && *options.input_size != VitSettings::of(weights).crop)
    fail<UsageError>("{} takes {} pixels a side, whatever the tiles' size; leave --input-size out", options.name,
                     VitSettings::of(weights).crop);
}

struct SlideInFlight {
  int64_t unclaimed() const { return cut && !failure ? std::ssize(cut->tiles) - claimed : 0; }
  bool needs_workers() const { return (!cut && !failure) || unclaimed() > 0; }

  std::optional<CutSlide> cut;
  std::optional<std::string> failure;
  int64_t claimed = 0, consumed = 0;              // Tiles.
  std::map<int64_t, std::vector<float>> batches;  // Finished ones, by first tile.
};

class SlidePipeline {
 public:
  SlidePipeline(size_t slides, const SlideSteps& steps, std::vector<Encoder::Lane>& lanes, int64_t width)
      : slides_(slides), steps_(steps), lanes_(lanes.size()), width_(width) {
    try {
      for (Encoder::Lane& lane : lanes)
        workers_.emplace_back([this, &lane](const auto& stop) { work(lane, stop); }, stop_.get_token());
    } catch (const std::exception& error) {
      stop_.request_stop();  // Or joining those that did start would never end.
      fail("out of memory or threads for {} workers ({}); lower --threads", lanes.size(), error.what());
    }
  }
  SlidePipeline(const SlidePipeline&) = delete;
  SlidePipeline& operator=(const SlidePipeline&) = delete;
  ~SlidePipeline() { stop_.request_stop(); }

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
      const int64_t first = opens ? opened_++ : slide->claimed, count = std::min(lane.capacity(), slide->unclaimed());
      slide->claimed += count;
      lock.unlock();
      try {
        // With fewer slides than workers, the idle cores help to find tissue.
        set_cpu_threads(opens ? std::max<int>(1, lanes_ / slides_) : 1);
        if (opens) {
          CutSlide cut = steps_.open(first);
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
  const SlideSteps& steps_;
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

}  // namespace

void require_input_size(const EncoderOptions& options) {
  if (options.input_size || !is_resnet(options.name)) return;
  fail<UsageError>(
      "the model doesn't say what its tiles were resized to; state --input-size: 224 for CLAM since April 2024, and "
      "the tiles' own size before");
}

SlideEncoder::SlideEncoder(const EncoderOptions& options, int tile_size, const ComputeOptions& compute,
                           const Monitor& monitor)
    : options_(options), monitor_(monitor), compute_(compute, Work::kExtraction, monitor), tile_size_(tile_size) {
  const profiler::Span stage("load encoder");
  const LoadedEncoder loaded = load_encoder(options, monitor.downloading());
  const StateDict& weights = loaded.weights;
  options_.name = loaded.name;
  options_.weights = loaded.source;
  weights_hash_ = loaded.fingerprint;
  check_input_size(options_, weights);
  if (loaded.lacks_conventions)
    monitor.note(fmt::format("{} runs without its conventions, to match the features made before", loaded.name));
  const auto make = [&](const Device& device) {
    return std::make_unique<Encoder>(device, options_.name, weights, compute_.strict());
  };
  // Transformers differ widely in how they bear 16-bit arithmetic, and most can't be downloaded to be tested.
  const bool probed = is_vit(weights) && compute.precision == "auto";
  const std::vector<double> truth = probed ? make(compute_.strict()())->probe() : std::vector<double>();
  encoder_ = make(compute_.device());
  if (const double error = probed ? relative_distance(encoder_->probe(), truth) : 0; !(error <= kMostProbeError)) {
    monitor.note(fmt::format("using fp32, since these weights' features are {:.2f} % off in {}", 100 * error,
                             precision_name(precision())));
    encoder_.reset();
    encoder_ = make(compute_.strict()());
  }
  constexpr int64_t kBytesAPixel = 32;  // What even ResNet18 holds at once.
  const int input_size = identity().input_size;
  const int64_t side = std::max(tile_size, input_size);
  require_memory(
      compute_.device(), kBytesAPixel * side * side * cpu_threads(),
      fmt::format("{} {} with --threads {}", side > tile_size ? "--input-size" : "--tile-size", side, cpu_threads()));
  for (int i = 0; i < cpu_threads(); ++i) lanes_.emplace_back(*encoder_, tile_size, input_size);
}

FeatureIdentity SlideEncoder::identity() const {
  const int input_size = is_resnet(options_.name) ? options_.input_size.value_or(tile_size_) : 0;
  return {.encoder = options_.name, .weights_hash = weights_hash_, .tile_size = tile_size_, .input_size = input_size};
}

FeatureHeader SlideEncoder::header(const CutSlide& cut) const {
  FeatureHeader header = cut.header();
  header.width = width();
  header.identity = identity();
  header.identity.mpp = cut.tiling.mpp;
  return header;
}

void SlideEncoder::encode(std::span<const uint8_t> rgb, std::span<float> features) {
  const int64_t tiles = std::ssize(features) / width(), tile_bytes = std::ssize(rgb) / tiles;
  std::atomic<int64_t> claimed = 0, done = 0;
  const auto work = [&](Encoder::Lane* lane) {
    set_cpu_threads(1);
    for (int64_t first = 0; (first = claimed.fetch_add(lane->capacity())) < tiles;) {
      const int64_t count = std::min(lane->capacity(), tiles - first);
      std::ranges::copy(rgb.subspan(first * tile_bytes, count * tile_bytes), lane->pixels());
      lane->encode(count, &features[first * width()]);
      done += count;
    }
  };
  std::vector<std::future<void>> workers(lanes_.size());
  try {
    for (size_t i = 0; i < workers.size(); ++i) workers[i] = std::async(std::launch::async, work, &lanes_[i]);
    for (std::future<void>& worker : workers) {
      do {
        monitor_.progress({"encode", done / (tiles + 1.0), done, "tiles"});
      } while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready);
      worker.get();
    }
  } catch (...) {
    claimed = tiles;  // The workers end with the batch at hand.
    throw;
  }
  monitor_.progress({"encode", 1, tiles, "tiles"});
}

void SlideEncoder::run(const std::vector<InputFile>& slides, const SlideSteps& steps) {
  // The coming slides' tiles are not known yet, so the work is foreseen from the files' sizes.
  std::vector<double> bytes_before = {0};
  for (const InputFile& slide : slides) {
    std::error_code unreadable;
    const uintmax_t bytes = file_size(slide.path, unreadable);
    bytes_before.push_back(bytes_before.back() + 1 + (unreadable ? 0 : static_cast<double>(bytes)));
  }
  int64_t encoded = 0;
  const auto report = [&](size_t slide, double share) {
    const double bytes = std::lerp(bytes_before[slide], bytes_before[slide + 1], share);
    monitor_.progress({"encode", bytes / bytes_before.back(), encoded, "tiles"});
  };

  SlidePipeline pipeline(slides.size(), steps, lanes_, width());
  for (size_t slide = 0; slide < slides.size(); ++slide) {
    report(slide, 0);
    try {
      const CutSlide& cut = pipeline.front();
      steps.consume(slide, cut, [&](const AppendTiles& append) {
        for (size_t next = 0; next < cut.tiles.size();) {
          report(slide, 1.0 * next / cut.tiles.size());
          const std::vector<float> features = pipeline.next_batch();
          const profiler::Span stage("store features");
          std::vector<TileCorner> corners(features.size() / width());
          for (TileCorner& corner : corners) {
            corner = {cut.tiles[next].x, cut.tiles[next].y};
            ++next;
          }
          append(features, corners);
          encoded += std::ssize(corners);
        }
      });
    } catch (const std::runtime_error& error) {
      steps.failed(slide, error.what());
    }
    pipeline.pop();
  }
  if (!slides.empty()) report(slides.size() - 1, 1);
}

}  // namespace milgrad
