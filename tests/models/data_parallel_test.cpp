#include "milgrad/engine/distributed/data_parallel.h"

#include <barrier>
#include <thread>

#include "milgrad/engine/distributed/launcher.h"
#include "milgrad/models/end_to_end/tile_training.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/tests/support/models.h"

namespace milgrad {
namespace {

// Ranks that are threads, so that the quick tests need no MPI. A sum happens at once, so one that is started before its
// gradients are whole gives a wrong result.
class ThreadRanks : public Ranks {
 public:
  static void run(int size, const std::function<void(const std::shared_ptr<Ranks>&)>& work) {
    std::barrier<> all_here(size);
    std::vector<std::vector<double>> parts(size);
    std::vector<std::jthread> threads(size);
    for (int rank = 0; rank < size; ++rank) {
      threads[rank] = std::jthread([&, rank] {
        set_cpu_threads(1);
        work(std::make_shared<ThreadRanks>(rank, all_here, parts));
      });
    }
  }

  ThreadRanks(int rank, std::barrier<>& all_here, std::vector<std::vector<double>>& parts)
      : rank_(rank), all_here_(all_here), parts_(parts) {}

  int rank() const override { return rank_; }
  int size() const override { return std::ssize(parts_); }
  void abort(int /*exit_code*/) override { std::abort(); }
  void finish() override {}
  void start(std::shared_ptr<void> values, DType type, int64_t count) override {
    type == DType::kF64 ? add(static_cast<double*>(values.get()), count)
                        : add(static_cast<float*>(values.get()), count);
  }

 private:
  template <class T>
  void add(T* values, int64_t count) {
    parts_[rank_].assign(values, values + count);
    all_here_.arrive_and_wait();
    std::fill_n(values, count, 0);
    for (const std::vector<double>& part : parts_) {
      for (int64_t i = 0; i < count; ++i) values[i] += part.at(i);
    }
    all_here_.arrive_and_wait();
  }

  int rank_;
  std::barrier<>& all_here_;
  std::vector<std::vector<double>>& parts_;
};

TileSource random_tiles() {
  TileLoader load = [](const TilePick& pick, uint8_t* out) {
    Random random = Random(pick.patient).fork(pick.tile).fork(pick.orientation);
    std::generate_n(out, 32 * 32 * 3, [&] { return random.below(100 + 50 * pick.patient); });
  };
  return {32, [load = std::move(load)] { return TileLoader(load); }};
}

// An epoch is one step, of 4 bags of 2 tiles.
const TileSplit kOneStep{.training = {{0, 2, 0}, {1, 2, 1}, {2, 2, 0}, {3, 2, 1}},
                         .validation = {{0, 3, 0}, {1, 2, 1}, {3, 4, 1}}};

TileTraining contrastive_step(const std::string& backbone, int64_t width, int64_t chunk) {
  TileTraining training = TileTraining::of(TileRecipe::kAttentionContrastive, backbone);
  training.net.backbone.width = width;
  training.net.cells = 1;
  training.net.feature = training.net.hidden = 16 * width;
  training.bags.bag_size = 2;
  training.rule = sgd(1);  // So that a parameter's change is its gradient.
  training.epochs = 1;
  training.chunk = chunk;
  return training;
}

struct Stepped {
  std::vector<std::vector<double>> gradients;  // Of each parameter.
  TileEpoch epoch;
};

Stepped take_step(const Device& device, TileTraining training, const std::shared_ptr<Ranks>& ranks,
                  const TileSplit& split = {kOneStep.training}) {
  training.ranks = ranks;
  const TileNet net(device, training.net, 1);
  Stepped result;
  for (const auto& [name, tensor] : net.parameters().trained()) result.gradients.push_back(tensor.values());
  result.epoch = fit(net, training, random_tiles(), split).at(0);
  for (size_t i = 0; const auto& [name, tensor] : net.parameters().trained()) {
    std::ranges::transform(result.gradients[i], tensor.values(), result.gradients[i].begin(), std::minus());
    ++i;
  }
  return result;
}

// Returns the largest error of any parameter's gradient.
double expect_same_step(const Stepped& ours, const Stepped& alone, double tolerance) {
  EXPECT_NEAR(ours.epoch.training_loss, alone.epoch.training_loss, 1e-5);
  double worst = 0;
  for (size_t i = 0; i < alone.gradients.size(); ++i) {
    const double error = relative_distance(ours.gradients[i], alone.gradients[i]);
    EXPECT_LE(error, tolerance) << "parameter " << i;
    worst = std::max(worst, error);
  }
  return worst;
}

TEST(DataParallel, RanksGiveTheGradientsOfOneProcess) {
  // With 5 ranks, the last has no tile of its own.
  for (const auto& [size, backbone, chunk] : {std::tuple(2, "vgg19", 1), {3, "resnet18", 8}, {5, "vgg19", 8}}) {
    const TileTraining training = contrastive_step(backbone, 2, chunk);
    const Stepped alone = take_step(Device::reference(), training, nullptr);
    ThreadRanks::run(size, [&](const std::shared_ptr<Ranks>& ranks) {
      expect_same_step(take_step(Device::reference(), training, ranks), alone, 1e-9);
    });
  }
}

TEST(DataParallel, RanksShareTheValidation) {
  TileTraining training = contrastive_step("resnet18", 4, 8);
  training.rule = sgd(1e-3);
  const TileEpoch alone = take_step(Device::cpu(), training, nullptr, kOneStep).epoch;
  ThreadRanks::run(4, [&](const std::shared_ptr<Ranks>& ranks) {
    EXPECT_NEAR(take_step(Device::cpu(), training, ranks, kOneStep).epoch.validation_loss, alone.validation_loss, 1e-5);
  });
}

TEST(DataParallel, OneRanksFailureStopsAllAndOnlyTheFirstSaves) {
  for (const bool in_validation : {false, true}) {
    ThreadRanks::run(2, [&](const std::shared_ptr<Ranks>& ranks) {
      TileTraining training = contrastive_step("resnet18", 4, 8);
      training.rule = sgd(1e-3);
      training.ranks = ranks;
      int saved = 0;
      const TileHooks hooks{[&](const StateDict&) { ++saved; },
                            [&](int, TilePass pass, int64_t, int64_t) {
                              const bool validating = pass == TilePass::kValidation;
                              require(ranks->rank() == 0 || validating != in_validation, "the second stops");
                            }};
      EXPECT_FAILS(fit(TileNet(Device::cpu(), training.net, 1), training, random_tiles(), kOneStep, hooks),
                   "the second stops");
      EXPECT_EQ(saved, ranks->rank() == 0 ? 1 : 0);
    });
  }
}

TEST(DataParallel, RefusesBatchStatistics) {
  ThreadRanks::run(1, [](const std::shared_ptr<Ranks>& ranks) {
    TileTraining training = TileTraining::of(TileRecipe::kTileBaseline, "resnet18");
    training.net.backbone.width = 4;
    EXPECT_FAILS(take_step(Device::cpu(), training, ranks), "--only-fold");
  });
}

TEST(DataParallel, AGradientIsWholeAfterItsLastUseAndNoSooner) {
  const Device device = Device::reference();
  for (const int64_t chunk : {1, 3}) {
    const Tensor x = random_tensor(device, {3, 2}, 1);
    std::vector<Tensor> weights(3);
    for (int i = 0; i < 3; ++i) weights[i] = random_tensor(device, {2, 2}, 2 + i).require_grad();
    const auto trunk = [&](const Tensor& rows) {
      return matmul(matmul(matmul(rows, weights[0]), weights[1]), weights[1]);
    };
    std::vector<std::vector<double>> announced(3);
    std::vector<int> turn(3);
    int calls = 0;
    backward(sum(matmul(recompute(trunk, x, chunk), weights[2])), {}, [&](const IsWhole& is_whole) {
      ++calls;
      for (int i = 0; i < 3; ++i) {
        if (turn[i] > 0 || !is_whole(weights[i])) continue;
        turn[i] = calls;
        announced[i] = grad_sink(weights[i]).values();
      }
    });
    for (int i = 0; i < 3; ++i) EXPECT_EQ(announced[i], weights[i].grad().values()) << i;
    EXPECT_LT(turn[2], turn[1]);
    EXPECT_LT(turn[1], turn[0]);
  }
}

// Run under mpirun by tests/cluster. The network is VGG19 at its full width.
TEST(Mpi, DISABLED_TwoRanksGiveTheGradientsOfOneProcess) {
  const std::shared_ptr<Ranks> ranks = join_ranks();
  ASSERT_TRUE(ranks && ranks->size() == 2);
  for (const int64_t chunk : {8, 2}) {
    TileTraining training = contrastive_step("vgg19", 64, chunk);
    training.rule = sgd(1 << 20);  // The change then has the gradient's digits, and not only the weight's.
    const double error =
        expect_same_step(take_step(Device::cpu(), training, ranks), take_step(Device::cpu(), training, nullptr), 1e-4);
    fmt::print("rank {}, chunks of {}: no parameter's gradient differs by more than {:.1e}\n", ranks->rank(), chunk,
               error);
  }
}

}  // namespace
}  // namespace milgrad
