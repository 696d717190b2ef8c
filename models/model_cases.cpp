#include "milgrad/models/model_cases.h"

#include "milgrad/models/end_to_end/tile_net.h"

namespace milgrad {
namespace {

using ClamLoss = std::function<Tensor(const ClamLosses&, const ClamOutput& first, const ClamOutput& second,
                                      const TileTruth&, Noise&)>;

ModelCase clam_case(const char* name, int64_t width, int64_t classes, bool multi_branch, const ClamLoss& loss) {
  return {name, [=](const Device& device) {
            const auto model =
                std::make_shared<Clam>(device, ClamConfig{4 * width, classes, multi_branch, 4 * width, 2 * width}, 1);
            const ClamLosses losses(*model, {.ranked = 3, .sampled = 4, .subtyping = classes > 2});
            const auto bags =
                OpCase{.inputs = {{{37, 4 * width}, CaseInput::kWide}, {{9, 4 * width}, CaseInput::kWide}},
                       .differentiable = false}
                    .make_inputs(device);
            const TileTruth truth = TileTruth::of(device, {1, 37, {2, 3, 5, 7, 11, 13}});
            return ModelCase::Instance{model->parameters().trained(), [=] {
                                         Noise noise(1);
                                         const ClamOutput first = model->forward(bags[0], noise);
                                         return loss(losses, first, model->forward(bags[1], noise), truth, noise);
                                       }};
          }};
}

ModelCase tile_net_case(const char* name, int64_t width, TileNetConfig config, Contrast contrast,
                        int64_t chunk = INT64_MAX) {
  config.backbone.width = width;
  config.cells = 2, config.feature = 8 * width, config.hidden = 4 * width;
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

std::vector<ModelCase> model_cases(int64_t width) {
  using Losses = const ClamLosses&;
  using Slide = const ClamOutput&;
  using Truth = const TileTruth&;
  const ClamLoss clam = [](Losses losses, Slide slide, Slide, Truth, Noise&) { return losses.clam(slide, 1); };
  return {
      clam_case("abmil", width, 2, false,
                [](Losses losses, Slide slide, Slide, Truth, Noise&) { return losses.abmil(slide, 1); }),
      clam_case("clam-sb", width, 2, false, clam),
      clam_case("clam-mb", width, 3, true, clam),
      clam_case("clam-mixed", width, 2, true,
                [](Losses losses, Slide tumor, Slide normal, Truth truth, Noise& noise) {
                  const Tensor annotated = losses.mixed(tumor, 1, truth, 0.5, noise);
                  return annotated + losses.mixed(tumor, 1, {}, 0.7, noise) + losses.mixed(normal, 0, {}, 0.7, noise);
                }),
      clam_case("ms-clam", width, 2, false,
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
}

}  // namespace milgrad
