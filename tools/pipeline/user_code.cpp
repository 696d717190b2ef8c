#include "milgrad/tools/pipeline/user_code.h"

#include <algorithm>
#include <cmath>

#include "milgrad/kernels/error.h"
#include "milgrad/models/heads/network.h"
#include "milgrad/models/model_cases.h"
#include "milgrad/models/registry.h"
#include "milgrad/tools/job/settings.h"

namespace milgrad {
namespace {

// On the reference device, so that it is the same on every machine.
ModelCase::Instance made_up_step(const Recipe& recipe, const HeadTask& task) {
  const int64_t most_bags = 3 * task.classes;  // Enough for a loss that looks for pairs of one class.
  const auto bags = static_cast<int>(std::min<int64_t>(recipe.batch, most_bags));
  return recipe_case(recipe, task, bags).make(Device::reference());
}

}  // namespace

std::string loss_digest(const Loss& loss, const Device& device, int32_t classes) {
  if (!loss) return {};
  std::string values;
  Random random(1);
  for (int32_t probe = 0; probe < 4 * classes; ++probe) {
    std::vector<float> logits(classes);
    for (float& logit : logits) logit = 3 * random.normal();
    const Tensor value =
        loss(Tensor::from(device, {1, classes}, logits), Tensor::from_indices(device, std::vector{probe % classes}));
    require(value.size() == 1, "a loss must give one value, the mean over its rows, not {}", to_string(value.shape()));
    values += fmt::format("{:.4g} ", value.item());
  }
  return digest(values);
}

void refuse_flat_loss(const Loss& loss, const Device& device, LossShape shape, const std::string& name) {
  constexpr int kProbes = 16;
  if (!loss) return;
  Random random(1);
  for (int probe = 0; probe < kProbes; ++probe) {
    std::vector<float> values(shape.rows * shape.classes);
    std::vector<int32_t> labels(shape.rows);
    for (float& logit : values) logit = 3 * random.normal();
    for (int32_t& label : labels) label = random.below(shape.classes);
    const Tensor logits = Tensor::from(device, {shape.rows, shape.classes}, values).require_grad();
    const Tensor value = loss(logits, Tensor::from_indices(device, labels));
    if (value.requires_grad()) backward(value);
    const std::vector<float> gradient = logits.grad() ? logits.grad().floats() : std::vector<float>();
    if (std::ranges::any_of(gradient, [](float slope) { return slope != 0; })) return;
  }
  fail<UsageError>(
      "the {} has no gradient, so it would train nothing: it is constant on logits of [{}, {}], which is what a step "
      "gives it",
      name, shape.rows, shape.classes);
}

std::string recipe_digest(const Recipe& recipe, const HeadTask& task) {
  if (is_built_in(recipe)) return "";
  const UpdateRule& rule = recipe.fit.rule;
  std::string text =
      fmt::format("{:.6g} {:.6g}", made_up_step(recipe, task).loss().item(), made_up_validation_score(recipe, task));
  text +=
      fmt::format(" {} {} {} {} {} {} {} {} {}", static_cast<int>(rule.method), rule.beta1, rule.beta2, rule.epsilon,
                  rule.warmup_steps, rule.cosine_steps, rule.clip_norm, recipe.fit.warmup_share, recipe.fit.cosine);
  return digest(text);
}

void refuse_faulty_head(const Recipe& recipe, const HeadConfig& config, const Target& target) {
  constexpr double kRounding = 1e-8;
  if (is_built_in(recipe)) return;
  const GradMode off(false);
  const Device device = Device::reference();
  const Network network(device, config, /*seed=*/1);
  const std::vector<int64_t> sizes = {20, 11};
  const Segments bags(device, sizes);
  const Tensor features =
      Parameters(device, /*seed=*/2).add_statistic("features", {bags.rows(), config.inputs}, Init::gaussian(1));
  const Tensor first = slice(features, 0, 0, sizes[0]);
  network.score(first, target);
  if (recipe.batch == 1) return;
  Noise none;
  const Tensor gap = slice(network.forward(features, bags, none).logits, 0, 0, 1) - network.forward(first, none).logits;
  require(sum(abs(gap)).item() <= kRounding,
          "the head '{}' gives a bag other logits in a batch than alone: an op mixes the packed bags, so apply it to "
          "each bag's rows",
          config.name);
}

void refuse_flat_recipe(const Recipe& recipe, const HeadTask& task) {
  if (is_built_in(recipe) || recipe.train) return;
  const ModelCase::Instance step = made_up_step(recipe, task);
  const Tensor loss = step.loss();
  if (loss.requires_grad()) backward(loss);
  if (std::ranges::any_of(whole_gradient(step.parameters), [](double slope) { return slope != 0; })) return;
  fail<UsageError>("the loss of the recipe {} has no gradient with --batch {}, so it would train nothing", recipe.name,
                   recipe.batch);
}

}  // namespace milgrad
