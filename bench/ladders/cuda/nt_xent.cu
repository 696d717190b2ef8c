// SimCLR's NT-Xent, and its gradient by the similarities: the cosine of every pair of rows, and then a cross-entropy
// in which each row's target is the one half the batch away.
#include "milgrad/bench/ladders/cuda/rung.cuh"

namespace milgrad::ladders {
namespace {

constexpr math::LogSumLoss kPairsFormula{.target = math::Target::kPartner, .temperature = 0.1};

__global__ void cosine_pairs(const float* vectors, float* cosines, int64_t rows, int64_t width) {
  if (grid_thread() >= rows * rows) return;
  const float *a = vectors + grid_thread() / rows * width, *b = vectors + grid_thread() % rows * width;
  float ab = 0, aa = 0, bb = 0;
  for (int64_t j = 0; j < width; ++j) {
    ab += a[j] * b[j];
    aa += a[j] * a[j];
    bb += b[j] * b[j];
  }
  cosines[grid_thread()] = ab / sqrtf(aa * bb);
}

template <class Team>
__global__ void contrast_rows(math::LogSumLoss formula, const float* cosines, float* loss, float* gradient,
                              int64_t rows) {
  const Team team;
  const int64_t row = grid_thread() / Team::kSize;
  if (row >= rows) return;
  const float share = formula.row_share(team, row, rows, rows, nullptr, cosines, gradient);
  if (team.rank() == 0) atomicAdd(loss, share);
}

template <class Team>
Tensors contrast(const Tensor& cosines) {
  const Tensor loss = Tensor::full(cosines.device(), {1}, 0), gradient = empty_beside(cosines, cosines.shape());
  launch_threads(contrast_rows<Team>, cosines.dim(0) * Team::kSize, loss, kPairsFormula, floats(cosines), floats(loss),
                 floats(gradient), cosines.dim(0));
  return {loss, gradient};
}

Tensor cosines_by_product(const Tensor& vectors) {
  const Tensor units = unit_rows(vectors);
  return matmul(units, units, Transpose::kSecond);
}

// 1. The definition: a thread a pair, and then a thread a row. Each vector is read and measured again for every pair
// that it is in.
Tensors nt_xent_by_pairs(const Tensors& x) {
  const Tensor cosines = empty_beside(x[0], {x[0].dim(0), x[0].dim(0)});
  launch_threads(cosine_pairs, cosines.size(), cosines, floats(x[0]), floats(cosines), x[0].dim(0), x[0].dim(1));
  return contrast<math::Solo>(cosines);
}

// 2. Scale each vector to length one, once. The cosines are then a matrix product, which cuBLASLt tiles through shared
// memory. The loss's kernel is now the slow one: few threads, each walking a long row.
Tensors nt_xent_by_product(const Tensors& x) { return contrast<math::Solo>(cosines_by_product(x[0])); }

// 3. A warp a row: coalesced loads, and shuffles for the maximum and the sum. The formula is the same code.
Tensors nt_xent_by_warps(const Tensors& x) { return contrast<Warp>(cosines_by_product(x[0])); }

// 4. kernels/cuda/losses.cu adds the rows in a fixed order, so it needs no cleared loss and repeats bit for bit.
Tensors shipped_nt_xent(const Tensors& x) { return shipped_row_loss(kPairsFormula, cosines_by_product(x[0])); }

}  // namespace

Ladder nt_xent_ladder(int64_t rows, int64_t width) {
  return {sized("NT-Xent with gradient", {rows, width}),
          {{{rows, width}}},
          (2.0 * width + 40) * rows * rows,
          4.0 * rows * (width + rows),
          {{"a thread a pair", nt_xent_by_pairs},
           {"unit rows and one product", nt_xent_by_product},
           {"a warp a row", nt_xent_by_warps},
           {"shipped", shipped_nt_xent}}};
}

}  // namespace milgrad::ladders
