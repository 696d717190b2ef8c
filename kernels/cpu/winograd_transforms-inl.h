// Winograd's F(4×4, 3×3): a tile of 4×4 outputs from 36 multiplications for each pair of channels, not 144.
//   y = Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A          dg = Gᵀ[Σ over tiles (A dy Aᵀ) ⊙ (Bᵀ d B)]G
// A transformed tile is a square of 6×6 "places". The sum over channels, or over tiles, makes each place one matrix
// product.
namespace milgrad::cpu::HWY_NAMESPACE::winograd {

// The interpolation points are 0, ±2/3, ±3/2 and ∞. They amplify rounding 4.8-fold, against 11-fold for the usual
// 0, ±1, ±2, which is what lets the products be 16-bit.
constexpr float kP = 2.0F / 3;
constexpr float kQ = 1.5F;
constexpr float kP2 = kP * kP;
constexpr float kQ2 = kQ * kQ;
// The Lagrange weights of ±p and ±q.
constexpr float kPWeight = 1 / (2 * kP2 * (kP2 - kQ2));
constexpr float kQWeight = 1 / (2 * kQ2 * (kQ2 - kP2));

constexpr int64_t kTileSide = 4;
constexpr int64_t kFilterSide = 3;
constexpr int64_t kPlacesSide = kTileSide + kFilterSide - 1;
constexpr int64_t kPlaces = kPlacesSide * kPlacesSide;

HWY_INLINE Floats fma(float factor, Floats a, Floats b) { return hn::MulAdd(splat(factor), a, b); }
HWY_INLINE Floats times(float factor, Floats a) { return hn::Mul(splat(factor), a); }

// Each transform is one of the matrices above, applied to kIn vectors to give kOut. The rows for +p and -p share their
// even and odd terms, and so do those for ±q.
struct Input {  // Bᵀ
  static constexpr int64_t kIn = kPlacesSide;
  static constexpr int64_t kOut = kPlacesSide;
  static HWY_INLINE void apply(const Floats* d, Floats* t) {
    const Floats p_even = fma(-kQ2, d[2], d[4]);
    const Floats p_odd = fma(-kQ2, d[1], d[3]);
    const Floats q_even = fma(-kP2, d[2], d[4]);
    const Floats q_odd = fma(-kP2, d[1], d[3]);
    t[0] = fma(-kP2, d[2], d[0]) + p_even;
    t[1] = fma(kP, p_odd, p_even);
    t[2] = fma(-kP, p_odd, p_even);
    t[3] = fma(kQ, q_odd, q_even);
    t[4] = fma(-kQ, q_odd, q_even);
    t[5] = fma(-kP2 - kQ2, d[3], d[1] + d[5]);
  }
};

struct Filter {  // G
  static constexpr int64_t kIn = kFilterSide;
  static constexpr int64_t kOut = kPlacesSide;
  static HWY_INLINE void apply(const Floats* g, Floats* t) {
    const Floats p_even = times(kPWeight, fma(kP2, g[2], g[0]));
    const Floats q_even = times(kQWeight, fma(kQ2, g[2], g[0]));
    t[0] = g[0];
    t[1] = fma(kP * kPWeight, g[1], p_even);
    t[2] = fma(-kP * kPWeight, g[1], p_even);
    t[3] = fma(kQ * kQWeight, g[1], q_even);
    t[4] = fma(-kQ * kQWeight, g[1], q_even);
    t[5] = g[2];
  }
};

struct Output {  // Aᵀ
  static constexpr int64_t kIn = kPlacesSide;
  static constexpr int64_t kOut = kTileSide;
  static HWY_INLINE void apply(const Floats* m, Floats* y) {
    const Floats p_even = m[1] + m[2];
    const Floats p_odd = m[1] - m[2];
    const Floats q_even = m[3] + m[4];
    const Floats q_odd = m[3] - m[4];
    y[0] = m[0] + p_even + q_even;
    y[1] = fma(kP, p_odd, times(kQ, q_odd));
    y[2] = fma(kP2, p_even, times(kQ2, q_even));
    y[3] = fma(kP * kP2, p_odd, fma(kQ * kQ2, q_odd, m[5]));
  }
};

struct OutputGrad {  // A
  static constexpr int64_t kIn = kTileSide;
  static constexpr int64_t kOut = kPlacesSide;
  static HWY_INLINE void apply(const Floats* y, Floats* t) {
    const Floats p_even = fma(kP2, y[2], y[0]);
    const Floats p_odd = fma(kP2, y[3], y[1]);
    const Floats q_even = fma(kQ2, y[2], y[0]);
    const Floats q_odd = fma(kQ2, y[3], y[1]);
    t[0] = y[0];
    t[1] = fma(kP, p_odd, p_even);
    t[2] = fma(-kP, p_odd, p_even);
    t[3] = fma(kQ, q_odd, q_even);
    t[4] = fma(-kQ, q_odd, q_even);
    t[5] = y[3];
  }
};

struct FilterGrad {  // Gᵀ
  static constexpr int64_t kIn = kPlacesSide;
  static constexpr int64_t kOut = kFilterSide;
  static HWY_INLINE void apply(const Floats* m, Floats* g) {
    const Floats p_even = times(kPWeight, m[1] + m[2]);
    const Floats q_even = times(kQWeight, m[3] + m[4]);
    g[0] = m[0] + p_even + q_even;
    g[1] = fma(kP * kPWeight, m[1] - m[2], times(kQ * kQWeight, m[3] - m[4]));
    g[2] = fma(kP2, p_even, fma(kQ2, q_even, m[5]));
  }
};

// Applies a transform down the columns and then along the rows, to one vector of channels. It calls read(y, x) for
// each input and write(y, x, value) for each output. Naming those two lambdas first can make GCC 12 spill more.
template <class Transform, class Read, class Write>
HWY_INLINE void transform(const Read& read, const Write& write) {
  Floats half[Transform::kOut][Transform::kIn];  // After the columns.
  Floats in[Transform::kIn];
  Floats out[Transform::kOut];
  MILGRAD_EACH(x, Transform::kIn) {
    MILGRAD_EACH(y, Transform::kIn) in[y] = read(y, x);
    Transform::apply(in, out);
    MILGRAD_EACH(y, Transform::kOut) half[y][x] = out[y];
  }
  MILGRAD_EACH(y, Transform::kOut) {
    Transform::apply(half[y], out);
    MILGRAD_EACH(x, Transform::kOut) write(y, x, out[x]);
  }
}

}  // namespace milgrad::cpu::HWY_NAMESPACE::winograd
