#include "milgrad/tools/features/slide_encoder.h"

#include <algorithm>
#include <atomic>
#include <future>

#include "milgrad/engine/op_cases.h"
#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/memory.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {
namespace {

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
  const double error = probed ? relative_distance(encoder_->probe(), truth) : 0;
  if (!(error <= kMostProbeError)) {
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
    while (true) {
      const int64_t first = claimed.fetch_add(lane->capacity());
      if (first >= tiles) return;
      const int64_t count = std::min(lane->capacity(), tiles - first);
      std::ranges::copy(rgb.subspan(first * tile_bytes, count * tile_bytes), lane->pixels());
      lane->encode(count, &features[first * width()]);
      done += count;
    }
  };
  constexpr std::chrono::milliseconds kProgressInterval(100);
  std::vector<std::future<void>> workers(lanes_.size());
  try {
    for (size_t i = 0; i < workers.size(); ++i) workers[i] = std::async(std::launch::async, work, &lanes_[i]);
    for (std::future<void>& worker : workers) {
      do {
        monitor_.progress({"encode", done / (tiles + 1.0), done, "tiles"});
      } while (worker.wait_for(kProgressInterval) != std::future_status::ready);
      worker.get();
    }
  } catch (...) {
    claimed = tiles;  // The workers end with the batch at hand.
    throw;
  }
  monitor_.progress({"encode", 1, tiles, "tiles"});
}

SlideStream SlideEncoder::stream(const std::vector<InputFile>& slides, SlideStream::Open open) {
  return {slides, std::move(open), lanes_, width(), monitor_};
}

}  // namespace milgrad
