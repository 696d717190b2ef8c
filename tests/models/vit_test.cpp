#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tests/golden/seeded_weights.h"
#include "milgrad/tests/support/devices.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/weights/encoders.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

using testing::ElementsAre;

std::vector<double> encode_noise(const Device& device, const StateDict& weights, int64_t size) {
  const Encoder encoder(device, "", weights);
  Encoder::Lane lane(encoder, size);
  for (Random random(1); uint8_t & byte : std::span(lane.pixels(), size * size * 3)) byte = random.bits();
  std::vector<float> features(encoder.width());
  lane.encode(1, features.data());
  return {features.begin(), features.end()};
}

const VitSettings kSmallVitSettings{.heads = SmallVit::kHeads,
                                    .resize = SmallVit::kSide,
                                    .crop = SmallVit::kSide,
                                    .mean = {0.7F, 0.6F, 0.5F},
                                    .deviation = {0.2F, 0.25F, 0.3F}};

// `expected` is what tests/golden/vit_values.py prints.
void expect_numpys_features(const SmallVit& network, const VitSettings& settings, const std::vector<double>& expected) {
  StateDict weights = seeded_state(network.shapes());
  settings.store(weights);
  for (const Device& device : {Device::reference(), Device::cpu()}) {
    EXPECT_THAT(encode_noise(device, weights, SmallVit::kSide),
                testing::Pointwise(testing::DoubleNear(1e-5), expected));
  }
}

TEST(Vit, MatchesNumpy) {
  const std::vector<double> expected{-1.198316, -1.375815, 0.424580,  0.118023,  -0.169095, 0.302000,  -0.562362,
                                     1.269465,  0.013165,  2.027779,  -0.202063, -0.167181, 0.477228,  -0.171336,
                                     -1.331928, 0.752195,  -0.035025, -0.194139, -0.266084, -2.329903, -1.541652,
                                     0.792865,  -0.854199, 0.438571,  -0.001185, -0.710752, -0.992827, 0.778039,
                                     0.445418,  -0.139391, -0.175801, 2.040592};
  expect_numpys_features({}, kSmallVitSettings, expected);
}

TEST(Vit, MatchesNumpyWithRegistersSwigluLayerScaleAndThePatchesMean) {
  const std::vector<double> expected{
      0.453226,  -1.930488, 0.279457,  -0.053698, 0.017723,  0.271971,  -0.938071, 0.692650,  0.094751,  0.942178,
      -0.383904, -1.025621, 1.704182,  -1.457458, -2.765382, 0.470675,  0.828981,  0.530143,  -0.052268, -0.443287,
      0.083516,  0.453560,  -1.242211, 0.727280,  -0.408268, -0.693399, -0.696511, 0.801860,  -0.263071, 1.254750,
      1.319709,  1.144668,  0.366003,  -0.853246, 0.196584,  0.485502,  -1.073838, -0.139135, -0.502981, 0.677729,
      -1.793674, 0.118664,  -0.237524, -0.228855, 0.458028,  0.216318,  0.387264,  0.514518,  -0.437448, -0.018665,
      0.181030,  -0.909569, 0.651926,  0.178544,  -0.814121, -0.733065, 0.109564,  0.011815,  0.659453,  0.469420,
      -0.226714, 0.324090,  0.016775,  0.114154};
  VitSettings settings = kSmallVitSettings;
  settings.patch_mean = true;
  expect_numpys_features({.registers = 4, .swiglu = true, .layer_scale = true}, settings, expected);
}

TEST(Vit, TheCpuMatchesTheReferenceWithResizingAndResampledPositions) {
  StateDict weights = Encoder::seeded_weights("vit-tiny", 1);
  VitSettings settings = VitSettings::of(weights);
  settings.resize = 112;
  settings.crop = 96;
  settings.patch_mean = true;
  settings.store(weights);
  const std::vector<double> truth = encode_noise(Device::reference(), weights, 128);
  EXPECT_EQ(truth.size(), 256);
  EXPECT_LT(relative_distance(encode_noise(Device::cpu(), weights, 128), truth), 1e-5);
  EXPECT_LT(relative_distance(encode_noise(Device::cpu(Precision::kInt16), weights, 128), truth), 3e-3);
}

TEST(Vit, RefusesALayerThatItWouldLeaveOut) {
  StateDict weights = Encoder::seeded_weights("vit-tiny", 1);
  weights.tensors["blocks.0.attn.q_norm.weight"] = weights.tensors["norm.weight"];
  EXPECT_FAILS(Vit(Device::cpu(), weights), "q_norm");
}

TEST(Vit, TakesItsSettingsFromTheConfigFilesBesideIt) {
  const ScratchFolder folder;
  StateDict weights = Encoder::seeded_weights("vit-tiny", 1);
  std::erase_if(weights.tensors, [](const auto& item) { return item.first.starts_with("settings."); });
  write_safetensors(folder / "model.safetensors", weights);
  EXPECT_FAILS(load_weights(folder.path()), "config.json is missing");
  folder.write("config.json",
               R"({"architecture": "vit_tiny", "model_args": {"num_heads": 4}, "pretrained_cfg": {"crop_pct": 0.9,
      "input_size": [3, 224, 224], "interpolation": "bilinear", "mean": [0.1, 0.2, 0.3], "std": [1, 1, 1]}})");
  StateDict loaded = load_weights(folder.path());
  const VitSettings settings = VitSettings::of(loaded);
  EXPECT_THAT((std::array{settings.heads, settings.resize, settings.crop}), ElementsAre(4, 248, 224));
  EXPECT_THAT(settings.mean, ElementsAre(0.1F, 0.2F, 0.3F));
  EXPECT_FALSE(settings.bicubic);

  const std::string plain = fingerprint(loaded);
  apply_encoder_conventions(encoder_name("Paige-AI/virchow2"), loaded);
  EXPECT_TRUE(VitSettings::of(loaded).patch_mean);
  EXPECT_NE(fingerprint(loaded), plain);
  EXPECT_FAILS(apply_encoder_conventions("resnet50", loaded), "vision transformer's weights");
  EXPECT_FAILS(default_encoder_weights("uni3"), "virchow2");
  folder.write("config.json", R"({"architecture": "swin_tiny", "pretrained_cfg": {}})");
  EXPECT_FAILS(load_weights(folder.path()), "swin_tiny");
}

TEST(TileResizer, HalvesWithATriangleAndCutsTheCentre) {
  std::vector<uint8_t> tile(8 * 8 * 3), out(2 * 2 * 3);
  for (int y = 0; y < 8; ++y) tile[(y * 8 + 3) * 3] = 80;
  TileResizer(Interpolation::kBilinear, 8, 4, 2)(tile.data(), out.data());
  EXPECT_THAT(out, ElementsAre(30, 0, 0, 10, 0, 0, 30, 0, 0, 10, 0, 0));
}

}  // namespace
}  // namespace milgrad
