// A loss composed of general ops: checked, and then used to train CLAM.
//
//   focal_loss FEATURES LABELS RUN
#include <iostream>

#include "milgrad/milgrad.h"

using namespace milgrad;

// Lin et al. 2017, with γ = 2: the mean of −(1 − p)² log p, where p is the probability of a row's label.
Tensor focal_loss(const Tensor& logits, const Tensor& labels) {
  const Tensor log_p = sum(log_softmax(logits, 1) * one_hot(labels, logits.dim(1)), 1);
  const Tensor miss = 1 - exp(log_p);
  return -mean(miss * miss * log_p);
}

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: focal_loss FEATURES LABELS RUN");

  const FunctionReport report =
      gradcheck([](const auto& x) { return focal_loss(x[0], x[1]); },
                {CheckInput::random("logits", {4, 3}, 2), CheckInput::indices("labels", {0, 2, 1, 2})});
  std::cout << report.describe() << '\n';
  if (!report.passed()) return 1;

  const Monitor monitor{.note = [](const std::string& line) { std::cerr << line << '\n'; }};
  const TrainOptions options{.out = argv[3], .labels = {argv[2]}, .recipe = "clam-sb", .folds = 2, .epochs = 10};
  std::cout
      << train_on_features(options, {.features = argv[1], .losses = {.slide_loss = focal_loss}}, monitor).summary();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
