// What cuDNN is not used for: the forward pass in strict float32, and the backward pass. A warp takes one token of one
// head and goes over the others with a running softmax, so no tokens × tokens matrix is written.
#include "milgrad/kernels/cuda/packs.cuh"

namespace milgrad::cuda {
namespace {

// A lane's share of one head's vector: every 32nd value, and zeros past the end.
constexpr int kLaneValues = op::SelfAttention::kMaxHeadSize / kWarp;
using HeadVector = Pack<kLaneValues>;

// A warp's token, and access to the vectors of its image and head. Tasks are ordered as [image, head, token].
template <class T>
class HeadTask {
 public:
  __device__ HeadTask(const op::SelfAttention& op, int64_t task)
      : token(task % op.tokens),
        size_(op.head_size),
        width_(op.heads * op.head_size),
        first_row_(task / op.tokens / op.heads * op.tokens),
        column_(task / op.tokens % op.heads * op.head_size) {}

  __device__ T* part(const Buffer& qkv, int64_t of_token, math::QkvPart which) const {
    return typed<T>(qkv) + ((first_row_ + of_token) * math::kQkvParts + which) * width_ + column_;
  }
  __device__ T* output(const Buffer& y, int64_t of_token) const {
    return typed<T>(y) + (first_row_ + of_token) * width_ + column_;
  }

  __device__ HeadVector load(const T* from) const {
    HeadVector vector;
    for (int p = 0; p < kLaneValues; ++p) {
      const int at = Warp().rank() + p * kWarp;
      vector[p] = at < size_ ? static_cast<float>(from[at]) : 0;
    }
    return vector;
  }
  __device__ void store(const HeadVector& vector, float divisor, T* to) const {
    for (int p = 0; p < kLaneValues; ++p) {
      const int at = Warp().rank() + p * kWarp;
      if (at < size_) to[at] = static_cast<T>(vector[p] / divisor);
    }
  }

  // A query, divided by the root of its size.
  __device__ HeadVector query(const Buffer& qkv, int64_t of_token) const {
    HeadVector vector = load(part(qkv, of_token, math::kQueries));
    for (int p = 0; p < kLaneValues; ++p) vector[p] /= root_size();
    return vector;
  }
  __device__ float root_size() const { return std::sqrt(static_cast<float>(size_)); }

  int64_t token;

 private:
  int size_;
  int64_t width_, first_row_, column_;
};

__device__ float head_dot(const HeadVector& a, const HeadVector& b) { return Warp().sum(a.dot(b)); }

// A softmax over the scores so far.
struct RunningSoftmax {
  float top = -INFINITY, total = 0;

  // A weighted sum follows it with sum ← sum · kept + term · value, and is divided by `total` in the end.
  struct Step {
    float kept, term;
  };
  __device__ Step add(float score) {
    const float new_top = fmaxf(top, score);
    const Step step{math::exp(top - new_top), math::exp(score - new_top)};
    total = total * step.kept + step.term;
    top = new_top;
    return step;
  }
  __device__ float weight(float score) const { return math::exp(score - top) / total; }
};

template <class T>
__global__ void self_attention_kernel(op::SelfAttention op) {
  for (int64_t task = grid_thread() / kWarp; task < op.images * op.heads * op.tokens; task += grid_threads() / kWarp) {
    const HeadTask<T> head(op, task);
    const HeadVector query = head.query(op.qkv, head.token);
    RunningSoftmax softmax;
    HeadVector mixed{};
    for (int64_t t = 0; t < op.tokens; ++t) {
      const auto [kept, term] = softmax.add(head_dot(query, head.load(head.part(op.qkv, t, math::kKeys))));
      const HeadVector value = head.load(head.part(op.qkv, t, math::kValues));
      for (int p = 0; p < kLaneValues; ++p) mixed[p] = mixed[p] * kept + term * value[p];
    }
    head.store(mixed, softmax.total, head.output(op.y, head.token));
  }
}

// All that the backward pass keeps of a query's row of weights.
struct QueryRow {
  RunningSoftmax softmax;
  float mean_gradient = 0;  // Σ weight · its gradient
};

// The token is a query. One pass over the keys finds its row, and a second its gradient.
template <class T>
__global__ void query_grad_kernel(op::SelfAttentionGrad op, QueryRow* rows) {
  const op::SelfAttention& f = op.forward;
  for (int64_t task = grid_thread() / kWarp; task < f.images * f.heads * f.tokens; task += grid_threads() / kWarp) {
    const HeadTask<T> head(f, task);
    const HeadVector query = head.query(f.qkv, head.token), dy = head.load(head.output(op.y_gradient, head.token));
    const auto key = [&](int64_t t) { return head.load(head.part(f.qkv, t, math::kKeys)); };
    const auto weight_gradient = [&](int64_t t) { return head_dot(dy, head.load(head.part(f.qkv, t, math::kValues))); };
    QueryRow row;
    for (int64_t t = 0; t < f.tokens; ++t) {
      const auto [kept, term] = row.softmax.add(head_dot(query, key(t)));
      row.mean_gradient = row.mean_gradient * kept + term * weight_gradient(t);
    }
    row.mean_gradient /= row.softmax.total;
    if (Warp().rank() == 0) rows[task] = row;

    HeadVector gradient{};
    for (int64_t t = 0; t < f.tokens; ++t) {
      const HeadVector other = key(t);
      const float weight = row.softmax.weight(head_dot(query, other));
      gradient.add_scaled(weight * (weight_gradient(t) - row.mean_gradient), other);
    }
    head.store(gradient, head.root_size(), head.part(op.qkv_gradient, head.token, math::kQueries));
  }
}

// The token is a key and a value, and gathers from every query. The first kernel could only have scattered these sums,
// with atomics, whose order varies.
template <class T>
__global__ void key_value_grad_kernel(op::SelfAttentionGrad op, const QueryRow* rows) {
  const op::SelfAttention& f = op.forward;
  for (int64_t task = grid_thread() / kWarp; task < f.images * f.heads * f.tokens; task += grid_threads() / kWarp) {
    const HeadTask<T> head(f, task);
    const HeadVector key = head.load(head.part(f.qkv, head.token, math::kKeys));
    const HeadVector value = head.load(head.part(f.qkv, head.token, math::kValues));
    HeadVector key_gradient{}, value_gradient{};
    for (int64_t t = 0; t < f.tokens; ++t) {
      const QueryRow row = rows[task - head.token + t];
      const HeadVector query = head.query(f.qkv, t), dy = head.load(head.output(op.y_gradient, t));
      const float weight = row.softmax.weight(head_dot(query, key));
      key_gradient.add_scaled(weight * (head_dot(dy, value) - row.mean_gradient), query);
      value_gradient.add_scaled(weight, dy);
    }
    head.store(key_gradient, 1, head.part(op.qkv_gradient, head.token, math::kKeys));
    head.store(value_gradient, 1, head.part(op.qkv_gradient, head.token, math::kValues));
  }
}

}  // namespace

void execute(const op::SelfAttention& op, const Context& context) {
  const int blocks = blocks_for(op.images * op.heads * op.tokens * kWarp, context);
  with_type(op.y.type, [&]<class T>() { launch(self_attention_kernel<T>, blocks, kThreads, 0, context, op); });
}

void execute(const op::SelfAttentionGrad& op, const Context& context) {
  const op::SelfAttention& f = op.forward;
  const int64_t tasks = f.images * f.heads * f.tokens;
  const int blocks = blocks_for(tasks * kWarp, context);
  auto* rows = reinterpret_cast<QueryRow*>(context.scratch(tasks * sizeof(QueryRow) / sizeof(float)));
  with_type(f.qkv.type, [&]<class T>() {
    launch(query_grad_kernel<T>, blocks, kThreads, 0, context, op, rows);
    launch(key_value_grad_kernel<T>, blocks, kThreads, 0, context, op, rows);
  });
}

}  // namespace milgrad::cuda
