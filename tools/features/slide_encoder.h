#pragma once

#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tools/features/cutting.h"
#include "milgrad/tools/features/slide_stream.h"
#include "milgrad/tools/job/compute.h"
#include "milgrad/weights/load_encoder.h"

namespace milgrad {

// For an encoder that must repeat features of another tool, which may have resized a ResNet's tiles.
void require_input_size(const EncoderOptions& options);

// From slides or tiles to features, on all of cpu_threads().
class SlideEncoder {
 public:
  SlideEncoder(const EncoderOptions& options, int tile_size, const ComputeOptions& compute, const Monitor& monitor);

  // One stream at a time. It must not outlive the encoder.
  SlideStream stream(const std::vector<InputFile>& slides, SlideStream::Open open);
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
