// A new MIL head, checked and then trained on feature files. A slide's logits are the mean of those of its k most
// suspicious tiles.
//
//   top_k_head FEATURES LABELS
#include <iostream>

#include "milgrad/engine/gradcheck.h"
#include "milgrad/engine/layers.h"
#include "milgrad/models/training/bag_training.h"
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/pipeline/feature_cohort.h"
#include "milgrad/tools/pipeline/training.h"

using namespace milgrad;

struct TopKHead {
  TopKHead(const Device& device, int64_t inputs)
      : parameters(device, 1),
        embed(Linear::xavier(parameters, "embed", inputs, 128)),
        classify(Linear::xavier(parameters, "classify", 128, 2)) {}

  // From [tiles, inputs] to [1, 2].
  Tensor logits(const Tensor& features, Noise noise = {}) const {
    const Tensor tiles = classify(to_real(embed(features, Activation::kRelu, noise.dropout(0.25))));
    const Tensor margins = slice(tiles, 1, 1, 1) - slice(tiles, 1, 0, 1);
    return mean(gather(tiles, top_k(margins, 0, std::min<int64_t>(4, tiles.dim(0)))), 0);
  }

  Parameters parameters;
  Linear embed, classify;
};

GradcheckReport check_head() {
  const Device reference = Device::reference();
  const TopKHead head(reference, 8);
  const Tensor features = Parameters(reference, 2).add_statistic("features", {20, 8}, Init::gaussian(1));
  return gradcheck([&] { return head.logits(features, Noise(1)); }, head.parameters.trained());
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: top_k_head FEATURES LABELS");
  const GradcheckReport report = check_head();
  std::cout << report.describe() << '\n';
  if (!report.passed()) return 1;

  const Monitor monitor{.note = [](const std::string& line) { std::cerr << line << '\n'; }};
  FeatureCohort data = read_feature_cohort(argv[1], {argv[2]});
  const Fold fold = plan_folds(data.cohort, {}, {.folds = 1}, monitor)[0];
  const std::vector<LabelledSlide>& slides = data.cohort.slides;
  if (data.cohort.classes.size() != 2) throw std::invalid_argument("this head takes two classes");

  const Compute compute({}, Work::kTraining, monitor);
  std::vector<Bag> sizes(slides.size());
  for (size_t i = 0; i < slides.size(); ++i) sizes[i] = {slides[i].label, data.headers[i].tiles};
  BagStore bags(compute.device(), sizes, data.headers[0].width,
                [&](int bag, std::span<float> out) { read_features(slides[bag].input.path, out); });

  const TopKHead head(bags.device(), bags.width());
  const Tensor classes = Tensor::from_indices(bags.device(), std::vector<int32_t>{0, 1});  // A step may not upload.
  const std::vector<int> training(fold.train.begin(), fold.train.end());
  const BagObjective objective{
      .plan = [&](int /*epoch*/, Random& random) { return shuffled_steps(bags, training, false, random); },
      .loss =
          [&](const BagStep& step, const std::vector<Tensor>& features, Noise& noise) {
            return cross_entropy(head.logits(features[0], noise), classes.view(bags[step[0]].label, {1}));
          },
      .logits = [&](const Tensor& features) { return head.logits(features); }};
  const std::vector<EpochRecord> history =
      fit(head.parameters, objective, bags, {fold.validation.begin(), fold.validation.end()},
          {.rule = adam(1e-3, 1e-5), .epochs = 40});
  std::cout << "training loss: " << history.front().training_loss << " to " << history.back().training_loss << '\n';

  ScoredSlides test;
  for (int i = 0; i < bags.size(); ++i) {
    if (slides[i].subset != Subset::kTest) continue;
    for (const double p : exp(log_softmax(head.logits(bags.features(i)), 1)).values()) test.probabilities.push_back(p);
    test.labels.push_back(slides[i].label);
    test.patients.push_back(slides[i].patient);
  }
  if (!test.labels.empty()) std::cout << "test AUC: " << classification_metrics(test, 0.5).at("auc").value << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
