#include "milgrad/models/model_cases.h"

#include <algorithm>
#include <numeric>

#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/models/heads/clam_losses.h"
#include "milgrad/models/registry.h"
#include "milgrad/models/targets/survival.h"
#include "milgrad/models/targets/value.h"
#include "milgrad/models/training/head_training.h"

namespace milgrad {
namespace {

// Bags of normal noise, whose classes take turns, as do events and censoring. The value and each further column hold 1,
// 2, 3...
std::shared_ptr<BagStore> made_up_bags(const Device& device, const std::vector<int64_t>& sizes, const HeadTask& task,
                                       const std::vector<std::string>& columns = {}) {
  std::vector<Bag> bags;
  for (const int64_t tiles : sizes) {
    Bag bag{.label = static_cast<int32_t>(std::ssize(bags) % task.classes), .tiles = tiles};
    bag.value = static_cast<double>(bags.size() + 1);
    bag.event = bags.size() % 2 == 0;
    for (const std::string& column : columns) bag.numbers[column] = bag.value;
    bags.push_back(bag);
  }
  const auto read = [](int bag, std::span<float> features) {
    Random random(bag + 1);
    // Eighths, which every storage type holds exactly.
    for (float& value : features) value = std::round(8 * random.normal()) / 8;
  };
  return std::make_shared<BagStore>(device, bags, task.inputs, read, INT64_MAX);
}

std::vector<Tensor> features_of(BagStore& bags, const std::vector<int>& members) {
  std::vector<Tensor> features(members.size());
  std::ranges::transform(members, features.begin(), [&](int bag) { return bags.features(bag); });
  return features;
}

Recipe narrow_clam(const std::string& name, int64_t width) {
  Recipe recipe = recipe_named(name);
  recipe.head_options["hidden-units"] = 4.0 * width;
  recipe.head_options["attention-units"] = 2.0 * width;
  return recipe;
}

ModelCase target_case(const char* name, const char* target, int64_t width, int batch) {
  Recipe recipe = narrow_clam("abmil", width);
  recipe.name = name;
  recipe.batch = batch;
  return recipe_case(recipe, {.inputs = 4 * width, .target = target}, /*bag_count=*/5);
}

std::vector<int> all_bags(const BagStore& bags) {
  std::vector<int> members(bags.size());
  std::iota(members.begin(), members.end(), 0);
  return members;
}

using ClamLoss = std::function<Tensor(const ClamLosses&, const HeadOutput& first, const HeadOutput& second,
                                      const TileTruth&, Noise&)>;

ModelCase clam_case(const char* name, int64_t width, int64_t classes, const ClamLoss& loss) {
  return {name, [=](const Device& device) {
            const HeadConfig config = narrow_clam(name, width).head_config(4 * width, classes);
            const auto network = std::make_shared<Network>(device, config, 1);
            const ClamLosses losses(*network, {.ranked = 3, .sampled = 4, .subtyping = classes > 2});
            const auto bags = made_up_bags(device, {37, 9}, {config.inputs, classes});
            const TileTruth truth = TileTruth::of(device, {1, 37, {2, 3, 5, 7, 11, 13}});
            return ModelCase::Instance{network->parameters().trained(), [=] {
                                         Noise noise(1);
                                         const HeadOutput first = network->forward(bags->features(0), noise);
                                         const HeadOutput second = network->forward(bags->features(1), noise);
                                         return loss(losses, first, second, truth, noise);
                                       }};
          }};
}

ModelCase tile_net_case(const char* name, int64_t width, TileNetConfig config, Contrast contrast,
                        int64_t chunk = INT64_MAX) {
  config.backbone.width = width;
  config.cells = 2;
  config.feature = 8 * width;
  config.hidden = 4 * width;
  return {name, [=](const Device& device) {
            // Biases of zero would put whole dead channels exactly on a ReLU's kink.
            const Parameters::Source raised_biases = [](const std::string& parameter, const Shape& shape) {
              return parameter.ends_with(".bias") ? std::optional(std::vector<float>(shape[0], 0.125F)) : std::nullopt;
            };
            const auto model = std::make_shared<TileNet>(device, config, 1, raised_biases);
            const int64_t bags = config.attention ? 2 : 4;
            const Tensor rgb = OpCase{.inputs = {{{4, 36, 36, 3}, CaseInput::kPixels}}}.make_inputs(device)[0];
            const Tensor labels = Tensor::from_indices(device, std::vector<int32_t>{1, 0, 0, 1}).view({bags});
            return ModelCase::Instance{model->parameters().trained(), [=] {
                                         Noise noise(1);
                                         return TileNetLoss{contrast}(model->forward(rgb, bags, noise, chunk), labels);
                                       }};
          }};
}

}  // namespace

std::vector<double> whole_gradient(const std::vector<NamedTensor>& parameters) {
  std::vector<double> all;
  for (const auto& [name, tensor] : parameters) {
    const std::vector<double> values = grad_sink(tensor).values();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

// A ReLU that rounding puts on its other side changes a whole term of the gradient, and the share of those goes with
// the rounding error. The gradient's error therefore goes with its square root.
Agreement compare(const ModelCase& model, const Device& device) {
  const double tolerance = op_tolerance(device.info().precision);
  const ModelCase::Instance ours = model.make(device), truth = model.make(Device::reference());
  const Tensor loss = ours.loss(), true_loss = truth.loss();
  backward(loss);
  backward(true_loss);
  const Agreement value{std::abs(loss.item() - true_loss.item()) / (1 + std::abs(true_loss.item())), 4 * tolerance,
                        "the loss"};
  const Agreement gradient{relative_distance(whole_gradient(ours.parameters), whole_gradient(truth.parameters)),
                           device.info().precision == Precision::kFloat32 ? 1e-4 : 3 * std::sqrt(tolerance),
                           "the gradient"};
  return value.passed() ? gradient : value;
}

ModelCase recipe_case(const Recipe& recipe, const HeadTask& task, int bag_count) {
  return {recipe.name, [=](const Device& device) {
            const auto network = std::make_shared<Network>(device, task.config(recipe), 1);
            std::vector<int64_t> sizes(bag_count + 1);  // A number can't be standardised on a single bag.
            for (size_t bag = 0; bag < sizes.size(); ++bag) sizes[bag] = 37 - 7 * static_cast<int64_t>(bag % 5);
            const auto bags = made_up_bags(device, sizes, task, recipe.columns);
            std::vector<int> members = all_bags(*bags);
            const BatchMaker make_batch(*bags, target_named(task.target).columns(*bags, members));
            members.pop_back();
            return ModelCase::Instance{network->parameters().trained(), [=] {
                                         const Batch batch = make_batch(members, features_of(*bags, members));
                                         Noise noise(1);
                                         const Training training{recipe, *network, target_named(task.target), *bags};
                                         return recipe_loss(training, batch,
                                                            network->forward(batch.features, batch.bags, noise));
                                       }};
          }};
}

double made_up_validation_score(const Recipe& recipe, const HeadTask& task) {
  if (!recipe.validation) return 0;
  // Bags of one tile whose features stand for logits.
  const std::vector<int64_t> sizes(4 * task.classes, 1);
  const auto bags =
      made_up_bags(Device::reference(), sizes, {task.config(recipe).outputs, task.classes}, recipe.columns);
  const std::vector<int> members = all_bags(*bags);
  const BatchMaker make_batch(*bags, target_named(task.target).columns(*bags, members));
  const Batch batch = make_batch(members, features_of(*bags, members));
  return recipe.validation(batch, batch.features);
}

std::vector<ModelCase> model_cases(int64_t width) {
  using Losses = const ClamLosses&;
  using Slide = const HeadOutput&;
  using Truth = const TileTruth&;
  const ClamLoss clam = [](Losses losses, Slide slide, Slide, Truth, Noise&) { return losses.clam(slide, 1); };
  Recipe batched = narrow_clam("clam-mb", width);
  batched.name = "clam-mb-batch";
  std::vector<ModelCase> cases = {
      recipe_case(narrow_clam("abmil", width), {4 * width}, /*bag_count=*/1),
      clam_case("clam-sb", width, 2, clam),
      clam_case("clam-mb", width, 3, clam),
      recipe_case(batched, {.inputs = 4 * width, .classes = 3}, /*bag_count=*/3),
      target_case("value", ValueTarget::kName, width, /*batch=*/5),
      target_case("survival-cox", SurvivalTarget::kName, width, /*batch=*/5),
      target_case("survival-hazards", SurvivalTarget::kName, width, /*batch=*/1),
      clam_case("clam-mixed", width, 2,
                [](Losses losses, Slide tumor, Slide normal, Truth truth, Noise& noise) {
                  const Tensor annotated = losses.mixed(tumor, 1, truth, 0.5, noise);
                  return annotated + losses.mixed(tumor, 1, {}, 0.7, noise) + losses.mixed(normal, 0, {}, 0.7, noise);
                }),
      clam_case("ms-clam", width, 2,
                [](Losses losses, Slide tumor, Slide normal, Truth truth, Noise& noise) {
                  const Tensor annotated = losses.ms_clam(tumor, truth, normal, noise);
                  return annotated + losses.ms_clam(tumor, {}, normal, noise);
                }),
      tile_net_case("attention-contrastive", width, {}, Contrast::kBags),
      tile_net_case("attention-contrastive-as-published", width, {.pooling = Pooling::kLinear}, Contrast::kPairs),
      tile_net_case("attention-resnet18-in-chunks", width, {{"resnet18"}}, Contrast::kNone, 3),
      tile_net_case("tile-baseline-vgg19", width, {.attention = false}, Contrast::kNone),
      tile_net_case("tile-baseline-resnet18", width, {.backbone = {"resnet18"}, .attention = false}, Contrast::kNone),
  };
  constexpr int kMostBags = 6;
  for (const Recipe& recipe : recipes()) {
    if (!is_built_in(recipe))
      cases.push_back(
          recipe_case(recipe, {.inputs = 4 * width, .target = recipe.target}, std::min(recipe.batch, kMostBags)));
  }
  return cases;
}

}  // namespace milgrad
