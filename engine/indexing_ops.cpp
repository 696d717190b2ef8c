#include "milgrad/engine/ops.h"
#include "milgrad/engine/shapes.h"

namespace milgrad {
namespace {

Tensor convert(const Tensor& x, DType type) {
  if (x.type() == type) return x;
  return record(detach(x.as(type)), {x}, [=](Tensor gradient, const Tensor&) { add_grad(x, std::move(gradient)); });
}

// The copy that fills `part` from its place in `whole`, which starts at `first` along the axis.
op::Copy copy_out(const Tensor& whole, const AxisSplit& split, int64_t first, const Tensor& part) {
  const int64_t run = part.size() / split.outer;
  return {whole.buffer() + first * split.inner, part.buffer(), split.outer, run, split.length * split.inner, run};
}

// The same copy the other way.
op::Copy copy_in(const Tensor& whole, const AxisSplit& split, int64_t first, const Tensor& part) {
  op::Copy copy = copy_out(whole, split, first, part);
  std::swap(copy.in, copy.out);
  std::swap(copy.in_stride, copy.out_stride);
  return copy;
}

}  // namespace

Tensor to_real(const Tensor& x) {
  expect_numbers("to_real: x", x);
  return convert(x, x.device().info().real);
}

Tensor to_storage(const Tensor& x) {
  expect_numbers("to_storage: x", x);
  return convert(x, x.device().info().storage);
}

Tensor reshape(const Tensor& x, Shape shape) {
  expect_given("reshape: x", x);
  if (element_count(shape) != x.size())
    fail("reshape: x of {} can't take the shape {}", to_string(x.shape()), to_string(shape));
  return x.view(std::move(shape));
}

Tensor slice(const Tensor& x, int axis, int64_t first, int64_t count) {
  if (!holds_indices(x)) expect_numbers("slice: x", x);
  const AxisSplit split("slice: x", x, axis);
  require(first >= 0 && count > 0 && first + count <= split.length,
          "slice: a count of {} from {} is outside x's axis of {}", count, first, split.length);
  const Shape shape = split.with_length(count);
  const bool contiguous = split.outer == 1;
  const Tensor out =
      contiguous ? x.detached_view(first * split.inner, shape) : Tensor::empty(x.device(), shape, x.type());
  if (!contiguous) x.device().run(copy_out(x, split, first, out));
  if (contiguous && x.node().flat && x.grad() && grad_enabled()) {
    // Ops add straight to this part of the optimiser's gradient.
    out.node().grad = x.grad().view(first * split.inner, shape);
    out.node().flat = true;
    return record(out, {x}, [](const Tensor&, const Tensor&) {});
  }
  return record(out, {x}, [=](const Tensor& gradient, const Tensor&) {
    op::Copy add = copy_in(grad_sink(x), split, first, gradient);
    add.accumulate = true;
    x.device().run(add);
  });
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  require(!parts.empty(), "concat: parts is empty");
  const AxisSplit first_part("concat: a part", parts[0], axis);
  const auto expect_part = holds_indices(parts[0]) ? expect_indices : expect_shape;
  DType type = parts[0].type();
  int64_t length = 0;
  for (const Tensor& part : parts) {
    expect_part("concat: a part", part, first_part.with_length(kAnySize), parts[0]);
    if (part.type() != type) type = part.device().info().real;
    length += part.dim(axis);
  }
  const Tensor out = Tensor::empty(parts[0].device(), first_part.with_length(length), type);
  const AxisSplit split("concat: the result", out, axis);
  for (int64_t first = 0; const Tensor& part : parts) {
    out.device().run(copy_in(out, split, first, part));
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
  expect_numbers("gather: x", x);
  expect_indices("gather: indices", indices, {kAnySize}, x);
  const AxisSplit split("gather: x", x, 0);
  Tensor out = Tensor::empty(x.device(), split.with_length(indices.size()), x.device().info().real);
  const op::Gather forward{x.buffer(), indices.buffer(), out.buffer(), split.length, indices.size(), split.inner};
  x.device().run(forward);
  record(out, {x, indices}, [=](const Tensor& gradient, const Tensor&) {
    op::Gather back = forward;
    back.table = grad_sink(x).buffer();
    back.picked = gradient.buffer();
    back.scatter = true;
    x.device().run(back);
  });
  // Going last, it finds a dense gradient to add its few rows to, and need not clear one.
  out.node().order = x.node().order;
  return out;
}

// Made on the device, since an upload could not be replayed.
Tensor one_hot(const Tensor& labels, int64_t classes) {
  expect_indices("one_hot: labels", labels, {kAnySize});
  require(classes > 0, "one_hot: classes must be positive, not {}", classes);
  const Device& device = labels.device();
  // Read with rows that are one shorter, a first column of ones becomes the diagonal.
  const Tensor ones_first =
      concat({Tensor::full(device, {classes, 1}, 1), Tensor::full(device, {classes, classes}, 0)}, 1);
  return gather(ones_first.view({classes, classes}), labels);
}

Tensor top_k(const Tensor& scores, int64_t column, int64_t top, int64_t bottom) {
  expect_shape("top_k: scores", scores, {kAnySize, kAnySize});
  require(column >= 0 && column < scores.dim(1), "top_k: scores has no column {}", column);
  require(std::min(top, bottom) >= 0 && std::max(top, bottom) <= scores.dim(0) && top + bottom > 0,
          "top_k: a top of {} and a bottom of {} can't be taken from {} rows", top, bottom, scores.dim(0));
  const Tensor real = scores.as(scores.device().info().real);
  Tensor indices = Tensor::empty(scores.device(), {top + bottom}, DType::kI32);
  scores.device().run(op::TopK{real.buffer() + column, indices.buffer(), scores.dim(0), scores.dim(1), top, bottom});
  return indices;
}

Tensor sample(const std::vector<Draw>& draws) {
  require(!draws.empty(), "sample: draws is empty");
  int64_t total = 0;
  for (const Draw& draw : draws) {
    expect_indices("sample: items", draw.items, {kAnySize}, draws[0].items);
    require(draw.count > 0 && draw.count <= draw.items.size(), "sample: a count of {} can't be drawn from {} items",
            draw.count, draw.items.size());
    total += draw.count;
  }
  Tensor drawn = Tensor::empty(draws[0].items.device(), {total}, DType::kI32);
  for (int64_t first = 0; const Draw& draw : draws) {
    drawn.device().run(
        op::Sample{draw.items.buffer(), drawn.buffer() + first, draw.items.size(), draw.count, draw.stream});
    first += draw.count;
  }
  return drawn;
}

}  // namespace milgrad
