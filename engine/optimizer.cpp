#include "milgrad/engine/optimizer.h"

#include "milgrad/kernels/error.h"

namespace milgrad {

Optimizer::Optimizer(const Parameters& parameters, const UpdateRule& rule) : rule_(rule) {
  constexpr int64_t kAlignment = 128;  // Elements. Libraries pick their fastest kernels for 256-byte boundaries.
  require(rule.warmup_steps >= 0, "Optimizer: warmup_steps is negative");
  require(rule.cosine_steps == 0 || rule.cosine_steps >= rule.warmup_steps,
          "Optimizer: cosine_steps is {}, and must include the {} warmup_steps", rule.cosine_steps, rule.warmup_steps);
  require(rule.clip_norm >= 0, "Optimizer: clip_norm must be positive, or 0 for no clipping");
  const Device& device = parameters.device();
  int64_t size = 0;
  for (const auto& [name, tensor] : parameters.trained()) size += math::round_up(tensor.size(), kAlignment);
  const auto zeros = [&](DType type) {
    Tensor flat = Tensor::resident(device, {size}, type);
    flat.fill(0);
    return flat;
  };
  const DType real = device.info().real, storage = device.info().storage;
  weights_ = zeros(real);
  if (storage != real) shadow_ = zeros(storage);
  gradients_ = zeros(real);
  ends_.reserve(parameters.all().size());
  for (int64_t offset = 0; const auto& [name, tensor] : parameters.trained()) {
    const Tensor place = weights_.view(offset, tensor.shape());
    place.copy_from(tensor);
    Node& node = tensor.node();
    node.memory = place.node().memory;
    node.grad = gradients_.view(offset, tensor.shape());
    node.flat = true;
    if (shadow_) node.shadow = shadow_.view(offset, tensor.shape());
    offset += math::round_up(tensor.size(), kAlignment);
    ends_.push_back(offset);
  }
  if (shadow_) shadow_.copy_from(weights_);
  if (rule.method != math::Method::kSgd || rule.beta1 != 0) first_moment_ = zeros(real);
  if (rule.method != math::Method::kSgd) second_moment_ = zeros(real);
  clock_ = Tensor::from_indices(device, std::vector<int32_t>{0});
}

void Optimizer::step() const {
  if (rule_.clip_norm > 0) gradients_.device().run(op::Clip{gradients_.buffer(), gradients_.size(), rule_.clip_norm});
  weights_.device().run(op::Update{rule_, weights_.buffer(), gradients_.buffer(), first_moment_.buffer(),
                                   second_moment_.buffer(), clock_.buffer(), shadow_.buffer(), weights_.size(),
                                   ends_.data()});
}

std::vector<NamedTensor> Optimizer::moments() const {
  std::vector<NamedTensor> moments;
  if (first_moment_) moments.push_back({"first_moment", first_moment_});
  if (second_moment_) moments.push_back({"second_moment", second_moment_});
  return moments;
}

void Optimizer::set_steps(int32_t steps) const {
  clock_.device().backend().upload(clock_.buffer().data, &steps, sizeof steps);
}

}  // namespace milgrad
