#pragma once

#include <cstdint>
#include <vector>

// Resizing as vision transformers were trained with it, which their features are sensitive to.
namespace milgrad {

enum class Interpolation {
  kBilinear,      // Antialiased, as in Pillow.
  kBicubic,       // The same; also PyTorch's with antialias=True.
  kPlainBicubic,  // PyTorch's without it.
};

// Output i is the sum of weights[i][t] · input[first[i] + t].
struct Taps {
  std::vector<int> first;
  std::vector<std::vector<double>> weights;

  Taps(Interpolation kind, int inputs, int outputs);
};

// Resizes square RGB tiles and cuts out their centres. It rounds as Pillow does, and gives the same bytes.
class TileResizer {
 public:
  TileResizer(Interpolation kind, int tile_size, int resize, int crop);
  void operator()(const uint8_t* tile, uint8_t* out);

 private:
  int size_, crop_;
  std::vector<int> first_;
  std::vector<std::vector<int32_t>> weights_;
  std::vector<uint8_t> narrowed_;
  std::vector<int32_t> sums_;
};

}  // namespace milgrad
