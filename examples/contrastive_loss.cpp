// A loss that compares the slides of a batch, on the built-in attention head. This program is the whole milgrad
// command, with one more recipe:
//
//   contrastive_loss gradcheck supervised-contrastive
//   contrastive_loss train --features features --labels labels.csv --recipe supervised-contrastive --out run
//   milgrad predict slides --model run --out predictions
#include "milgrad/milgrad.h"

using namespace milgrad;

// Khosla et al. 2020: each slide's pooled vector should be nearer to those of its own class than to the others.
Tensor supervised_contrastive(const Tensor& pooled, const Tensor& labels, int64_t classes) {
  constexpr double kTemperature = 0.1;
  constexpr double kNever = -1e4;  // A similarity that the softmax gives no weight.
  const Tensor directions = unit_rows(pooled);
  const Tensor similarities = matmul(directions, directions, Transpose::kSecond) / kTemperature;

  const Tensor place = cumsum(Tensor::full(pooled.device(), {pooled.dim(0), 1}, 1), 0);
  const Tensor is_itself = equal(place, reshape(place, {1, pooled.dim(0)}));
  const Tensor membership = one_hot(labels, classes);
  const Tensor is_partner = matmul(membership, membership, Transpose::kSecond) - is_itself;

  const Tensor log_shares = log_softmax(similarities + kNever * is_itself, 1);
  return -mean(sum(is_partner * log_shares, 1) / maximum(sum(is_partner, 1), 1));
}

Tensor batch_loss(const Batch& batch, const HeadOutput& output) {
  constexpr double kContrastiveWeight = 0.5;
  const Tensor contrastive = supervised_contrastive(output.pooled, batch.labels, output.logits.dim(1));
  return cross_entropy(output.logits, batch.labels) + kContrastiveWeight * contrastive;
}

int main(int argc, char** argv) {
  register_recipe({.name = "supervised-contrastive", .head = "clam", .batch = 8, .loss = batch_loss});
  return run_command_line(argc, argv);
}
