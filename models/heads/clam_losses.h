#pragma once

#include "milgrad/models/heads/clam.h"
#include "milgrad/models/heads/network.h"
#include "milgrad/models/targets/classes.h"

namespace milgrad {

constexpr int32_t kNormalClass = 0;
constexpr int32_t kTumorClass = 1;  // The one that annotations mark.

struct ClamLossOptions {
  int64_t ranked = 8;      // B: tiles taken from each end of the attention ranking.
  int64_t sampled = 1024;  // K: the most tiles drawn from each side of an annotation.
  bool subtyping = false;  // Classes exclude one another within a slide, so other heads learn from its top tiles.
  CustomLosses custom;
};

// Which tiles of a bag are tumour and which are not, on the device. Either may be empty.
struct TileTruth {
  Tensor tumor, other;

  static TileTruth of(const Device& device, const Bag& bag);
};

// The losses of CLAM's family, each as its paper gives it. They use the device alone, so steps can be replayed.
class ClamLosses {
 public:
  // `network` must outlive it, and its head must be a Clam.
  ClamLosses(const Network& network, ClamLossOptions options);

  // Each takes the output for a single bag.

  // Lu et al. 2021.
  Tensor clam(const HeadOutput& slide, int32_t label) const;
  // Tourniaire et al. 2021. Phase 1 gives the truth of a tumour slide, and `slide_weight` 0.5; phase 2 none, and 0.7.
  Tensor mixed(const HeadOutput& slide, int32_t label, const TileTruth& truth, double slide_weight, Noise& noise) const;
  // Tourniaire et al. 2023, on a tumour slide, which may have no truth, and a normal one.
  Tensor ms_clam(const HeadOutput& tumor, const TileTruth& truth, const HeadOutput& normal, Noise& noise) const;

 private:
  // Hidden vectors, of which the first `positives` are labelled 1 and the rest 0.
  struct Instances {
    Tensor hidden;
    int64_t positives = 0;
  };

  // The top tiles of a class's branch as positives, and the bottom ones as negatives.
  Instances top_and_bottom(const HeadOutput& slide, int32_t label, int64_t top, int64_t bottom) const;
  // The top tiles as negatives, for a slide that has nothing of the class.
  Instances top_as_negatives(const HeadOutput& slide, int32_t label, int64_t top) const;
  static Instances by_truth(const HeadOutput& slide, const TileTruth& truth, int64_t tumor, int64_t other,
                            Noise& noise);
  Tensor slide_loss(double weight, const HeadOutput& slide, int32_t label) const;
  Tensor instance_loss(double weight, const Instances& instances, int32_t head, const math::LogSumLoss& usual) const;
  int64_t ranked_in(const HeadOutput& slide) const { return std::min(options_.ranked, slide.hidden.dim(0) / 2); }

  const Clam& clam_;
  ClamLossOptions options_;
  Tensor classes_;          // 0, 1, 2...
  Tensor ones_then_zeros_;  // Any run of labels is a view of its middle.
};

// MS-CLAM's attention losses, from raw scores [tiles, 1]. The first spreads attention evenly over a normal slide. The
// second moves it onto the tumour tiles, and spreads it over them.
Tensor normal_attention_loss(const Tensor& scores);
Tensor tumor_attention_loss(const Tensor& scores, const Tensor& tumor_tiles);

}  // namespace milgrad
