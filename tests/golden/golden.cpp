#include "milgrad/tests/golden/golden.h"

#include <sys/wait.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "milgrad/tests/golden/seeded_weights.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

constexpr size_t kLargestFile = 1 << 30;
// Ten times the largest difference between AVX-512, AVX2 and Highway's scalar emulation.
constexpr double kTolerance = 2e-5;

const char* release_program() { return std::getenv("MILGRAD_GOLDEN_RELEASE"); }

struct TensorPlace {
  std::string name;
  std::vector<int64_t> shape;
  size_t bytes;

  bool is_in_skeleton() const { return name == "history" || name == "losses"; }
};

// A safetensors file starts with the length of its JSON header. The tensors follow the header without gaps.
struct SafetensorsLayout {
  explicit SafetensorsLayout(const std::string& file) {
    uint64_t length = 0;
    std::memcpy(&length, file.data(), sizeof length);
    data_start = sizeof length + length;
    const nlohmann::json header = nlohmann::json::parse(file.substr(sizeof length, length));
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      require(entry.at("dtype") == "F32" || TensorPlace{name}.is_in_skeleton(), "{} is not float32", name);
      const std::pair<size_t, size_t> span = entry.at("data_offsets");
      tensors[span] = {name, entry.at("shape"), span.second - span.first};
    }
  }

  size_t data_start;
  std::map<std::pair<size_t, size_t>, TensorPlace> tensors;  // By their first and last offsets.
};

std::optional<double> number_in(const std::string& cell) {
  char* end = nullptr;
  const double number = std::strtod(cell.c_str(), &end);
  if (cell.empty() || *end != '\0') return std::nullopt;
  return number;
}

void expect_same_cell(const std::string& found, const std::string& expected) {
  const std::optional<double> expected_number = number_in(expected);
  if (!expected_number) {
    EXPECT_EQ(found, expected);
    return;
  }
  const double scale = std::max(1.0, std::abs(*expected_number));
  EXPECT_NEAR(number_in(found).value_or(NAN), *expected_number, kTolerance * scale);
}

}  // namespace

std::string as_the_release() { return release_program() != nullptr ? "" : "--by-slide --no-calibration "; }

std::string skeleton_of(const std::string& safetensors) {
  const SafetensorsLayout layout(safetensors);
  std::string skeleton = safetensors.substr(0, layout.data_start);
  for (const auto& [span, tensor] : layout.tensors) {
    if (tensor.is_in_skeleton()) skeleton += safetensors.substr(layout.data_start + span.first, tensor.bytes);
  }
  return skeleton;
}

std::string filled_skeleton(const std::string& skeleton) {
  const SafetensorsLayout layout(skeleton);
  std::string file = skeleton.substr(0, layout.data_start);
  size_t next = layout.data_start;
  for (const auto& [span, tensor] : layout.tensors) {
    if (tensor.is_in_skeleton()) {
      file += skeleton.substr(next, tensor.bytes);
      next += tensor.bytes;
    } else {
      const std::vector<float> values = seeded_values(tensor.name, tensor.shape);
      file.append(reinterpret_cast<const char*>(values.data()), tensor.bytes);
    }
  }
  return file;
}

void GoldenTest::restore(std::initializer_list<std::string> names) const {
  for (const std::string& name : names) {
    copy(kGoldenFolder / "stored" / name, here_ / name, std::filesystem::copy_options::recursive);
  }
  const std::vector<std::filesystem::path> paths(std::filesystem::recursive_directory_iterator(here_.path()), {});
  for (const std::filesystem::path& path : paths) {
    if (path.extension() != ".skeleton") continue;
    here_.write(path.parent_path() / path.stem(), filled_skeleton(content(path)));
    remove(path);
  }
}

void GoldenTest::write_encoder() const {
  here_.write("encoder/config.json", R"({"architecture": "vit_small", "model_args": {"num_heads": 1},
      "pretrained_cfg": {"input_size": [3, 32, 32], "crop_pct": 1, "mean": [0.8, 0.6, 0.75], "std": [0.1, 0.1, 0.1]}})");
  write_safetensors(here_ / "encoder/model.safetensors", seeded_state(SmallVit{.width = 16}.shapes()));
}

void GoldenTest::write_trunk() const {
  write_safetensors(here_ / "trunk.safetensors", seeded_state(resnet18_shapes()));
}

std::string GoldenTest::milgrad(const std::string& arguments, const std::string& launcher, int code) const {
  const std::string program = release_program() != nullptr ? release_program() : MILGRAD_PROGRAM;
  const std::string command = fmt::format(
      "cd '{}' && HF_HUB_OFFLINE=1 XDG_CACHE_HOME=\"$PWD/.cache\" {} '{}' {} --device cpu --precision fp32 --threads 1 "
      ">.output 2>&1",
      here_.path().string(), launcher, program, arguments);
  const int status = std::system(command.c_str());
  std::string output = content(".output");
  require(WIFEXITED(status) && WEXITSTATUS(status) == code, "milgrad {} did not exit with {}:\n{}", arguments, code,
          output);
  return output;
}

std::filesystem::path GoldenTest::releases_copy(const std::filesystem::path& output) const {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::filesystem::path path = kGoldenFolder / "expected" / test.name() / output.filename();
  if (release_program() != nullptr) write_whole(path, content(output));
  return path;
}

void GoldenTest::expect_releases_figures(const std::string& file) const {
  const nlohmann::json expected = nlohmann::json::parse(read_whole(releases_copy(file), kLargestFile)).flatten();
  const nlohmann::json found = nlohmann::json::parse(content(file)).flatten();
  for (const auto& [key, value] : expected.items()) {
    if (!value.is_number() || key.ends_with("/low") || key.ends_with("/high")) continue;
    EXPECT_NEAR(found.at(key).get<double>(), value.get<double>(), kTolerance) << key;
  }
}

void GoldenTest::expect_releases(const std::string& table, const std::string& ignored_column) const {
  const std::filesystem::path path = releases_copy(table);
  const ColumnNames first_columns{"slide_id", "network", "attention", "tile_probability"};
  const Table expected = read_table(path, first_columns);
  const Table found = read_table(here_ / table, first_columns);
  ASSERT_FALSE(expected.header.empty() || expected.rows.empty()) << path;
  ASSERT_EQ(found.rows.size(), expected.rows.size()) << table;
  for (size_t column = 0; column < expected.header.size(); ++column) {
    const std::string& name = expected.header[column];
    if (name == ignored_column) continue;
    const size_t found_column = found.column({name});
    for (size_t row = 0; row < expected.rows.size(); ++row) {
      SCOPED_TRACE(fmt::format("{}, row {}, {}", table, expected.rows[row].number, name));
      expect_same_cell(found.rows[row][found_column], expected.rows[row][column]);
    }
  }
}

std::string GoldenTest::content(const std::filesystem::path& name) const {
  return read_whole(here_ / name, kLargestFile);
}

}  // namespace milgrad
