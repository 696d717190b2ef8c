#include "milgrad/weights/encoders.h"

#include "milgrad/tests/weights/mock_hub.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/load_encoder.h"

namespace milgrad {
namespace {

using testing::ElementsAre;

std::string kaiko_on_hub(const std::string& architecture) {
  return fmt::format("1aurent/{}.kaiko_ai_towards_large_pathology_fms", architecture);
}

TEST(EncoderName, IsOneForEverySpelling) {
  const std::map<std::string, std::vector<std::string>> spellings = {
      {"resnet50", {"ResNet50", "timm/resnet50.tv_in1k"}},
      {"resnet18", {"resnet-18"}},
      {"phikon", {"owkin/phikon"}},
      {"phikon-v2", {"phikon_v2", "owkin/phikon-v2", "Owkin/Phikon_v2"}},
      {"uni", {"UNI", "uni_v1", "hf-hub:MahmoodLab/uni", "mahmood-uni-77ffbca1", "mahmood-uni-77ffbca1-0a1b2c3d"}},
      {"uni2-h", {"uni_v2", "uni2", "uni2-0a1b2c3d", "UNI2_h", "MahmoodLab/UNI2-h:pytorch_model.bin"}},
      {"virchow", {"paige-ai/Virchow", "virchow-full"}},
      {"virchow2",
       {"virchow2-0a1b2c3d", "paige-ai/Virchow2:model.safetensors", "hf_hub:paige-ai/Virchow2",
        "https://huggingface.co/paige-ai/Virchow2/", "huggingface.co/paige-ai/Virchow2/tree/main",
        "https://hf.co/paige-ai/Virchow2/resolve/main/model.safetensors?download=true",
        "/data/hub/models--paige-ai--Virchow2", "/data/hub/models--paige-ai--Virchow2/snapshots/0a1b/",
        "/home/a/.cache/milgrad/hub/paige-ai/Virchow2/model.safetensors"}},
      {"h-optimus-0", {"hoptimus0", "h_optimus_0", "h_optimus_0-0a1b2c3d", "bioptimus/H-optimus-0"}},
      {"h-optimus-1", {"hoptimus1", "h_optimus_1", "bioptimus/H-optimus-1"}},
      {"gigapath", {"prov-gigapath", "hf_hub:prov-gigapath/prov-gigapath"}},
      {"kaiko-vits16", {kaiko_on_hub("vit_small_patch16_224")}},
      {"kaiko-vits8", {kaiko_on_hub("vit_small_patch8_224")}},
      {"kaiko-vitb16", {"kaiko_vitb16", kaiko_on_hub("vit_base_patch16_224")}},
      {"kaiko-vitb8", {kaiko_on_hub("vit_base_patch8_224")}},
      {"kaiko-vitl14", {kaiko_on_hub("vit_large_patch14_reg4_dinov2"), kaiko_on_hub("vit_large_patch14_reg4_224")}},
      {"midnight", {"midnight12k", "Midnight-12k", "kaiko-ai/midnight"}},
      {"facebook/dinov2-small", {"hf-hub:facebook/dinov2-small", "facebook/dinov2-small:model.safetensors"}}};
  for (const auto& [name, others] : spellings) {
    EXPECT_EQ(encoder_name(name), name);
    EXPECT_EQ(encoder_name(default_encoder_weights(name)), name);
    for (const std::string& other : others) EXPECT_EQ(encoder_name(other), name) << other;
  }
}

TEST(EncoderName, LeavesOtherEncodersAlone) {
  for (const char* other :
       {"", "-", "/", ":", "-0a1b2c3d", "uni3", "uni-tuned", "uni-0a1b2c3", "kaiko", "conch_v15", "ours-20240101",
        "ours/UNI", "timm/resnet50.a1_in1k", "prov-gigapath/prov-gigapath:slide_encoder.pth", "models--", "é\xff",
        "https://example.org/paige-ai/Virchow2", "https://huggingface.co/paige-ai/Virchow2/tree/tuned"}) {
    EXPECT_EQ(encoder_name(other), other);
    EXPECT_FALSE(is_known_encoder(other)) << other;
  }
}

TEST(EncoderName, LeadsToTheWeightsThatItSpells) {
  EXPECT_EQ(default_encoder_weights("uni_v1"), "MahmoodLab/UNI:pytorch_model.bin");
  EXPECT_EQ(default_encoder_weights("hf-hub:mahmoodlab/uni"), "MahmoodLab/UNI:pytorch_model.bin");
  EXPECT_EQ(default_encoder_weights("paige-ai/Virchow2:pytorch_model.bin"), "paige-ai/Virchow2:pytorch_model.bin");
  EXPECT_EQ(default_encoder_weights("https://huggingface.co/lab/net/blob/main/a/b.pt"), "lab/net:a/b.pt");
  EXPECT_FAILS(default_encoder_weights("uni3"), "midnight");
}

constexpr const char* kTimmConfig = R"({"architecture": "vit_small", "pretrained_cfg": {"crop_pct": 0.9,
    "input_size": [3, 224, 224], "interpolation": "bicubic", "mean": [0.1, 0.2, 0.3], "std": [1, 1, 1]}})";

// What the first release gave for the stand-in below, and so what users' models would hold.
constexpr const char* kPlainPrint = "83d0336fe6663f576bf1990416852b7c";
constexpr const char* kUniPrint = "09a6701cf8faf502c279219ad110d58d";
constexpr const char* kVirchowPrint = "68accd6cc7037e9c07d51744b380b584";
constexpr const char* kOptimusPrint = "addeaedd472d95c49177ebf65b58ba3b";
constexpr const char* kGigaPathPrint = "cc8f189c925b80436b737cb222f9e4bf";

class Encoders : public MockHubTest {
 protected:
  Encoders() {
    folder.write("copy/model.safetensors", stand_in);
    folder.write("copy/config.json", kTimmConfig);
  }

  void publish(const std::string& repository, const std::string& file = "model.safetensors") {
    files[fmt::format("{}/resolve/main/{}", repository, file)] = stand_in;
    files[repository + "/resolve/main/config.json"] = kTimmConfig;
  }

  static void expect_kaiko_tiles(const VitSettings& settings) {
    EXPECT_THAT((std::array{settings.resize, settings.crop}), ElementsAre(224, 224));
    EXPECT_THAT(settings.mean, testing::Each(0.5F));
    EXPECT_THAT(settings.deviation, testing::Each(0.5F));
    EXPECT_FALSE(settings.bicubic);
    EXPECT_FALSE(settings.patch_mean);
  }

  // Enough of a vision transformer to have settings.
  const std::string stand_in = bytes_of(
      {.tensors = {{"patch_embed.proj.weight", StoredTensor::from_floats({384, 1}, std::vector<float>(384, 1))}}});
  const std::string copy = folder / "copy";
};

TEST_F(Encoders, KeepTheirReleasedFingerprints) {
  const std::map<std::string, std::string> prints = {
      {"other", kPlainPrint},      {"phikon", kPlainPrint},        {"phikon-v2", kPlainPrint},
      {"uni", kUniPrint},          {"uni2-h", kUniPrint},          {"virchow", kVirchowPrint},
      {"virchow2", kVirchowPrint}, {"h-optimus-0", kOptimusPrint}, {"gigapath", kGigaPathPrint}};
  for (const auto& [name, print] : prints) EXPECT_EQ(load_encoder({name, copy}).fingerprint, print) << name;
}

TEST_F(Encoders, GetTheirConventionsHoweverTheyAreAskedFor) {
  publish("paige-ai/Virchow2");
  add_to_client_cache("models--paige-ai--Virchow2", "aa", "config.json", kTimmConfig);
  const std::filesystem::path snapshot =
      add_to_client_cache("models--paige-ai--Virchow2", "aa", "model.safetensors", stand_in);
  create_directory_symlink(snapshot, folder / "link");
  const std::vector<EncoderOptions> requests = {{"paige-ai/Virchow2:model.safetensors"},
                                                {"https://huggingface.co/paige-ai/Virchow2"},
                                                {snapshot},
                                                {"VIRCHOW_2", copy},
                                                {"", "virchow2"},
                                                {"", "hf-hub:paige-ai/Virchow2"},
                                                {"ours", "paige-ai/Virchow2"},
                                                {"uni", "paige-ai/Virchow2"},
                                                {"", snapshot},
                                                {"", snapshot / "model.safetensors"},
                                                {"", folder / "link"}};
  for (const EncoderOptions& request : requests) {
    SCOPED_TRACE(fmt::format("--encoder {} --weights {}", request.name, request.weights));
    const LoadedEncoder loaded = load_encoder(request);
    EXPECT_EQ(loaded.name, "virchow2");
    EXPECT_TRUE(VitSettings::of(loaded.weights).patch_mean);
    EXPECT_EQ(loaded.fingerprint, kVirchowPrint);
    EXPECT_EQ(load_encoder({loaded.name, loaded.source}).fingerprint, kVirchowPrint);
  }
}

TEST_F(Encoders, GiveHOptimusTheWholeTile) {
  publish("bioptimus/H-optimus-0", "pytorch_model.bin");
  publish("bioptimus/H-optimus-1");
  for (const char* repository : {"bioptimus/H-optimus-0", "bioptimus/H-optimus-1"}) {
    const VitSettings settings = VitSettings::of(load_encoder({"ours", repository}).weights);
    EXPECT_THAT((std::array{settings.resize, settings.crop}), ElementsAre(224, 224));
    EXPECT_THAT(settings.mean, ElementsAre(0.707223F, 0.578729F, 0.703617F));
    EXPECT_THAT(settings.deviation, ElementsAre(0.211883F, 0.230117F, 0.177517F));
  }
  EXPECT_FALSE(VitSettings::of(load_encoder({"hoptimus1"}).weights).bicubic);
}

TEST_F(Encoders, LoadKaikoByNameOrFromABareFile) {
  publish(kaiko_on_hub("vit_small_patch16_224"));
  const LoadedEncoder by_name = load_encoder({"kaiko-vits16"});
  expect_kaiko_tiles(VitSettings::of(by_name.weights));
  EXPECT_EQ(VitSettings::of(by_name.weights).heads, 6);
  const std::string bare = folder.write("bare/vits16.pth", stand_in);
  EXPECT_EQ(load_encoder({"kaiko-vits16", bare}).fingerprint, by_name.fingerprint);
  EXPECT_FAILS(load_encoder({"uni", bare}), "config.json is missing");
}

TEST_F(Encoders, LoadMidnightWithoutAPreprocessorConfig) {
  publish("kaiko-ai/midnight");
  files["kaiko-ai/midnight/resolve/main/config.json"] = R"({"model_type": "dinov2", "num_attention_heads": 6})";
  const LoadedEncoder by_name = load_encoder({"midnight12k"});
  expect_kaiko_tiles(VitSettings::of(by_name.weights));
  EXPECT_FALSE(VitSettings::of(by_name.weights).smooth_positions);
  EXPECT_THAT(hub.take_requests(), Not(testing::HasSubstr("preprocessor")));
  EXPECT_EQ(load_encoder({"", cache_folder() / "hub/kaiko-ai/midnight"}).fingerprint, by_name.fingerprint);
  EXPECT_EQ(load_encoder({"midnight", folder.write("bare/file", stand_in)}).fingerprint, by_name.fingerprint);
}

TEST_F(Encoders, FollowFeaturesThatWereMadeWithoutTheirConventions) {
  publish("paige-ai/Virchow2");
  publish("bioptimus/H-optimus-0", "pytorch_model.bin");
  const std::string optimus = "bioptimus/H-optimus-0:pytorch_model.bin";
  // The encoder, the weights and the fingerprint of a model.
  const std::vector<std::array<std::string, 3>> models = {
      {"paige-ai/Virchow2:model.safetensors", "paige-ai/Virchow2:model.safetensors", kPlainPrint},
      {"ours", optimus, kPlainPrint},
      {"uni", optimus, kUniPrint},
      {"uni_v1", copy, kPlainPrint},
      {"kaiko-vitb16", copy, kPlainPrint}};
  for (const auto& [name, weights, print] : models) {
    EncoderOptions request{.name = name, .weights = weights, .recorded = {name, print}};
    for (const std::optional<StateDict>& packed : {std::optional<StateDict>(), std::optional(load_weights(copy))}) {
      request.packed = packed;
      const LoadedEncoder loaded = load_encoder(request);
      EXPECT_EQ(loaded.name, name);
      EXPECT_EQ(loaded.fingerprint, print) << name;
      EXPECT_EQ(fingerprint(loaded.weights), print) << name;
      EXPECT_TRUE(loaded.lacks_conventions) << name;
    }
  }
}

TEST_F(Encoders, KeepTheirConventionsUnlessTheRecordSaysOtherwise) {
  const LoadedEncoder same = load_encoder({.name = "uni", .weights = copy, .recorded = {"uni_v1", kUniPrint}});
  EXPECT_EQ(same.name, "uni_v1");
  EXPECT_FALSE(same.lacks_conventions);
  const LoadedEncoder other = load_encoder({.name = "uni", .weights = copy, .recorded = {"virchow", kVirchowPrint}});
  EXPECT_EQ(other.name, "uni");
  EXPECT_EQ(other.fingerprint, kUniPrint);
}

TEST_F(Encoders, NeedNoFileOnceTheyArePacked) {
  EXPECT_EQ(load_encoder({"virchow2", "/gone/copy", load_weights(copy)}).fingerprint, kVirchowPrint);
  EXPECT_EQ(load_encoder({"virchow2", "paige-ai/Virchow2", load_weights(copy)}).fingerprint, kVirchowPrint);
  EXPECT_EQ(hub.take_requests(), "");
}

TEST_F(Encoders, CarryTheirNameAndConventionsIntoAConvertedFile) {
  publish("MahmoodLab/UNI", "pytorch_model.bin");
  write_safetensors(folder / "converted.safetensors", load_with_conventions("uni", ""));
  const LoadedEncoder loaded = load_encoder({"", folder / "converted.safetensors"});
  EXPECT_EQ(loaded.name, "uni");
  EXPECT_EQ(fingerprint(load_weights(folder / "converted.safetensors")), kUniPrint);
  EXPECT_THAT(files_of_weights("uni"), ElementsAre(cache_folder() / "hub/MahmoodLab/UNI/pytorch_model.bin"));
  EXPECT_EQ(fingerprint(load_with_conventions(copy, "gigapath")), kGigaPathPrint);
  EXPECT_EQ(fingerprint(load_with_conventions(copy, "")), kPlainPrint);
}

TEST_F(Encoders, TellResNetsFromTransformers) {
  const std::string resnet = bytes_of({.tensors = {{"conv1.weight", StoredTensor::from_floats({1}, {1})}}});
  files["timm/resnet18.tv_in1k/resolve/main/model.safetensors"] = resnet;
  publish("paige-ai/Virchow2");
  EXPECT_EQ(load_encoder({"", folder.write("resnet.safetensors", resnet)}).name, "resnet50");
  EXPECT_EQ(load_encoder({"", "timm/resnet18.tv_in1k"}).name, "resnet18");
  EXPECT_EQ(load_encoder({"resnet50", "timm/resnet18.tv_in1k"}).name, "resnet50");
  EXPECT_FAILS(load_encoder({"uni", "timm/resnet18.tv_in1k"}), "not a vision transformer's");
  EXPECT_FAILS(load_encoder({"resnet50", "paige-ai/Virchow2"}), "are a vision transformer's");
  EXPECT_FAILS(load_encoder({"", copy}), "are a vision transformer's");
}

}  // namespace
}  // namespace milgrad
