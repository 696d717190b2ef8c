#include "milgrad/weights/names.h"

#include "milgrad/tests/support/files.h"
#include "milgrad/weights/load.h"

namespace milgrad {
namespace {

TEST(Names, TranslateHuggingFaceResNets) {
  const std::map<std::string, std::string> expected = {
      {"resnet.embedder.embedder.convolution.weight", "conv1.weight"},
      {"resnet.embedder.embedder.normalization.running_var", "bn1.running_var"},
      {"resnet.encoder.stages.2.layers.5.layer.1.convolution.weight", "layer3.5.conv2.weight"},
      {"resnet.encoder.stages.0.layers.0.layer.2.normalization.bias", "layer1.0.bn3.bias"},
      {"resnet.encoder.stages.1.layers.0.shortcut.convolution.weight", "layer2.0.downsample.0.weight"},
      {"resnet.encoder.stages.1.layers.0.shortcut.normalization.weight", "layer2.0.downsample.1.weight"},
      {"classifier.1.bias", "fc.bias"}};
  StateDict saved;
  StateDict canonical;
  for (float value = 0; const auto& [from, to] : expected) {
    saved.tensors[from] = canonical.tensors[to] = StoredTensor::from_floats({1}, {++value});
  }
  saved.tensors["resnet.embedder.embedder.normalization.num_batches_tracked"] = StoredTensor::from_floats({}, {9});
  EXPECT_EQ(fingerprint(canonical_names(saved)), fingerprint(canonical));
  EXPECT_EQ(fingerprint(canonical_names(canonical)), fingerprint(canonical));
}

TEST(Names, SplitAndStackClamLayers) {
  StateDict head;
  for (const auto& [name, rows] :
       {std::pair("embed", 1), {"attention.gates", 2}, {"attention.score", 2}, {"classify", 2}, {"instance", 4}}) {
    std::vector<float> values = {1, 2, 3, 4};
    values.resize(rows);
    head.tensors[fmt::format("{}.weight", name)] = StoredTensor::from_floats({rows, 1}, values);
    head.tensors[fmt::format("{}.bias", name)] = StoredTensor::from_floats({rows}, values);
  }
  StateDict clam = clam_names(head);
  EXPECT_THAT(clam.floats("attention_net.3.attention_a.0.bias", {1}), testing::ElementsAre(1));
  EXPECT_THAT(clam.floats("attention_net.3.attention_b.0.weight", {1, 1}), testing::ElementsAre(2));
  EXPECT_THAT(clam.floats("classifiers.1.weight", {1, 1}), testing::ElementsAre(2));
  EXPECT_THAT(clam.floats("instance_classifiers.1.bias", {2}), testing::ElementsAre(3, 4));
  EXPECT_EQ(fingerprint(canonical_names(clam)), fingerprint(head));
  clam.tensors.erase("attention_net.3.attention_b.0.bias");
  EXPECT_FAILS(canonical_names(clam), "attention_net.3.attention_b.0.bias");
}

TEST(Names, ReadClamsOwnCheckpointsInBothContainers) {
  SKIP_WITHOUT_TEST_DATA();
  for (const char* file : {"lung_sb_legacy.pt", "crc_sb_zip.pt"}) {
    const StateDict head = load_weights(test_data() / "clam" / file);
    EXPECT_EQ(head.tensors.size(), 10);
    EXPECT_NO_THROW(head.floats("embed.weight", {512, 1024}));
    EXPECT_NO_THROW(head.floats("attention.gates.weight", {512, 512}));
    EXPECT_NO_THROW(head.floats("instance.bias", {4}));
    EXPECT_EQ(fingerprint(canonical_names(clam_names(head))), fingerprint(head));
  }
}

}  // namespace
}  // namespace milgrad
