// c[m, n] = a[m, k] · b[k, n] on one core. Every rung does the same arithmetic; they differ in where the operands are
// when they are needed.
#include <algorithm>

#include "milgrad/bench/ladders/ladder.h"
#include "milgrad/engine/ops.h"
#include "milgrad/kernels/error.h"

namespace milgrad::ladders {
namespace {

struct Product {
  const float *a, *b;
  float* c;
  int64_t m, n, k;
};

// 1. The definition. Each addition waits for the one before, and going down a column of b takes a cache line a value.
void dot_products(const Product& p) {
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t j = 0; j < p.n; ++j) {
      float sum = 0;
      for (int64_t d = 0; d < p.k; ++d) sum += p.a[i * p.k + d] * p.b[d * p.n + j];
      p.c[i * p.n + j] = sum;
    }
  }
}

// 2. Swap the inner loops. The innermost now runs along rows and its sums are independent, so it becomes vector code.
// But each multiplication costs two loads and a store.
void scaled_rows(const Product& p) {
  std::fill_n(p.c, p.m * p.n, 0);
  for (int64_t i = 0; i < p.m; ++i) {
    for (int64_t d = 0; d < p.k; ++d) {
      const float scale = p.a[i * p.k + d];
      for (int64_t j = 0; j < p.n; ++j) p.c[i * p.n + j] += scale * p.b[d * p.n + j];
    }
  }
}

constexpr int64_t kTileRows = 6, kTileColumns = 16;

// One tile of c, from the 16 columns at `b`. Its sums fill 12 of AVX2's 16 registers.
void multiply_tile(const Product& p, int64_t i, int64_t j, const float* b, int64_t b_stride) {
  using Eight = float __attribute__((vector_size(32), aligned(4)));
  Eight sums[kTileRows][2] = {};
  for (int64_t d = 0; d < p.k; ++d) {
    const auto* right = reinterpret_cast<const Eight*>(b + d * b_stride);
    for (int64_t row = 0; row < kTileRows; ++row) {
      for (int half = 0; half < 2; ++half) sums[row][half] += p.a[(i + row) * p.k + d] * right[half];
    }
  }
  for (int64_t row = 0; row < kTileRows; ++row) {
    for (int half = 0; half < 2; ++half) reinterpret_cast<Eight*>(p.c + (i + row) * p.n + j)[half] = sums[row][half];
  }
}

// 3. Keep a tile of c in registers for the whole depth: 12 multiplications for 8 loads and no store. But the lines of
// b that a tile reads lie a row apart, so they crowd into a few sets of the cache and evict one another.
void register_tiles(const Product& p) {
  for (int64_t j = 0; j < p.n; j += kTileColumns) {
    for (int64_t i = 0; i < p.m; i += kTileRows) multiply_tile(p, i, j, p.b + j, p.n);
  }
}

// 4. Copy those 16 columns into one contiguous panel first. It stays in cache, and every tile below reuses it.
void packed_panels(const Product& p) {
  std::vector<float> panel(p.k * kTileColumns);
  for (int64_t j = 0; j < p.n; j += kTileColumns) {
    for (int64_t d = 0; d < p.k; ++d) std::copy_n(p.b + d * p.n + j, kTileColumns, &panel[d * kTileColumns]);
    for (int64_t i = 0; i < p.m; i += kTileRows) multiply_tile(p, i, j, panel.data(), kTileColumns);
  }
}

// 5. kernels/cpu/matmul-inl.h sizes the tile for the CPU's widest vectors, works in blocks so that `a` stays in cache
// too, and takes any shape.
Tensors shipped_product(const Tensors& x) { return {matmul(x[0], x[1])}; }

template <void (*kMultiply)(const Product&)>
Tensors product_by(const Tensors& x) {
  const Tensor c = empty_beside(x[0], {x[0].dim(0), x[1].dim(1)});
  kMultiply({floats(x[0]), floats(x[1]), floats(c), c.dim(0), c.dim(1), x[0].dim(1)});
  return {c};
}

}  // namespace

Ladder matmul_ladder(int64_t m, int64_t n, int64_t k) {
  require(m % kTileRows == 0 && n % kTileColumns == 0, "the lower rungs take whole tiles only");
  return {sized("matrix product", {m, n, k}),
          {{{m, k}}, {{k, n}}},
          2.0 * m * n * k,
          4.0 * (m * k + k * n + m * n),
          {{"dot products", product_by<dot_products>},
           {"loops swapped", product_by<scaled_rows>},
           {"register tiles", product_by<register_tiles>},
           {"packed panels", product_by<packed_panels>},
           {"shipped", shipped_product}}};
}

}  // namespace milgrad::ladders
