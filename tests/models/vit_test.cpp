#include "milgrad/models/encoders/encoder.h"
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

TEST(Vit, TheCpuMatchesTheReferenceWithResizingAndResampledPositions) {
  StateDict weights = Encoder::seeded_weights("vit-tiny", 1);
  VitSettings settings = VitSettings::of(weights);
  settings.resize = 112, settings.crop = 96, settings.patch_mean = true;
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
