#include "milgrad/engine/ops.h"
#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

Tensor convert(const Tensor& x, DType type) {
  expect_numbers("an op's input", x);
  if (x.type() == type) return x;
  return record(detach(x.as(type)), {x}, [=](Tensor gradient, const Tensor&) { add_grad(x, std::move(gradient)); });
}

// Copies between `part` and its place in `whole`, which starts at `first` along the axis.
void copy_part(const Tensor& part, const Tensor& whole, int axis, int64_t first, bool to_whole,
               bool accumulate = false) {
  const AxisSplit split(whole, axis);
  const int64_t run = part.size() / split.outer, stride = split.length * split.inner;
  const Buffer place = whole.buffer() + first * split.inner;
  whole.device().run(to_whole ? op::Copy{part.buffer(), place, split.outer, run, run, stride, accumulate}
                              : op::Copy{place, part.buffer(), split.outer, run, stride, run});
}

}  // namespace

Tensor to_real(const Tensor& x) { return convert(x, x.device().info().real); }
Tensor to_storage(const Tensor& x) { return convert(x, x.device().info().storage); }

Tensor reshape(const Tensor& x, Shape shape) {
  if (element_count(shape) != x.size()) fail("{} can't be reshaped to {}", to_string(x.shape()), to_string(shape));
  return record(x.view(std::move(shape)), {x},
                [=](const Tensor& gradient, const Tensor&) { add_grad(x, gradient.view(x.shape())); });
}

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count) {
  const AxisSplit split(x, axis);
  require(first >= 0 && count > 0 && first + count <= split.length, "a slice of {} from {} is outside an axis of {}",
          count, first, split.length);
  if (x.type() != DType::kI32) expect_numbers("slice: x", x);
  const Shape shape = split.with_length(count);
  const Tensor out = split.outer == 1 ? x.view(first * split.inner, shape) : Tensor::empty(x.device(), shape, x.type());
  if (split.outer > 1) copy_part(out, x, axis, first, false);
  if (split.outer == 1 && x.node().flat && x.grad() && grad_enabled()) {
    // Ops add straight to this part of the optimiser's gradient.
    out.node().grad = x.grad().view(first * split.inner, shape);
    out.node().flat = true;
    return record(out, {x}, [](const Tensor&, const Tensor&) {});
  }
  return record(out, {x}, [=](const Tensor& gradient, const Tensor&) {
    copy_part(gradient, grad_sink(x), axis, first, true, true);
  });
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  require(!parts.empty(), "concat needs at least one tensor");
  const AxisSplit split(parts[0], axis);
  const bool indices = parts[0].type() == DType::kI32;
  DType type = parts[0].type();
  int64_t length = 0;
  for (const Tensor& part : parts) {
    expect_shape("a part of concat", part, split.with_length(kAnySize), parts[0], indices);
    if (part.type() != type) type = part.device().info().real;
    length += part.dim(axis);
  }
  const Tensor out = Tensor::empty(parts[0].device(), split.with_length(length), type);
  for (int64_t first = 0; const Tensor& part : parts) {
    copy_part(part, out, axis, first, true);
    first += part.dim(axis);
  }
  return record(out, parts, [=](const Tensor& gradient, const Tensor&) {
    for (int64_t first = 0; const Tensor& part : parts) {
      if (part.requires_grad()) add_grad(part, slice(gradient, axis, first, part.dim(axis)));
      first += part.dim(axis);
    }
  });
}

Tensor gather(const Tensor& x, const Tensor& indices) {
  expect_shape("gather's input", x, {kAnySize, kAnySize});
  expect_shape("gather's indices", indices, {kAnySize}, x, true);
  const auto run = [=](const Tensor& table, const Tensor& picked, bool scatter) {
    x.device().run(
        op::Gather{table.buffer(), indices.buffer(), picked.buffer(), x.dim(0), indices.size(), x.dim(1), scatter});
  };
  Tensor out = Tensor::empty(x.device(), {indices.size(), x.dim(1)}, x.device().info().real);
  run(x, out, false);
  record(out, {x}, [=](const Tensor& gradient, const Tensor&) { run(grad_sink(x), gradient, true); });
  // Going last, it finds a dense gradient to add its few rows to, and need not clear one.
  out.node().order = x.node().order;
  return out;
}

// Made on the device, since an upload could not be replayed.
Tensor one_hot(const Tensor& labels, int64_t classes) {
  const Device& device = labels.device();
  // Read with rows that are one shorter, a first column of ones becomes the diagonal.
  const Tensor wide = concat({Tensor::full(device, {classes, 1}, 1), Tensor::full(device, {classes, classes}, 0)}, 1);
  return gather(wide.view({classes, classes}), labels);
}

Tensor top_k(const Tensor& scores, int64_t column, int64_t top, int64_t bottom) {
  expect_shape("top_k's scores", scores, {kAnySize, kAnySize});
  require(column >= 0 && column < scores.dim(1), "top_k has no column {}", column);
  require(std::min(top, bottom) >= 0 && std::max(top, bottom) <= scores.dim(0), "top_k can't take {} and {} of {} rows",
          top, bottom, scores.dim(0));
  const Tensor real = scores.as(scores.device().info().real);
  Tensor indices = Tensor::empty(scores.device(), {top + bottom}, DType::kI32);
  scores.device().run(op::TopK{real.buffer() + column, indices.buffer(), scores.dim(0), scores.dim(1), top, bottom});
  return indices;
}

Tensor sample(const std::vector<Draw>& draws) {
  int64_t total = 0;
  for (const Draw& draw : draws) {
    expect_shape("sample's items", draw.items, {kAnySize}, draws[0].items, true);
    require(draw.count > 0 && draw.count <= draw.items.size(), "{} can't be drawn from {}", draw.count,
            draw.items.size());
    total += draw.count;
  }
  require(total > 0, "sample needs something to draw");
  Tensor drawn = Tensor::empty(draws[0].items.device(), {total}, DType::kI32);
  for (int64_t first = 0; const Draw& draw : draws) {
    drawn.device().run(
        op::Sample{draw.items.buffer(), drawn.buffer() + first, draw.items.size(), draw.count, draw.stream});
    first += draw.count;
  }
  return drawn;
}

}  // namespace milgrad
