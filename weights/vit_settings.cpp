#include <nlohmann/json.hpp>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/checkpoint.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {
namespace {

using Config = nlohmann::json;

constexpr uintmax_t kMostConfigBytes = 16 << 20;
constexpr int kMostConfigDepth = 32;
constexpr int kMostHeads = 1024;
constexpr int kMostInputSide = 4096;
constexpr int kPillowBilinear = 2, kPillowBicubic = 3;

Config read_config(const std::filesystem::path& path) {
  require(exists(path), "{} is missing: a vision transformer needs its config files beside its weights", path.string());
  const auto shallow = [&](int depth, Config::parse_event_t, Config&) {
    require(depth < kMostConfigDepth, "{}: nested over the limit of {} deep", path.string(), kMostConfigDepth);
    return true;
  };
  Config config = Config::parse(read_whole(path, kMostConfigBytes), shallow, /*allow_exceptions=*/false);
  require(config.is_object(), "{}: not a JSON object", path.string());
  return config;
}

// Tiles are square, so every way to give a size means one number.
int square_side(const Config& size) {
  if (size.is_array()) return size.at(size.size() - 1);
  if (!size.is_object()) return size;
  return size.at(size.contains("shortest_edge") ? "shortest_edge" : "height");
}

VitSettings transformers_settings(const Config& model, const Config& images) {
  const std::string type = model.at("model_type");
  const std::string activation = model.value("hidden_act", "gelu");
  require(type == "vit" || type == "dinov2" || type == "dinov2_with_registers", "models of type '{}' are not supported",
          type);
  require(activation == "gelu" || model.value("use_swiglu_ffn", false), "the activation '{}' is not supported",
          activation);
  const int resample = images.value("resample", type == "vit" ? kPillowBilinear : kPillowBicubic);
  require(resample == kPillowBilinear || resample == kPillowBicubic,
          "only bilinear and bicubic resizing are supported");
  require(images.value("do_rescale", true) && images.value("do_normalize", true),
          "only rescaled and normalised input is supported");
  const int resize = square_side(images.at("size"));
  return {.heads = model.at("num_attention_heads"),
          .epsilon = model.value("layer_norm_eps", type == "vit" ? 1e-12F : 1e-6F),
          .resize = resize,
          .crop = images.value("do_center_crop", false) ? square_side(images.at("crop_size")) : resize,
          .bicubic = resample == kPillowBicubic,
          .mean = images.at("image_mean"),
          .deviation = images.at("image_std"),
          .smooth_positions = type == "dinov2_with_registers"};
}

// timm's architectures imply their heads by their width.
VitSettings timm_settings(const Config& model, int64_t width) {
  const std::string architecture = model.at("architecture");
  const Config arguments = model.value("model_args", Config::object());
  const Config& images = model.at("pretrained_cfg");
  const std::string pool = arguments.value("global_pool", model.value("global_pool", "token"));
  require(architecture.starts_with("vit_"), "the architecture '{}' is not supported", architecture);
  require(pool == "token" || pool.empty(), "the pooling '{}' is not supported", pool);
  const std::map<int64_t, int> usual_heads{{192, 3},   {384, 6},   {768, 12}, {1024, 16},
                                           {1280, 16}, {1408, 16}, {1536, 24}};
  require(arguments.contains("num_heads") || usual_heads.contains(width), "model_args must give num_heads");
  const std::string interpolation = images.value("interpolation", "bicubic");
  require(interpolation == "bilinear" || interpolation == "bicubic",
          "only bilinear and bicubic resizing are supported");
  const int crop = square_side(arguments.value("img_size", images.at("input_size")));
  const double share = images.value("crop_pct", 0.875);
  require(share >= 0.1 && share <= 1 && crop <= kMostInputSide,
          "crop_pct must be from 0.1 to 1, and the input at most {}", kMostInputSide);
  return {.heads = arguments.contains("num_heads") ? arguments.at("num_heads").get<int>() : usual_heads.at(width),
          .resize = static_cast<int>(crop / share),
          .crop = crop,
          .bicubic = interpolation == "bicubic",
          .mean = images.at("mean"),
          .deviation = images.at("std")};
}

// Without its file, an optional config leaves tiles as they are.
Config read_image_config(const Checkpoint& checkpoint, VitConfigs configs) {
  const std::string file = "preprocessor_config.json";
  if (configs == VitConfigs::kOptional && !exists(checkpoint.find_beside(file))) {
    return Config::parse(R"({"size": 224, "image_mean": [0, 0, 0], "image_std": [1, 1, 1]})");
  }
  return read_config(checkpoint.fetch_beside(file));
}

// The heads of ViT-S, -B, -L and -g all have one size.
VitSettings settings_without_config(int64_t width) {
  constexpr int64_t kHeadSize = 64;
  return {.heads = static_cast<int>(width / kHeadSize), .deviation = {1, 1, 1}};
}

}  // namespace

void VitSettings::store(StateDict& state) const {
  const auto put = [&](const char* name, const std::vector<double>& values) {
    state.tensors[fmt::format("settings.{}", name)] =
        StoredTensor::from_floats({std::ssize(values)}, {values.begin(), values.end()});
  };
  put("heads", {1.0 * heads});
  put("epsilon", {epsilon});
  put("resize_and_crop", {1.0 * resize, 1.0 * crop});
  put("bicubic", {bicubic ? 1.0 : 0});
  put("mean", {mean.begin(), mean.end()});
  put("deviation", {deviation.begin(), deviation.end()});
  put("smooth_positions", {smooth_positions ? 1.0 : 0});
  put("patch_mean", {patch_mean ? 1.0 : 0});
}

VitSettings VitSettings::of(const StateDict& state) {
  const auto get = [&](const char* name, int64_t count = 1) {
    return state.floats(fmt::format("settings.{}", name), {count});
  };
  const std::vector<float> sizes = get("resize_and_crop", 2);
  const std::vector<float> mean = get("mean", 3);
  const std::vector<float> deviation = get("deviation", 3);
  const float heads = get("heads")[0];
  const float resize = sizes[0];
  const float crop = sizes[1];
  require(heads >= 1 && heads <= kMostHeads && crop >= 1 && crop <= resize && resize <= kMostInputSide,
          "{}: its heads or its input size are out of range", state.source);
  return {.heads = static_cast<int>(heads),
          .epsilon = get("epsilon")[0],
          .resize = static_cast<int>(resize),
          .crop = static_cast<int>(crop),
          .bicubic = get("bicubic")[0] != 0,
          .mean = {mean[0], mean[1], mean[2]},
          .deviation = {deviation[0], deviation[1], deviation[2]},
          .smooth_positions = get("smooth_positions")[0] != 0,
          .patch_mean = get("patch_mean")[0] != 0};
}

void add_vit_settings(StateDict& state, const Checkpoint& checkpoint, VitConfigs configs) {
  if (!is_vit(state) || state.tensors.contains("settings.heads")) return;
  const std::vector<int64_t>& filter_shape = state.tensors.at("patch_embed.proj.weight").shape;
  require(!filter_shape.empty(), "{}: its patch_embed.proj.weight has no axes", state.source);
  const int64_t width = filter_shape[0];
  const std::filesystem::path model_file = checkpoint.fetch_beside("config.json");
  if (configs == VitConfigs::kOptional && !exists(model_file)) {
    settings_without_config(width).store(state);
    return;
  }
  const Config model = read_config(model_file);
  const Config images = model.contains("model_type") ? read_image_config(checkpoint, configs) : Config();
  try {
    const VitSettings settings =
        images.is_object() ? transformers_settings(model, images) : timm_settings(model, width);
    settings.store(state);
  } catch (const std::exception& error) {
    fail("{}: its config can't be used: {}", state.source, error.what());
  }
}

}  // namespace milgrad
