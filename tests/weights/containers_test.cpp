#include <cmath>
#include <future>

#include "milgrad/engine/random.h"
#include "milgrad/tests/support/files.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/files/zip_file.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/pytorch.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

constexpr std::array<uint16_t, 3> kHalves = {0x3c00, 0xc100, 0x0001};

StateDict mixed_state() {
  return {.tensors = {{"half", {StoredType::kF16, {3}, std::as_bytes(std::span(kHalves))}},
                      {"matrix", StoredTensor::from_floats({2, 3}, {1, 2, 3, 4, 5, 6})},
                      {"none", StoredTensor::from_floats({0, 3}, {})},
                      {"scalar", StoredTensor::from_floats({}, {7})}},
          .metadata = {{"classes", "[[[[[[[[[\"µ\"]]]]]]]]]"}}};
}

std::string with_length(const std::string& header) {
  uint64_t length = header.size();
  return std::string(reinterpret_cast<char*>(&length), 8) + header;
}

// A tensor over a storage of six floats. `view` is the pickled offset, shape and strides.
std::string pickled_view(const std::string& view) {
  return "ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nFloatStorage\nU\0010U\3cpuK\6NtQ" + view + "tR";
}

// Element 1 of a storage that holds 0 and 1.
std::string legacy_file() {
  return "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\3.}." + pickled_view("K\1K\1\x85K\1\x85") +
         ".]U\0010a.\2\0\0\0\0\0\0\0\0\0\0\0\0\0\x80\x3f"s;
}

StateDict read_zipped_pickle(const std::string& pickle) {
  const ScratchFolder folder;
  constexpr std::array<float, 6> kStorage = {0, 1, 2, 3, 4, 5};
  write_zip(folder / "a.pt", {{"a/data.pkl", pickle}, {"a/data/0", {reinterpret_cast<const char*>(&kStorage), 24}}});
  return read_weights(folder / "a.pt");
}

TEST(Containers, KeepValuesAndFingerprintAndWriteTheSameBytes) {
  const ScratchFolder folder;
  for (const auto write : {write_safetensors, write_pytorch}) {
    write(folder / "a", mixed_state());
    write(folder / "b", mixed_state());
    EXPECT_EQ(read_whole(folder / "a", 9999), read_whole(folder / "b", 9999));
    const StateDict back = read_weights(folder / "a");
    EXPECT_THAT(back.floats("half", {3}), ElementsAre(1, -2.5, 0x1p-24));
    EXPECT_THAT(back.floats("matrix", {2, 3}), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_EQ(fingerprint(back), fingerprint(mixed_state()));
    EXPECT_EQ(back.metadata == mixed_state().metadata, write == write_safetensors);
  }
}

TEST(WholeFile, WritersOfOneFileTakeTurns) {
  const ScratchFolder folder;
  const auto write = [&](char letter) {
    for (int turn = 0; turn < 10; ++turn) {
      write_whole(folder / "a", [&](const std::filesystem::path& partial) {
        std::ofstream(partial) << letter;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        EXPECT_EQ(read_whole(partial, 9), std::string(1, letter));
      });
    }
  };
  auto second = std::async(std::launch::async, write, 'b'), third = std::async(std::launch::async, write, 'c');
  write('a');
  second.get();
  third.get();
  EXPECT_FALSE(exists(folder / "a.partial"));
}

TEST(StateDict, FingerprintFollowsNamesShapesAndValuesButNotStorageType) {
  const auto with_half = [](const char* name, std::vector<int64_t> shape, float last) {
    StateDict state = mixed_state();
    state.tensors.erase("half");
    state.tensors[name] = StoredTensor::from_floats(std::move(shape), {1, -2.5, last});
    return fingerprint(state);
  };
  const std::string original = fingerprint(mixed_state());
  EXPECT_EQ(with_half("half", {3}, 0x1p-24), original);
  EXPECT_NE(with_half("hall", {3}, 0x1p-24), original);
  EXPECT_NE(with_half("half", {3, 1}, 0x1p-24), original);
  EXPECT_NE(with_half("half", {3}, 0), original);
}

TEST(StateDict, NamesAMissingMisshapenOrInfiniteTensor) {
  StateDict state = mixed_state();
  state.tensors["bad"] = StoredTensor::from_floats({2}, {0, -INFINITY});
  EXPECT_FAILS(state.floats("other", {1}), "no tensor named 'other'");
  EXPECT_FAILS(state.floats("matrix", {3, 2}), "has shape [2, 3], and this model needs [3, 2]");
  EXPECT_FAILS(state.floats("bad", {2}), "'bad' holds a NaN or an infinity");
}

TEST(Containers, RefuseEveryTruncationAndSurviveChangedBytes) {
  const ScratchFolder folder;
  Random random(1);
  for (const auto write : {write_safetensors, write_pytorch}) {
    write(folder / "whole", mixed_state());
    const std::string whole = read_whole(folder / "whole", 9999);
    for (size_t size = 0; size < whole.size(); size += 7) {
      EXPECT_FAILS(read_weights(folder.write("cut", whole.substr(0, size))), "cut");
      std::string changed = whole;
      changed[size] = static_cast<char>(random.bits());
      try {
        EXPECT_EQ(fingerprint(read_weights(folder.write("changed", changed))).size(), 32);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("changed"));
      }
    }
  }
}

TEST(Safetensors, OursHaveAChecksumOfValuesAndMetadataAndOthersNeedNone) {
  const ScratchFolder folder;
  write_safetensors(folder / "whole", mixed_state());
  const std::string whole = read_whole(folder / "whole", 9999);
  for (const size_t place : {whole.size() - 2, whole.find("[[[[")}) {
    std::string changed = whole;
    changed[place] = 'x';
    EXPECT_FAILS(read_weights(folder.write("changed", changed)), "its checksum doesn't match");
  }
  const std::string plain = with_length(R"({"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})") + "\0\0\x80\x3f"s;
  EXPECT_THAT(read_weights(folder.write("plain", plain)).floats("a", {}), ElementsAre(1));
}

TEST(Safetensors, RefusesHeadersThatLieOrPassTheLimits) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& header) { read_weights(folder.write("a", with_length(header) + "1234")); };
  EXPECT_NO_THROW(read(R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})"));
  EXPECT_FAILS(read(R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})"), "doesn't fit");
  EXPECT_FAILS(read(R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}})"), "doesn't fit");
  EXPECT_FAILS(read(R"({"a":{"dtype":"F8_E5M2","shape":[4],"data_offsets":[0,4]}})"), "F8_E5M2");
  EXPECT_FAILS(read("{\"a\":" + std::string(100000, '[')), "nests over the limit");
  EXPECT_FAILS(read_weights(folder.write("a", "version https://git-lfs")), "Git LFS pointer");
}

TEST(Pytorch, HonoursOffsetsAndStrides) {
  const auto values = [](const std::string& view) {
    return read_zipped_pickle(pickled_view(view) + ".").tensors[""].floats();
  };
  EXPECT_THAT(values("K\2K\3\x85K\1\x85"), ElementsAre(2, 3, 4));
  EXPECT_THAT(values("K\0K\3K\2\x86K\1K\3\x86"s), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_FAILS(values("K\4K\3\x85K\1\x85"), "beyond its storage");
  EXPECT_FAILS(values("K\0J\0\0\0\x40\x85K\0\x85"s), "expand over the limit");
}

TEST(Pytorch, FindsTheWeightsInsideACheckpoint) {
  const std::string pickle = "}(U\5epochK\3U\12state_dict}U\1w" + pickled_view("K\1K\1\x85K\1\x85") + "su.";
  EXPECT_THAT(read_zipped_pickle(pickle).floats("w", {1}), ElementsAre(1));
}

TEST(Pytorch, ReadsTheLegacyContainer) {
  const ScratchFolder folder;
  const std::string file = legacy_file();
  EXPECT_THAT(read_weights(folder.write("a.pt", file)).floats("", {1}), ElementsAre(1));
  EXPECT_FAILS(read_weights(folder.write("b.pt", file.substr(0, file.size() - 1))), "cut short");
}

TEST(Pytorch, SurvivesChangedPickles) {
  const ScratchFolder folder;
  Random random(2);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string file = legacy_file();
    for (int change = 0; change <= trial % 3; ++change) {
      file[random.below(std::ssize(file))] =
          trial % 2 == 0 ? static_cast<char>(random.bits()) : file[random.below(std::ssize(file))];
    }
    try {
      fingerprint(read_weights(folder.write("changed", file)));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1500);
}

TEST(Pytorch, RefusesOtherObjectsByNameAndEndlessPickles) {
  EXPECT_FAILS(read_zipped_pickle("cargparse\nNamespace\n)R."), "argparse.Namespace");
  EXPECT_FAILS(read_zipped_pickle(")" + std::string(1100000, '\x85') + "."), "over the limit");
}

}  // namespace
}  // namespace milgrad
