#pragma once

#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tools/features/cutting.h"
#include "milgrad/tools/job/compute.h"
#include "milgrad/weights/load_encoder.h"

namespace milgrad {

// For an encoder that must repeat features of another tool, which may have resized a ResNet's tiles.
void require_input_size(const EncoderOptions& options);

// What to do with a list of slides. Each of them ends in `consume` returning or in `failed`, in the list's order.
struct SlideSteps {
  // On any thread, several at once.
  std::function<CutSlide(size_t slide)> open;
  // `produce` passes on all of the slide's features, in order, as they come.
  std::function<void(size_t slide, const CutSlide& cut, const std::function<void(const AppendTiles&)>& produce)>
      consume;
  std::function<void(size_t slide, const std::string& reason)> failed;
};

// From slides to features, with a worker for each of cpu_threads(). Workers open the coming slides and encode the
// current ones in the same pool, so none waits between slides. The calling thread takes their results.
class SlideEncoder {
 public:
  SlideEncoder(const EncoderOptions& options, int tile_size, const ComputeOptions& compute, const Monitor& monitor);

  void run(const std::vector<InputFile>& slides, const SlideSteps& steps);
  // From RGB tiles in memory to [tiles, width].
  void encode(std::span<const uint8_t> rgb, std::span<float> features);

  const EncoderOptions& options() const { return options_; }  // With the defaults filled in.

  Precision precision() const { return encoder_->device().info().precision; }
  int64_t width() const { return encoder_->width(); }
  FeatureIdentity identity() const;  // Without the µm/px, which is the slide's.
  FeatureHeader header(const CutSlide& cut) const;

 private:
  EncoderOptions options_;
  const Monitor& monitor_;
  Compute compute_;
  int tile_size_;
  std::string weights_hash_;
  std::unique_ptr<Encoder> encoder_;
  std::vector<Encoder::Lane> lanes_;
};

}  // namespace milgrad
