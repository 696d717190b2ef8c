#include "milgrad/engine/autograd.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

thread_local bool recording = true;
thread_local const GradientWatcher* last_op_watcher = nullptr;  // For recompute(), if it ends a watched pass.
thread_local const void* default_seed = nullptr;

void attach(const Tensor& output, std::vector<Tensor> inputs, Backward backward) {
  static std::atomic<uint64_t> made = 0;
  Node& node = output.node();
  // A parameter's slice that becomes another op's output no longer adds to the parameter's gradient by itself.
  if (node.flat && node.serial != 0) {
    node.flat = false;
    node.grad = {};
  }
  node.requires_grad = true;
  node.serial = ++made;
  node.order = node.serial;
  node.inputs = std::move(inputs);
  node.backward = std::move(backward);
}

// How many ops read each tensor. An op without inputs is a recompute(), which may read any: those count under null.
std::map<const Node*, int> count_readers(const Tensor& root) {
  std::map<const Node*, int> readers;
  for (std::vector<const Node*> unseen{&root.node()}; !unseen.empty();) {
    const Node* node = unseen.back();
    unseen.pop_back();
    if (node->backward && node->inputs.empty()) ++readers[nullptr];
    for (const Tensor& input : node->inputs) {
      if (input && ++readers[&input.node()] == 1) unseen.push_back(&input.node());
    }
  }
  return readers;
}

Tensor rows_of(const Tensor& x, int64_t first, int64_t limit) {
  Shape shape = x.shape();
  shape[0] = std::min(limit, shape[0] - first);
  return x.detached_view(first * (x.size() / x.dim(0)), shape);
}

}  // namespace

bool grad_enabled() { return recording; }
GradMode::GradMode(bool enabled) : outer_(std::exchange(recording, enabled)) {}
GradMode::~GradMode() { recording = outer_; }

Tensor record(Tensor output, std::vector<Tensor> inputs, Backward backward) {
  for (const Tensor& input : inputs) {
    require(!input || input.device() == output.device(), "an op was given tensors from different devices");
  }
  if (recording && std::ranges::any_of(inputs, &Tensor::requires_grad)) {
    attach(output, std::move(inputs), std::move(backward));
  }
  return output;
}

Tensor writable(Tensor gradient) { return gradient.sole_owner() ? std::move(gradient) : gradient.clone(); }

bool is_default_seed(const Tensor& gradient) { return gradient && gradient.buffer().data == default_seed; }

Tensor grad_sink(const Tensor& input, bool* is_new) {
  Node& node = input.node();
  if (is_new != nullptr) *is_new = !node.grad;
  if (!node.grad) {
    node.grad = Tensor::empty(node.device, node.shape, node.type);
    if (is_new == nullptr) node.grad.fill(0);
  } else if (!node.flat) {
    node.grad = writable(std::move(node.grad));
  }
  return node.grad;
}

void add_grad(const Tensor& input, Tensor gradient) {
  if (!input.requires_grad()) return;
  if (gradient.shape() != input.shape()) {
    fail("add_grad: a gradient of {} was given for a tensor of {}", to_string(gradient.shape()),
         to_string(input.shape()));
  }
  if (input.grad()) return grad_sink(input).add_from(gradient);
  input.node().grad = gradient.type() == input.type() ? std::move(gradient) : gradient.as(input.type());
}

void write_product(const Tensor& a, const Tensor& b, Transpose transpose, const Tensor& out, Write write) {
  const int64_t m = out.dim(-2), n = out.dim(-1), k = a.dim(transpose == Transpose::kFirst ? -2 : -1);
  const int64_t matrices = out.size() / (m * n);
  for (int64_t i = 0; i < matrices; ++i) {
    out.device().run(op::Matmul{.a = a.buffer() + i * m * k,
                                .b = b.buffer() + i * k * n,
                                .c = out.buffer() + i * m * n,
                                .m = m,
                                .n = n,
                                .k = k,
                                .transpose_a = transpose == Transpose::kFirst,
                                .transpose_b = transpose == Transpose::kSecond,
                                .accumulate = write == Write::kAdd});
  }
}

void add_product_grad(const Tensor& input, const Tensor& a, const Tensor& b, Transpose transpose) {
  if (!input.requires_grad()) return;
  bool is_new = false;
  const Tensor sum = grad_sink(input, &is_new);
  write_product(a, b, transpose, sum, is_new ? Write::kOver : Write::kAdd);
}

Tensor Tensor::view(int64_t offset, Shape shape) const {
  Tensor part = detached_view(offset, std::move(shape));
  if (!requires_grad()) return part;
  return record(part, {*this}, [whole = *this, offset](const Tensor& gradient, const Tensor&) {
    if (gradient.size() == whole.size()) {
      add_grad(whole, gradient.view(whole.shape()));
    } else {
      grad_sink(whole).view(offset, gradient.shape()).add_from(gradient);
    }
  });
}

Tensor Tensor::clone() const {
  const Tensor copy = empty(device(), shape(), type());
  copy.copy_from(*this);
  return record(copy, {*this},
                [source = *this](Tensor gradient, const Tensor&) { add_grad(source, std::move(gradient)); });
}

// A node always comes after its inputs, so its gradient is whole by the time that it is the latest left.
void backward(const Tensor& root, Tensor seed, const GradientWatcher& watcher) {
  require(root.requires_grad(), "backward() was called on a tensor that depends on no parameter");
  const GradMode off(false);
  // Held to the end, so that writable() never gives it to an op to change.
  const Tensor ones = seed ? Tensor() : Tensor::full(root.device(), root.shape(), 1);
  default_seed = ones.buffer().data;
  add_grad(root, seed ? std::move(seed) : Tensor(ones));
  std::map<std::pair<uint64_t, uint64_t>, Tensor, std::greater<>> pending;
  const auto visit = [&](const Tensor& tensor) {
    if (!tensor.requires_grad() || tensor.node().serial == 0) return;
    require(tensor.node().backward != nullptr, "backward() reached a graph that an earlier call has freed");
    pending.try_emplace({tensor.node().order, tensor.node().serial}, tensor);
  };
  visit(root);
  std::map<const Node*, int> readers = watcher ? count_readers(root) : std::map<const Node*, int>();
  while (!pending.empty()) {
    const Tensor output = std::move(pending.extract(pending.begin()).mapped());
    Node& node = output.node();
    const Backward step = std::exchange(node.backward, nullptr);
    last_op_watcher = pending.empty() ? &watcher : nullptr;
    if (node.grad) step(std::exchange(node.grad, {}), output);
    if (watcher) {
      if (node.inputs.empty()) --readers[nullptr];
      for (const Tensor& input : node.inputs) {
        if (input) --readers[&input.node()];
      }
      watcher([&](const Tensor& leaf) { return readers[nullptr] == 0 && readers[&leaf.node()] == 0; });
    }
    for (const Tensor& input : std::exchange(node.inputs, {})) visit(input);
  }
  default_seed = nullptr;
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& network, const Tensor& x, int64_t chunk) {
  if (chunk >= x.dim(0)) return network(x);
  Tensor output;
  for (int64_t first = 0; first < x.dim(0); first += chunk) {
    const GradMode off(false);
    const Tensor part = network(rows_of(x, first, chunk));
    Shape shape = part.shape();
    shape[0] = x.dim(0);
    if (!output) output = Tensor::empty(x.device(), shape, part.type());
    rows_of(output, first, chunk).copy_from(part);
  }
  if (!recording) return output;
  attach(output, {}, [=](const Tensor& gradient, const Tensor&) {
    const GradMode on(true);
    const GradientWatcher none;
    const GradientWatcher& watcher = last_op_watcher != nullptr ? *last_op_watcher : none;
    for (int64_t first = 0; first < x.dim(0); first += chunk) {
      backward(network(rows_of(x, first, chunk)), rows_of(gradient, first, chunk),
               first + chunk < x.dim(0) ? none : watcher);
    }
  });
  return output;
}

}  // namespace milgrad
