#pragma once

// What both the emulator and a real GPU are put through.
#include "milgrad/engine/profiler.h"
#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tests/support/bags.h"
#include "milgrad/tests/support/models.h"
#include "milgrad/tests/support/recipes.h"

namespace milgrad {

inline void expect_top_k_agrees(const Device& device, int64_t rows) {
  for (const double spread : {1.0, 1e-6, 0.0}) {  // Scores that share ever more of their leading bits.
    const std::vector<float> scores = (random_tensor(Device::cpu(), {rows, 2}, 1, spread) + 1).floats();
    for (const int64_t count : {1, 8, 832, 1100}) {
      const auto ranked = [&](const Device& on) {
        return top_k(Tensor::from(on, {rows, 2}, scores), 1, count, count / 2).values();
      };
      EXPECT_EQ(ranked(device), ranked(Device::reference())) << spread << " " << count;
    }
  }
}

// While the profiler runs, no step is replayed.
inline void expect_replay_equals_eager(const Device& device, const std::string& name, int bag_count,
                                       const Target& target = class_target()) {
  const auto trained = [&](bool eager, int64_t budget) {
    BagStore bags = planted_bags(device, bag_count + 1, 2, 16, budget);
    Recipe recipe = small_recipe(name, 3);
    recipe.set("sampled-tiles", 4);
    const Network model = small_network(device, recipe, target.outputs(2, /*batch=*/1));
    if (eager) profiler::start();
    std::vector<double> results;
    for (const EpochRecord& epoch : train({recipe, model, target, bags, range(0, bag_count), {bag_count}})) {
      results.insert(results.end(), {epoch.training_loss, epoch.validation_loss});
    }
    profiler::stop();
    return std::pair(results, model.parameters().all()[0].tensor.floats());
  };
  const auto eager = trained(true, -1);
  EXPECT_EQ(trained(false, -1), eager);
  EXPECT_EQ(trained(false, 1000), eager) << "with some bags streamed";
}

// One layer inside a block is scaled up until it overflows float16, and the next is scaled down to undo that.
inline void expect_overflow_is_redone(const Device& half, const Device& strict, const std::string& network,
                                      int64_t size, int64_t tiles) {
  StateDict weights = Encoder::seeded_weights(network, 1);
  for (const auto& [name, factor] : {std::pair("layer2.1.bn1.weight", 0x1p18F), {"layer2.1.bn2.weight", 0x1p-18F}}) {
    StoredTensor& stored = weights.tensors.at(name);
    stored = StoredTensor::from_floats(stored.shape, std::vector<float>(stored.shape[0], factor));
  }
  const auto features = [&](const Device& device) {
    const Encoder encoder(device, network, weights, [&] { return strict; });
    Encoder::Lane lane(encoder, size);
    for (Random random(1); uint8_t & byte : std::span(lane.pixels(), tiles * size * size * 3)) byte = random.bits();
    std::vector<float> out(tiles * encoder.width());
    lane.encode(tiles, out.data());
    return out;
  };
  EXPECT_TRUE(features(half) == features(strict));
}

}  // namespace milgrad
