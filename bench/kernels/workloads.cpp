#include "workloads.h"

#include <thread>

#include "milgrad/engine/op_cases.h"
#include "milgrad/engine/replay.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/encoders/encoder.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/models/heads/clam_losses.h"
#include "milgrad/models/registry.h"
#include "milgrad/tools/slide/tissue.h"
#include "milgrad/weights/load.h"

namespace milgrad {
namespace {

using Repetition = std::function<void()>;

Repetition replayed(const Device& device, const Repetition& step) {
  return [step, replayer = std::make_shared<Replayer>(device)] { replayer->run(0, step); };
}

Tensor random_input(const Device& device, const CaseInput& input) {
  return OpCase{.inputs = {input}, .differentiable = false}.make_inputs(device)[0];
}

enum class Supervision { kSlides, kMixed };

// A CLAM-MB step with dropout and Adam. In the mixed one, a tenth of the tiles is annotated as tumour.
Workload clam_step(int64_t tiles, int64_t width, Supervision supervision) {
  const bool mixed = supervision == Supervision::kMixed;
  return {fmt::format("{}_step/tiles:{}/width:{}", mixed ? "mixed" : "clam", tiles, width), static_cast<double>(tiles),
          [=](const Device& device) {
            const auto model = std::make_shared<Network>(device, recipe_named("clam-mb").head_config(width, 2), 1);
            const Optimizer optimizer(model->parameters(), FitOptions().rule);
            const ClamLosses losses(*model, {});
            const Tensor features = random_input(device, {{tiles, width}, CaseInput::kStored});
            Bag bag{1, tiles};
            for (int32_t tile = 0; tile < tiles; tile += 10) bag.tumor_tiles.push_back(tile);
            const TileTruth truth = TileTruth::of(device, bag);
            return replayed(device, [=] {
              Noise noise(1, optimizer.clock());
              const HeadOutput slide = model->forward(features, noise);
              backward(mixed ? losses.mixed(slide, 1, truth, 0.5, noise) : losses.clam(slide, 1));
              optimizer.step();
            });
          }};
}

Workload tile_net_step(const std::string& backbone, int64_t tiles, int64_t size) {
  return {fmt::format("{}_step/tiles:{}/size:{}", backbone, tiles, size), static_cast<double>(tiles),
          [=](const Device& device) {
            const bool attention = backbone == "vgg19";
            const auto model =
                std::make_shared<TileNet>(device, TileNetConfig{.backbone = {backbone}, .attention = attention}, 1);
            const Optimizer optimizer(model->parameters(), sgd(1e-4, 1e-4));
            const int64_t bags = attention ? std::max<int64_t>(2, tiles / 8) : tiles;
            const Tensor rgb = random_input(device, {{tiles, size, size, 3}, CaseInput::kPixels});
            const Tensor labels = random_input(device, {{bags}, CaseInput::kIndices, 2});
            return replayed(device, [=] {
              Noise noise(1, optimizer.clock());
              backward(
                  TileNetLoss{attention ? Contrast::kBags : Contrast::kNone}(model->forward(rgb, bags, noise), labels));
              optimizer.step();
            });
          }};
}

StateDict encoder_weights(const std::string& name) {
  const char* given = std::getenv("MILGRAD_BENCH_WEIGHTS");
  return given != nullptr ? load_weights(given) : Encoder::seeded_weights(name, 1);
}

// Float32 skips a ReLU's zeros, so its speed depends on the pixels as well as on the weights.
void fill_lanes(std::span<const Encoder::Lane> lanes, int size) {
  const char* path = std::getenv("MILGRAD_BENCH_SLIDE");
  const int64_t capacity = lanes[0].capacity(), tile_bytes = int64_t{3} * size * size;
  if (path == nullptr) {
    Random random(1);
    for (const Encoder::Lane& lane : lanes)
      std::generate_n(lane.pixels(), capacity * tile_bytes, [&] { return random.bits(); });
    return;
  }
  const Slide slide(path, {.missing_mpp = 0.5});
  const Tiling tiling = tiling_at_level(slide, 0, size);
  const std::vector<Point> corners = tissue_tiles(slide, find_tissue(slide), tiling);
  require(!corners.empty(), "{}: has no tissue", path);
  TileReader reader(slide, tiling);
  for (int64_t i = 0, count = capacity * std::ssize(lanes); i < count; ++i) {
    const Point& corner = corners[(2 * i + 1) * corners.size() / (2 * count)];
    reader.read({&corner, 1}, lanes[i / capacity].pixels() + i % capacity * tile_bytes);
  }
}

// From pixels in host memory to features in host memory, with a lane for each thread.
Workload features(const std::string& name, int64_t tiles, int64_t size) {
  return {fmt::format("{}_features/tiles:{}/size:{}", name, tiles, size), static_cast<double>(tiles),
          [=](const Device& device) {
            const auto encoder = std::make_shared<Encoder>(device, name, encoder_weights(name));
            std::vector<Encoder::Lane> lanes;
            lanes.reserve(cpu_threads());
            for (int i = 0; i < cpu_threads(); ++i) lanes.emplace_back(*encoder, size);
            fill_lanes(lanes, size);
            return Repetition([=]() mutable {
              std::atomic<int64_t> left = tiles;
              std::vector<std::jthread> workers;
              workers.reserve(lanes.size());
              for (Encoder::Lane& lane : lanes) {
                workers.emplace_back([&] {
                  set_cpu_threads(1);
                  std::vector<float> out(lane.capacity() * encoder->width());
                  while (true) {
                    const int64_t count = left.fetch_sub(lane.capacity());
                    if (count <= 0) return;
                    lane.encode(std::min(count, lane.capacity()), out.data());
                  }
                });
              }
            });
          }};
}

}  // namespace

std::vector<Workload> op_workloads() {
  std::vector<Workload> all;
  for (const OpCase& op_case : op_cases(CaseSize::kFull)) {
    all.push_back({"op/" + op_case.name, 0, [=](const Device& device) {
                     const std::vector<Tensor> inputs = op_case.make_inputs(device);
                     if (!op_case.differentiable) return Repetition([=] { op_case.function(inputs); });
                     const Tensor sample = op_case.function(inputs);
                     const Tensor seed = random_input(device, {sample.shape()}).as(sample.type());
                     return replayed(device, [=] {
                       backward(op_case.function(inputs), seed);
                       for (const Tensor& input : inputs) input.node().grad = {};
                     });
                   }});
  }
  return all;
}

std::vector<Workload> step_workloads() {
  std::vector<Workload> all;
  for (const int64_t tiles : {100, 1'000, 3'333, 10'000, 50'000, 100'000})
    all.push_back(clam_step(tiles, 1024, Supervision::kSlides));
  for (const int64_t width : {384, 2560}) all.push_back(clam_step(10'000, width, Supervision::kSlides));
  for (const int64_t tiles : {1'000, 10'000}) all.push_back(clam_step(tiles, 1024, Supervision::kMixed));
  for (const int64_t tiles : {8, 96}) {
    for (const char* backbone : {"vgg19", "resnet18"}) all.push_back(tile_net_step(backbone, tiles, 224));
  }
  constexpr int64_t kPixelsAtEachSize = 64 * 256 * 256;
  for (const int64_t size : {96, 224, 256, 512})
    all.push_back(features("resnet50", kPixelsAtEachSize / size / size, size));
  all.push_back(features("resnet50", 4096, 256));
  for (const int64_t tiles : {10, 2656}) all.push_back(features("vit-base", tiles, 224));
  return all;
}

}  // namespace milgrad
