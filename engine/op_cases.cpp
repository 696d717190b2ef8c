#include "milgrad/engine/op_cases.h"

#include <numeric>

#include "milgrad/engine/optimizer.h"
#include "milgrad/engine/transformer_ops.h"

namespace milgrad {
namespace {

using Inputs = const std::vector<Tensor>&;
using Cases = std::vector<OpCase>;
using enum CaseInput::Kind;

struct CaseSizes {
  int64_t rows, inputs, width, branches;  // Of a bag.
  int64_t bags, bag_rows;                 // Of a batch of small bags.
  int64_t images, rows_of_pixels, columns_of_pixels, channels, outputs;
  int64_t tokens, heads, head_size;
};

CaseSizes sizes_of(CaseSize size) {
  switch (size) {
    case CaseSize::kOne: return {1, 24, 16, 1, 2, 1, 1, 2, 2, 16, 16, 1, 1, 8};
    case CaseSize::kSmall: return {5, 7, 6, 2, 3, 2, 2, 5, 4, 2, 3, 3, 2, 3};
    case CaseSize::kOdd: return {301, 67, 75, 5, 5, 7, 2, 11, 7, 19, 35, 37, 3, 35};
    case CaseSize::kAligned: return {333, 96, 272, 2, 12, 8, 2, 10, 13, 32, 80, 33, 2, 80};
    default: return {10'000, 1024, 512, 2, 12, 8, 8, 56, 56, 256, 256, 257, 16, 64};
  }
}

constexpr bool kNoGradient = false;  // For OpCase::differentiable.
constexpr math::Dropout kCaseDropout{0.25, {12345}};

Tensor frozen(const Tensor& weights) { return weights.node().cache ? weights : weights.freeze(); }

Tensor all_comparisons(Inputs x) {
  const Tensor &a = x[0], &b = x[1];
  return concat({equal(a, b), not_equal(a, b), less(a, b), less_equal(a, b), greater(a, b), greater_equal(a, b)}, 0);
}

Cases general_cases(const CaseSizes& s) {
  const Shape matrix{s.rows, s.width}, row{s.width}, column{s.rows, 1};
  const CaseInput stack{{s.images, s.heads, s.tokens, s.head_size}};
  const int64_t top = std::min<int64_t>(8, s.rows), last = s.branches - 1;
  return {
      {"add", {{matrix}, {row}}, [](Inputs x) { return x[0] + x[1]; }},
      {"subtract", {{column}, {matrix}}, [](Inputs x) { return x[0] - x[1]; }},
      {"multiply", {{{2, 1, s.width}}, {{s.bags, 1}}}, [](Inputs x) { return x[0] * x[1]; }},
      {"divide", {{matrix, kStored}, {matrix, kPositive}}, [](Inputs x) { return x[0] / x[1]; }},
      {"maximum", {{matrix}, {row}}, [](Inputs x) { return maximum(x[0], x[1]); }},
      {"minimum", {{matrix}, {row}}, [](Inputs x) { return minimum(x[0], x[1]); }},
      {"clamp", {{matrix}}, [](Inputs x) { return clamp(x[0], -0.3, 0.6); }},
      {"comparisons", {{matrix, kStored}, {row}}, all_comparisons, kNoGradient},
      {"comparisons_of_indices",
       {{{s.rows}, kIndices, 3}, {{s.width}, kIndices, 3}},
       [=](Inputs x) {
         return all_comparisons({reshape(x[0], column), x[1]});
       },
       kNoGradient},
      {"where", {{row, kIndices, 2}, {matrix, kStored}, {column}}, [](Inputs x) { return where(x[0], x[1], x[2]); }},
      {"constants", {{matrix, kPositive}}, [](Inputs x) { return pow(x[0] * 3 + 0.5, 1.5); }},
      {"exp", {{matrix}}, [](Inputs x) { return exp(x[0]); }},
      {"log", {{matrix, kPositive}}, [](Inputs x) { return log(x[0]); }},
      {"log1p", {{matrix, kReal, 0.5}}, [](Inputs x) { return log1p(x[0]); }},
      {"softplus", {{matrix, kReal, 8}}, [](Inputs x) { return softplus(x[0]); }},
      {"sqrt", {{matrix, kPositive}}, [](Inputs x) { return sqrt(x[0]); }},
      {"tanh", {{matrix}}, [](Inputs x) { return tanh(x[0]); }},
      {"sigmoid", {{matrix, kReal, 8}}, [](Inputs x) { return sigmoid(x[0]); }},
      {"sum_rows", {{matrix}}, [](Inputs x) { return sum(x[0], 0); }},
      {"mean", {{matrix, kPositive}}, [](Inputs x) { return mean(x[0]); }},
      {"max", {{matrix}}, [](Inputs x) { return max(x[0], 1); }},
      {"log_softmax", {{matrix, kReal, 4}}, [](Inputs x) { return log_softmax(x[0], -1); }},
      {"softmax", {{matrix, kReal, 4}}, [](Inputs x) { return softmax(x[0], -1); }},
      {"logsumexp", {{matrix, kReal, 4}}, [](Inputs x) { return logsumexp(x[0], 0); }},
      {"cumsum", {{{2, s.rows, s.branches}}}, [](Inputs x) { return cumsum(x[0], 1); }},
      {"expand",
       {{column, kStored}},
       [=](Inputs x) {
         return expand(x[0], {2, s.rows, s.branches});
       }},
      {"permute",
       {{{s.images, s.tokens, s.heads, s.head_size}, kStored}},
       [](Inputs x) {
         return permute(x[0], {2, 0, 3, 1});
       }},
      {"view_and_clone", {{matrix, kStored}}, [=](Inputs x) { return x[0].clone().view(1, {s.rows * s.width - 2}); }},
      {"matmul", {{{s.rows, s.inputs}}, {{s.inputs, s.width}}}, [](Inputs x) { return matmul(x[0], x[1]); }},
      {"matmul_transposed",
       {{{s.rows, s.inputs}}, {matrix}},
       [](Inputs x) { return matmul(x[0], x[1], Transpose::kFirst); }},
      {"matmul_batched", {stack, stack}, [](Inputs x) { return matmul(x[0], x[1], Transpose::kSecond); }},
      {"slice", {{matrix, kStored}}, [](Inputs x) { return slice(x[0], 1, 1, 3); }},
      {"concat",
       {{matrix, kStored}, {column}},
       [](Inputs x) {
         return concat({x[0], x[1], x[0]}, 1);
       }},
      {"concat_stored", {{matrix, kStored}, {{1, s.width}, kStored}}, [](Inputs x) { return concat(x, 0); }},
      {"concat_indices",
       {{{s.rows}, kIndices, 1e6}, {{16}, kIndices, 3}},
       [](Inputs x) { return concat(x, 0); },
       kNoGradient},
      {"gather",
       {{matrix, kStored}, {{17}, kIndices, static_cast<double>(s.rows)}},
       [](Inputs x) { return gather(x[0], x[1]); }},
      {"one_hot", {{{s.rows}, kIndices, 3}}, [](Inputs x) { return one_hot(x[0], 3); }, kNoGradient},
      {"dropout", {{matrix, kStored}}, [](Inputs x) { return dropout(x[0], kCaseDropout); }},
      {"top_k", {{{s.rows, s.branches}}}, [=](Inputs x) { return top_k(x[0], last, top, top); }, kNoGradient},
      {"argsort", {{{s.rows}}}, [](Inputs x) { return argsort(x[0]); }, kNoGradient},
      {"sample",
       {{{s.rows}, kIndices, 1e6}},
       [=](Inputs x) {
         return sample({{x[0], (s.rows + 1) / 2, {7}}});
       },
       kNoGradient},
  };
}

// Three steps, with the inputs as gradients, from weights of zero.
OpCase optimizer_case(const char* name, const UpdateRule& rule, const Shape& shape) {
  return {name,
          {{shape}, {shape}, {shape}},
          [=](Inputs gradients) {
            Parameters parameters(gradients[0].device(), 0);
            const Tensor weights = parameters.add("weights", shape, Init::constant(0));
            const Optimizer optimizer(parameters, rule);
            for (const Tensor& gradient : gradients) {
              add_grad(weights, gradient);
              optimizer.step();
            }
            return detach(weights.as(weights.device().info().storage));
          },
          kNoGradient};
}

Cases mil_cases(const CaseSizes& s) {
  const CaseInput features{{s.rows, s.inputs}, kStored}, hidden{{s.rows, s.width}, kStored};
  const CaseInput weight{{s.width, s.inputs}, kReal, 1 / std::sqrt(s.inputs)}, bias{{s.width}};
  const int64_t tiles = s.bags * s.bag_rows, gates = (s.width + 1) / 2, loss_rows = std::min<int64_t>(s.rows, 2048);
  const CaseInput tile_vectors{{tiles, s.inputs}};
  const std::vector<int64_t> bag_sizes{3, s.rows, 1, (s.rows + 1) / 2};
  const int64_t packed_rows = std::accumulate(bag_sizes.begin(), bag_sizes.end(), int64_t{0});
  const CaseInput packed_scores{{packed_rows, s.branches}, kReal, 4}, packed_values{{packed_rows, s.width}, kStored};
  const auto segments = [=](Inputs x) { return Segments(x[0].device(), bag_sizes); };
  return {
      {"linear", {features, weight, bias}, [](Inputs x) { return linear(x[0], x[1], x[2]); }},
      {"linear_relu_dropout",
       {features, weight, bias},
       [](Inputs x) { return linear(x[0], x[1], x[2], Activation::kRelu, kCaseDropout); }},
      {"linear_classifier",
       {{{loss_rows, s.width}}, {{2, s.width}}, {{2}}},
       [](Inputs x) { return linear(x[0], x[1], x[2]); }},
      {"row_dots",
       {{{s.branches, s.width}}, {{s.branches, s.width}}, {{s.branches}}},
       [](Inputs x) { return row_dots(x[0], x[1], x[2]); }},
      {"gated_attention",
       {{{s.rows, 2 * gates}, kStored, 4}, {{s.branches, gates}}, {{s.branches}}},
       [](Inputs x) { return gated_attention(x[0], x[1], x[2], kCaseDropout); }},
      {"softmax_pool", {{{s.rows, s.branches}, kReal, 4}, hidden}, [](Inputs x) { return attention_pool(x[0], x[1]); }},
      {"softmax_pool_bags",
       {{{tiles, 1}}, tile_vectors},
       [=](Inputs x) { return attention_pool(x[0], x[1], Pooling::kSoftmax, s.bags); }},
      {"linear_pool_bags",
       {{{tiles, 1}, kPositive}, tile_vectors},
       [=](Inputs x) { return attention_pool(x[0], x[1], Pooling::kLinear, s.bags); }},
      {"softmax_pool_packed",
       {packed_scores, packed_values},
       [=](Inputs x) { return attention_pool(x[0], x[1], segments(x)); }},
      {"mean_pool_packed", {packed_values}, [=](Inputs x) { return mean_pool_bags(x[0], segments(x)); }},
      {"log_softmax_packed", {packed_scores}, [=](Inputs x) { return log_softmax(x[0], segments(x)); }},
      {"cross_entropy",
       {{{loss_rows, 5}, kReal, 4}, {{loss_rows}, kIndices, 5}},
       [](Inputs x) { return cross_entropy(x[0], x[1]); }},
      {"smooth_svm",
       {{{loss_rows, 2}, kReal, 2}, {{loss_rows}, kIndices, 2}},
       [](Inputs x) { return smooth_svm(x[0], x[1], 1, 0.7); }},
      {"unit_rows", {tile_vectors}, [](Inputs x) { return unit_rows(x[0]); }},
      {"nt_xent_bags", {tile_vectors, {{s.bags, s.inputs}}}, [](Inputs x) { return nt_xent_bags(x[0], x[1], 0.5); }},
      {"nt_xent_pairs", {tile_vectors, tile_vectors}, [](Inputs x) { return nt_xent_pairs(x[0], x[1], 0.5); }},
      optimizer_case("adam", adam(0.1, 0.01), weight.shape),
      optimizer_case("adamw", adamw(0.1, 0.5), weight.shape),
      optimizer_case("sgd_scheduled", {.method = math::Method::kSgd, .rate = 0.1, .warmup_steps = 1, .cosine_steps = 4},
                     weight.shape),
      optimizer_case("sgd_clipped", {.method = math::Method::kSgd, .rate = 0.1, .clip_norm = 1}, weight.shape),
      optimizer_case("sgd", sgd(0.1, 0.01), weight.shape),
      optimizer_case("sgd_momentum", sgd(0.1, 0.01, 0.9), weight.shape),
  };
}

Cases cox_cases(const CaseSizes& s) {
  constexpr double kManyTimes = 1e6, kFewTimes = 3;
  constexpr double kFarRisk = 128;  // Its exponential is beyond float32.
  constexpr int64_t kMostInABatch = 64;
  const Shape column{s.rows, 1}, batch{std::min(s.rows, kMostInABatch)};
  const CaseInput risks{column, kReal, 4}, events{column, kWhole, 2};
  const CaseInput times{column, kWhole, kManyTimes}, tied_times{column, kWhole, kFewTimes};
  const OpCase::Function loss = [](Inputs x) { return cox_loss(x[0], x[1], x[2]); };
  const auto with_every_event = [=](double event) {
    return [=](Inputs x) { return cox_loss(x[0], x[1], Tensor::full(x[0].device(), column, event)); };
  };
  return {
      {"cox_loss", {risks, times, events}, loss},
      {"cox_loss_batch", {{batch, kReal, 4}, {batch, kWhole, kMostInABatch}, {batch, kWhole, 2}}, loss},
      {"cox_loss_ties", {risks, tied_times, events}, loss},
      {"cox_loss_far_risks", {{column, kReal, kFarRisk}, times, events}, loss},
      {"cox_loss_all_events", {risks, tied_times}, with_every_event(1)},
      {"cox_loss_no_events", {risks, times}, with_every_event(0)},
  };
}

Cases image_cases(const CaseSizes& s) {
  const auto images = [&](int64_t channels) {
    return CaseInput{{s.images, s.rows_of_pixels, s.columns_of_pixels, channels}, kStored};
  };
  const auto filter = [&](int64_t size, int64_t channels) {
    return CaseInput{{s.outputs, size, size, channels}, kReal, 1 / std::sqrt(size * size * channels)};
  };
  const CaseInput in = images(s.channels), rgb{images(3).shape, kPixels}, bias{{s.outputs}};
  const OpCase::Function fused = [](Inputs x) { return conv2d(x[0], x[1], {1, x[2], x[3], Activation::kRelu}); };
  const OpCase::Function strided = [](Inputs x) { return conv2d(x[0], x[1], {2, x[2]}); };
  const auto norm = [](Inputs x, const Tensor& residual) {
    const NormParameters parameters{x[1], x[2], detach(x[2]).clone(), detach(x[1]).clone()};
    return std::pair(batch_norm(x[0], parameters, residual, residual ? Activation::kRelu : Activation::kNone),
                     parameters);
  };
  return {
      {"conv_1x1", {in, filter(1, s.channels), bias, images(s.outputs)}, fused},
      {"conv_3x3", {in, filter(3, s.channels), bias, images(s.outputs)}, fused},
      {"conv_3x3_plain", {in, filter(3, s.channels)}, [](Inputs x) { return conv2d(x[0], x[1]); }},
      {"conv_3x3_frozen",
       {in, filter(3, s.channels), bias},
       [=](Inputs x) {
         return conv2d(x[0], frozen(x[1]), {1, x[2], {}, Activation::kRelu});
       },
       kNoGradient},
      {"conv_1x1_stride_2", {in, filter(1, s.channels), bias}, strided},
      {"conv_3x3_stride_2", {in, filter(3, s.channels), bias}, strided},
      {"conv_7x7_on_pixels",
       {rgb, filter(7, 3), bias},
       [](Inputs x) {
         const Tensor pixels = normalise_pixels(x[0], {{120, 128, 100}, {64, 128, 32}});
         return conv2d(pixels, pad_image_filter(x[1]), {2, x[2], {}, Activation::kRelu});
       }},
      {"conv_patches",
       {in, filter(2, s.channels), bias},
       [](Inputs x) { return conv2d(x[0], x[1], {.stride = 2, .bias = x[2], .padded = false}); }},
      {"max_pool_2x2", {in}, [](Inputs x) { return max_pool(x[0], 2, 2, 0, Activation::kRelu); }},
      {"max_pool_3x3", {in}, [](Inputs x) { return max_pool(x[0], 3, 2, 1); }},
      {"mean_pool", {in}, [](Inputs x) { return mean_pool(x[0], 1); }},
      {"mean_pool_7x7", {in}, [](Inputs x) { return mean_pool(x[0], 7); }},
      {"batch_norm",
       {in, {{s.channels}, kPositive}, {{s.channels}}, in},
       [=](Inputs x) { return norm(x, x[3]).first; }},
      {"batch_norm_statistics",
       {in, {{s.channels}, kPositive}, {{s.channels}}},
       [=](Inputs x) {
         const NormParameters after = norm(x, {}).second;
         return concat({after.running_mean, after.running_variance}, 0);
       },
       kNoGradient},
  };
}

Cases transformer_cases(const CaseSizes& s) {
  const int64_t rows = s.images * s.tokens, width = s.heads * s.head_size;
  const CaseInput expanded{{rows, 2 * width}, kStored, 4};
  const CaseInput stream{{rows, width}}, addend{{rows, width}, kStored}, gain{{width}}, bias{{width}};
  constexpr double kEpsilon = 1e-6;
  const auto sum_and_norm = [=](Tensor first, Inputs x) {
    const NormalisedSum result = add_and_layer_norm(std::move(first), x[1], x[2], x[3], kEpsilon);
    return result.normalised + result.sum;
  };
  return {
      {"layer_norm", {stream, gain, bias}, [=](Inputs x) { return layer_norm(x[0], x[1], x[2], kEpsilon); }},
      {"add_and_layer_norm", {stream, addend, gain, bias}, [=](Inputs x) { return sum_and_norm(x[0], x); }},
      {"add_and_layer_norm_moved",
       {stream, addend, gain, bias},
       [=](Inputs x) { return sum_and_norm(x[0].clone(), x); },
       kNoGradient},
      {"gelu", {expanded}, [](Inputs x) { return activate(x[0], Nonlinearity::kGelu); }},
      {"swiglu", {expanded}, [](Inputs x) { return activate(x[0], Nonlinearity::kSwiglu); }},
      {"self_attention",
       {{{rows, 3 * width}, kStored, 2}},
       [=](Inputs x) { return self_attention(x[0], s.images, s.heads); }},
      {"linear_frozen",
       {expanded, {{width, 2 * width}, kStored}},
       [](Inputs x) { return linear(x[0], frozen(x[1]), {}); },
       kNoGradient},
  };
}

}  // namespace

std::vector<OpCase> op_cases(CaseSize size) {
  Cases all;
  for (const auto& group : {general_cases, mil_cases, cox_cases, image_cases, transformer_cases}) {
    for (OpCase& op_case : group(sizes_of(size))) all.push_back(std::move(op_case));
  }
  return all;
}

}  // namespace milgrad
