#include "milgrad/models/encoders/encoder.h"

#include <algorithm>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

constexpr int64_t kTilePixels = 256 * 256;
constexpr int64_t kHostBatch = 4, kGpuBatch = 64;  // Tiles of that size. Of smaller ones, a batch holds more.
constexpr int64_t kMostTilesABatch = 256;

BackboneConfig encoder_config(const std::string& name) {
  if (name != "resnet50" && name != "resnet18")
    fail<UsageError>("unknown encoder '{}': choose resnet50 or resnet18", name);
  return {name, name == "resnet50" ? 3 : 4};
}

std::variant<Backbone, Vit> frozen_network(const Device& device, const std::string& name, const StateDict& weights,
                                           const Tensor& overflow_flag) {
  if (is_vit(weights)) return Vit(device, weights);
  Backbone backbone = [&] {
    Parameters parameters(device, 0, stored_source(weights));
    return Backbone(parameters, encoder_config(name));
  }();
  if (overflow_flag) overflow_flag.fill(0);
  backbone.freeze(overflow_flag);
  return backbone;
}

}  // namespace

Encoder::Encoder(const Device& device, const std::string& name, const StateDict& weights,
                 std::function<Device()> strict)
    : device_(device),
      overflow_flag_(device.info().storage == DType::kF16 ? Tensor::resident(device, {1}, DType::kF32) : Tensor()),
      network_(frozen_network(device, name, weights, overflow_flag_)) {
  if (overflow_flag_) flag_at_start_ = overflow_flag_.item();
  if (!strict || device.info().storage != DType::kF16) return;
  make_strict_ = [=, make_device = std::move(strict)] {
    return std::make_unique<Encoder>(make_device(), name, weights);
  };
}

Encoder::~Encoder() = default;

StateDict Encoder::seeded_weights(const std::string& name, uint64_t seed) {
  if (name == "vit-tiny") return Vit::seeded_weights(128, 2, seed);
  if (name == "vit-base") return Vit::seeded_weights(768, 12, seed);
  if (name == "vit-large") return Vit::seeded_weights(1024, 24, seed);
  Parameters parameters(Device::cpu(), seed);
  const Backbone backbone(parameters, encoder_config(name));
  StateDict weights{.source = "seeded weights"};
  store(parameters, weights);
  return weights;
}

int64_t Encoder::width() const {
  const auto* vit = std::get_if<Vit>(&network_);
  return vit != nullptr ? vit->width() : std::get<Backbone>(network_).late_channels();
}

Tensor Encoder::forward(const Tensor& rgb) const {
  const GradMode off(false);
  if (const auto* vit = std::get_if<Vit>(&network_)) return vit->forward(rgb);
  const auto& backbone = std::get<Backbone>(network_);
  // On a CPU, the large early maps stay in cache if they go a tile at a time; the large late filters want a batch.
  const int64_t chunk =
      device_.info().on_host ? std::max<int64_t>(1, kTilePixels / (rgb.dim(1) * rgb.dim(2))) : rgb.dim(0);
  const auto early = [&](const Tensor& tiles) { return backbone.early(normalise_pixels(tiles, kImageNetScale)); };
  if (overflow_flag_) overflow_flag_.fill(flag_at_start_);
  const Tensor features = mean_pool(backbone.late(recompute(early, rgb, chunk)), 1);
  return overflow_flag_ ? features + overflow_flag_ : features;
}

std::vector<double> Encoder::probe() const {
  constexpr int kSize = 224, kBackground = 240, kNoiseLevels = 5;
  constexpr std::array kAbsorbed{110, 170, 70};  // Of red, green and blue, by a purple stain.
  Lane lane(*this, kSize);
  Random random(1);
  for (int pixel = 0; pixel < 2 * kSize * kSize; ++pixel) {
    const int x = pixel % kSize, y = pixel / kSize;
    const double stain = y < kSize ? 0 : std::pow(std::sin(x / 5.0 + std::sin(y / 9.0)) * std::sin(y / 6.0), 2) + 0.3;
    for (int c = 0; c < 3; ++c)
      lane.pixels()[3 * pixel + c] = kBackground - stain * kAbsorbed[c] + random.below(kNoiseLevels);
  }
  std::vector<float> features(2 * width());
  lane.encode(2, features.data());
  return {features.begin(), features.end()};
}

const Encoder& Encoder::strict_twin() const {
  require(make_strict_ != nullptr, "the encoder gave features that are not finite: check its weights");
  if (!strict_) strict_ = make_strict_();
  return *strict_;
}

Encoder::Lane::Lane(const Encoder& encoder, int64_t tile_size, int64_t input_size)
    : encoder_(encoder), tile_size_(tile_size), input_size_(input_size) {
  int64_t size = tile_size;
  if (const auto* vit = std::get_if<Vit>(&encoder.network_)) {
    const VitSettings& settings = vit->settings();
    size = settings.crop;
    if (tile_size != settings.resize || size != settings.resize) {
      resize_.emplace(settings.bicubic ? Interpolation::kBicubic : Interpolation::kBilinear, tile_size, settings.resize,
                      size);
    }
  } else if (input_size > 0 && input_size != tile_size) {
    size = input_size;
    resize_.emplace(Interpolation::kBilinear, tile_size, size, size);
  }
  const Device& device = encoder.device_;
  const bool on_host = device.info().on_host;
  const int64_t tiles =
      std::clamp<int64_t>((on_host ? kHostBatch : kGpuBatch) * kTilePixels / (size * size), 1, kMostTilesABatch);
  const Shape shape{tiles, size, size, 3};
  staging_ = device.backend().allocate_staging(element_count(shape));
  std::memset(staging_.get(), 0, element_count(shape));
  tiles_ = resize_ ? allocate_host(tiles * tile_size * tile_size * 3) : staging_;
  pixels_ = on_host ? Tensor::wrap(device, shape, DType::kU8, staging_) : Tensor::resident(device, shape, DType::kU8);
  if (on_host) pool_ = std::make_shared<Pool>(device.pool().backend(), Pool::Policy::kShrink);
}

void Encoder::Lane::encode(int64_t tiles, float* features) {
  require(tiles > 0 && tiles <= capacity(), "a lane takes 1 to {} tiles, not {}", capacity(), tiles);
  const std::span out(features, tiles * encoder_.width());
  const Shape shape{tiles, pixels_.dim(1), pixels_.dim(2), 3};
  const int64_t tile_bytes = tile_size_ * tile_size_ * 3;
  for (int64_t i = 0; resize_ && i < tiles; ++i) {
    (*resize_)(pixels() + i * tile_bytes, static_cast<uint8_t*>(staging_.get()) + i * pixels_.size() / capacity());
  }
  std::unique_lock turn(encoder_.turn_, std::defer_lock);
  if (pool_) {
    const Pool::Scope scope(*pool_);
    encoder_.forward(pixels_.view(shape)).read(out);
  } else {
    // Always the whole batch: another size would need other kernels, which round differently.
    encoder_.device_.backend().upload_aside(pixels_.buffer().data, staging_.get(), pixels_.bytes());
    turn.lock();
    encoder_.forward(pixels_).view({tiles, encoder_.width()}).read(out);
    turn.unlock();
  }
  if (first_non_finite(out) < 0) return;
  turn.lock();
  Lane strict(encoder_.strict_twin(), tile_size_, input_size_);
  std::memcpy(strict.pixels(), pixels(), tiles * tile_bytes);
  strict.encode(tiles, features);
}

}  // namespace milgrad
