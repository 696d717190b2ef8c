// Plans every convolution of every model for an H200, with no GPU. h200.json is cuDNN's own description of that card.
#include "milgrad/kernels/cuda/cudnn_graphs.h"
#include "milgrad/models/encoders/encoder.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad::cuda {
namespace {

// Computes nothing, and notes the convolutions that it is asked for.
class Listener : public Backend {
 public:
  explicit Listener(DType storage) : Backend({"listener", "", Precision::kBfloat16, DType::kF32, storage, false, 8}) {}

  void run(const op::Any& op) override {
    if (const auto* conv = std::get_if<op::Conv>(&op)) note({ConvCall::kForward, *conv});
    if (const auto* input = std::get_if<op::ConvInputGrad>(&op)) note({ConvCall::kInputGrad, input->forward});
    if (const auto* filter = std::get_if<op::ConvFilterGrad>(&op)) note({ConvCall::kFilterGrad, filter->forward});
  }
  void upload(void* /*device*/, const void* /*host*/, size_t /*bytes*/) override {}

  std::map<std::string, ConvCall> calls;

 private:
  void note(const ConvCall& call) { calls.emplace(conv_graph(call).key, call); }
};

PlanTarget describe_h200() {
  const std::string json = read_whole("tests/cudnn_plans/h200.json", 10'000);
  return {.properties = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                            .set_all(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                     std::vector(json.begin(), json.end()))
                            .finalize()};
}

void expect_plans(const Listener& listener, size_t at_least, bool tensor_cores) {
  const PlanTarget h200 = describe_h200();
  EXPECT_GE(listener.calls.size(), at_least);
  for (const auto& [key, call] : listener.calls) {
    const auto planned = [&](const Engine& engine) {
      return engine.tensor_cores == tensor_cores && build_plan(engine, h200);
    };
    EXPECT_TRUE(std::ranges::any_of(engines_for(conv_graph(call), h200), planned)) << key;
  }
}

TEST(CudnnPlans, EveryLayerOfTheEncodersHasAPrecompiledPlan) {
  for (const DType type : {DType::kF16, DType::kF32}) {
    const auto listener = std::make_shared<Listener>(type);
    const Device device(listener);
    for (const char* name : {"resnet18", "resnet50"}) {
      Encoder(device, name, Encoder::seeded_weights(name, 1))
          .forward(Tensor::empty(device, {64, 256, 256, 3}, DType::kU8));
    }
    expect_plans(*listener, 28, type == DType::kF16);
  }
}

TEST(CudnnPlans, EveryPassOfTrainingHasAPrecompiledTensorCorePlan) {
  const auto listener = std::make_shared<Listener>(DType::kBf16);
  const Device device(listener);
  for (const char* name : {"vgg19", "resnet18", "resnet50"}) {
    for (const bool attention : {false, true}) {
      const TileNet model(device, {.backbone = {name}, .attention = attention, .cells = 1}, 1);
      Noise noise(1);
      backward(model.forward(Tensor::empty(device, {96, 224, 224, 3}, DType::kU8), attention ? 12 : 96, noise).logits);
    }
  }
  expect_plans(*listener, 100, true);
}

// Its engines compile at run time, which needs a driver, so only the graph can be checked here.
TEST(CudnnPlans, FusedAttentionsGraphIsAccepted) {
  if (cudnnGetVersion() < 91301) GTEST_SKIP() << "this cuDNN has no fused attention op";
  for (const int64_t head_size : {64, 80}) {
    const Buffer half{nullptr, DType::kF16};
    const Graph graph = attention_graph({half, half, 64, 257, 16, head_size});
    EXPECT_EQ(graph.operations().size(), 1);
    EXPECT_NO_THROW(engines_for(graph, describe_h200()));
  }
}

}  // namespace
}  // namespace milgrad::cuda
