#pragma once

#include <mutex>
#include <variant>

#include "milgrad/models/encoders/backbone.h"
#include "milgrad/models/encoders/interpolation.h"
#include "milgrad/models/encoders/vit.h"

namespace milgrad {

// A frozen network that turns RGB tiles into feature vectors: resnet50 cut after layer3 (1024 values, as in CLAM),
// the whole of resnet18 (512), or a vision transformer, which its weights describe.
class Encoder {
 public:
  // `weights` has timm's names. If the device stores float16, `strict` gives the one that redoes a batch that
  // overflows.
  Encoder(const Device& device, const std::string& name, const StateDict& weights, std::function<Device()> strict = {});
  ~Encoder();

  // An untrained resnet18, resnet50, vit-tiny, vit-base or vit-large, for tests and demonstrations.
  static StateDict seeded_weights(const std::string& name, uint64_t seed);

  int64_t width() const;
  const Device& device() const { return device_; }

  // From uint8 [tiles, size, size, 3] to [tiles, width]. A transformer takes its own size alone.
  Tensor forward(const Tensor& rgb) const;

  // The features of two built-in tiles, one nearly blank and one like tissue, for comparing precisions.
  std::vector<double> probe() const;

  // What one worker thread needs to encode. A pipeline has a lane a CPU, each decoding tiles and then encoding them. On
  // the CPU, lanes run side by side with one thread each, so no core waits for another. On a GPU they upload side by
  // side and take turns to compute, so the card works while the others decode.
  class Lane {
   public:
    // A ResNet's tiles are resized to `input_size`, if that is given.
    Lane(const Encoder& encoder, int64_t tile_size, int64_t input_size = 0);

    int64_t capacity() const { return pixels_.dim(0); }                      // Tiles at a time.
    uint8_t* pixels() const { return static_cast<uint8_t*>(tiles_.get()); }  // To be filled with RGB tiles.
    // Writes [tiles, width] values for the first `tiles` of them. A tile's result does not depend on its neighbours.
    void encode(int64_t tiles, float* features);

   private:
    const Encoder& encoder_;
    std::shared_ptr<Pool> pool_;
    int64_t tile_size_, input_size_;
    std::optional<TileResizer> resize_;
    std::shared_ptr<void> tiles_, staging_;  // The same, unless tiles are resized.
    Tensor pixels_;
  };

 private:
  const Encoder& strict_twin() const;

  Device device_;
  // Only in float16: NaN once a layer overflows. A transformer has no ReLU, so an infinity reaches its output anyway.
  Tensor overflow_flag_;
  double flag_at_start_ = 0;  // NaN if the weights themselves overflow.
  std::variant<Backbone, Vit> network_;
  std::function<std::unique_ptr<Encoder>()> make_strict_;
  mutable std::unique_ptr<Encoder> strict_;
  mutable std::mutex turn_;
};

}  // namespace milgrad
