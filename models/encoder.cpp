#include "milgrad/models/encoder.h"

#include <algorithm>
#include <cstring>

#include "milgrad/kernels/error.h"
#include "milgrad/models/stored.h"

namespace milgrad {
namespace {

constexpr int64_t kTilePixels = 256 * 256;

BackboneConfig encoder_config(const std::string& name) {
  if (name != "resnet50" && name != "resnet18")
    fail<UsageError>("unknown encoder '{}': choose resnet50 or resnet18", name);
  return {name, name == "resnet50" ? 3 : 4};
}

Backbone frozen_backbone(const Device& device, const std::string& name, const StateDict& weights) {
  Backbone backbone = [&] {
    Parameters parameters(device, 0, stored_source(weights));
    return Backbone(parameters, encoder_config(name));
  }();
  backbone.freeze();
  return backbone;
}

bool all_finite(std::span<const float> values) {
  return std::ranges::count_if(values, [](float value) { return !std::isfinite(value); }) == 0;
}

}  // namespace

Encoder::Encoder(const Device& device, const std::string& name, const StateDict& weights,
                 std::function<Device()> strict)
    : device_(device), backbone_(frozen_backbone(device, name, weights)) {
  if (!strict || device.info().storage != DType::kF16) return;
  make_strict_ = [=, make_device = std::move(strict)] {
    return std::make_unique<Encoder>(make_device(), name, weights);
  };
}

Encoder::~Encoder() = default;

StateDict Encoder::seeded_weights(const std::string& name, uint64_t seed) {
  Parameters parameters(Device::cpu(), seed);
  const Backbone backbone(parameters, encoder_config(name));
  StateDict weights{.source = "seeded weights"};
  store(parameters, weights);
  return weights;
}

Tensor Encoder::forward(const Tensor& rgb) const {
  const GradMode off(false);
  // On a CPU, the large early maps stay in cache if they go a tile at a time; the large late filters want a batch.
  const int64_t chunk =
      device_.info().on_host ? std::max<int64_t>(1, kTilePixels / (rgb.dim(1) * rgb.dim(2))) : rgb.dim(0);
  const auto early = [&](const Tensor& tiles) { return backbone_.early(normalise_pixels(tiles, kImageNetScale)); };
  return mean_pool(backbone_.late(recompute(early, rgb, chunk)), 1);
}

const Encoder& Encoder::strict_twin() const {
  require(make_strict_ != nullptr, "the encoder gave features that are not finite: check its weights");
  if (!strict_) strict_ = make_strict_();
  return *strict_;
}

Encoder::Lane::Lane(const Encoder& encoder, int64_t tile_size) : encoder_(encoder) {
  const Device& device = encoder.device_;
  const bool on_host = device.info().on_host;
  const Shape shape{std::clamp<int64_t>((on_host ? 4 : 64) * kTilePixels / (tile_size * tile_size), 1, 256), tile_size,
                    tile_size, 3};
  staging_ = device.backend().allocate_staging(element_count(shape));
  std::memset(staging_.get(), 0, element_count(shape));
  pixels_ = on_host ? Tensor::wrap(device, shape, DType::kU8, staging_) : Tensor::resident(device, shape, DType::kU8);
  if (on_host) pool_ = std::make_shared<Pool>(device.pool().backend(), Pool::Policy::kShrink);
}

void Encoder::Lane::encode(int64_t tiles, float* features) {
  require(tiles > 0 && tiles <= capacity(), "a lane takes 1 to {} tiles, not {}", capacity(), tiles);
  const std::span out(features, tiles * encoder_.width());
  const Shape shape{tiles, pixels_.dim(1), pixels_.dim(2), 3};
  std::unique_lock turn(encoder_.turn_, std::defer_lock);
  if (pool_) {
    const Pool::Scope scope(*pool_);
    encoder_.forward(pixels_.view(shape)).read(out);
  } else {
    // Always the whole batch: another size would need other kernels, which round differently.
    encoder_.device_.backend().upload_aside(pixels_.buffer().data, pixels(), pixels_.bytes());
    turn.lock();
    encoder_.forward(pixels_).view({tiles, encoder_.width()}).read(out);
    turn.unlock();
  }
  if (all_finite(out)) return;
  turn.lock();
  Lane strict(encoder_.strict_twin(), pixels_.dim(1));
  std::memcpy(strict.pixels(), pixels(), element_count(shape));
  strict.encode(tiles, features);
}

}  // namespace milgrad
