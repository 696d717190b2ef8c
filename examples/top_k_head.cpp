// A new head: a slide's logits are the mean of those of its k most suspicious tiles. This program is the whole milgrad
// command, with one more recipe:
//
//   top_k_head gradcheck top-k
//   top_k_head train --features features --labels labels.csv --recipe top-k --top-tiles 8 --out run
//   top_k_head predict slides --model run --out predictions
#include "milgrad/milgrad.h"

using namespace milgrad;

class TopK : public Head {
 public:
  TopK(Parameters& parameters, const HeadConfig& config)
      : config_(config),
        embed_(Linear::xavier(parameters, "embed", config.inputs, 128)),
        classify_(Linear::xavier(parameters, "classify", 128, config.outputs)) {}

  HeadOutput forward(const Tensor& features, const Segments& bags, Noise& noise) const override {
    const Tensor tiles = classify_(to_real(embed_(features, Activation::kRelu, noise.dropout(config_.dropout))));
    std::vector<Tensor> logits;
    for (int64_t bag = 0; bag < bags.count(); ++bag) {
      const Tensor own = slice(tiles, 0, bags.first(bag), bags.size(bag));
      // How unlike class 0 each tile is or, for a single output such as a number, how high.
      const Tensor suspicion = config_.outputs == 1 ? own : -slice(log_softmax(own, 1), 1, 0, 1);
      const int64_t k = std::min<int64_t>(config_.option("top-tiles"), bags.size(bag));
      logits.push_back(mean(gather(own, top_k(suspicion, 0, k)), 0));
    }
    return {.logits = concat(logits, 0), .hidden = tiles};
  }

  TileMaps maps(const HeadOutput& output) const override { return {.probability = softmax(output.hidden, 1)}; }

 private:
  HeadConfig config_;
  Linear embed_, classify_;
};

int main(int argc, char** argv) {
  register_head<TopK>({.name = "top-k",
                       .options = {{.name = "top-tiles", .value = 4, .help = "k: the tiles that decide", .least = 1}}});
  return run_command_line(argc, argv);
}
