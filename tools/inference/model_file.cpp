#include "milgrad/tools/inference/model_file.h"

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/heads/clam.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/names.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

constexpr const char* kModelFormatKey = "milgrad_model";
constexpr int kModelFormatVersion = 1;

Model from_clam_checkpoint(const StateDict& checkpoint) {
  const StateDict head = canonical_names(checkpoint);
  Model model{{.architecture = "clam"}, {.source = checkpoint.source}};
  for (int c = 0; c < ClamConfig::of(head).classes; ++c) model.info.classes.push_back(fmt::format("class_{}", c));
  model.add_member(head);
  return model;
}

}  // namespace

Settings ModelInfo::to_metadata() const {
  Settings metadata = identity.to_metadata();
  metadata.insert({{kModelFormatKey, std::to_string(kModelFormatVersion)},
                   {"architecture", architecture},
                   {"recipe", recipe},
                   {"threshold", fmt::format("{}", threshold)},
                   {"encoder_weights", encoder_weights},
                   {"tiling.mpp", tiling.mpp ? fmt::format("{}", *tiling.mpp) : ""},
                   {"tiling.level", tiling.level ? std::to_string(*tiling.level) : ""},
                   {"tile_head", tile_head ? "1" : "0"}});
  for (size_t c = 0; c < classes.size(); ++c) metadata[fmt::format("class.{}", c)] = classes[c];
  for (const auto& [name, value] : extra) metadata["extra." + name] = value;
  return metadata;
}

ModelInfo ModelInfo::from_metadata(const Settings& metadata, const std::string& source) {
  const auto number = [&](const char* name) { return number_setting(metadata, name, -1, source); };
  require(number(kModelFormatKey) == kModelFormatVersion, "{}: has model format '{}', and this milgrad reads {}",
          source, setting(metadata, kModelFormatKey), kModelFormatVersion);
  ModelInfo info{.architecture = setting(metadata, "architecture"),
                 .recipe = setting(metadata, "recipe"),
                 .threshold = number("threshold"),
                 .identity = FeatureIdentity::from_metadata(metadata, source),
                 .encoder_weights = setting(metadata, "encoder_weights"),
                 .tile_head = number("tile_head") == 1};
  if (number("tiling.mpp") > 0) info.tiling.mpp = number("tiling.mpp");
  if (number("tiling.level") >= 0) info.tiling.level = static_cast<int>(std::min(number("tiling.level"), 1e3));
  if (info.identity.tile_size > 0) info.tiling.size = info.identity.tile_size;
  for (int c = 0; metadata.contains(fmt::format("class.{}", c)); ++c)
    info.classes.push_back(metadata.at(fmt::format("class.{}", c)));
  for (const auto& [name, value] : metadata) {
    if (name.starts_with("extra.")) info.extra[name.substr(6)] = value;
  }
  require(info.classes.size() >= 2 && info.threshold >= 0, "{}: its classes or its threshold are missing", source);
  return info;
}

int Model::members() const {
  for (int count = 0;; ++count) {
    const auto next = weights.tensors.lower_bound(member_prefix(count));
    if (next == weights.tensors.end() || !next->first.starts_with(member_prefix(count))) return count;
  }
}

void Model::add_member(const StateDict& network) {
  const std::string prefix = member_prefix(members());
  for (const auto& [name, tensor] : network.tensors) weights.tensors[prefix + name] = tensor;
}

void save_model(const Destination& destination, const Model& model) {
  const profiler::Span stage("save model");
  Settings metadata = model.info.to_metadata();
  metadata.merge(model.trained_on.to_metadata());
  write_safetensors(destination, {.tensors = model.weights.tensors, .metadata = metadata});
}

Model load_model(const std::filesystem::path& path) {
  const profiler::Span stage("load model");
  const std::filesystem::path file = is_directory(path) ? path / "model.safetensors" : path;
  const StateDict stored = read_weights(file);
  if (!stored.metadata.contains(kModelFormatKey)) {
    Model head = from_clam_checkpoint(stored);
    const bool is_a_fold = stored.metadata.contains("history");
    if (is_a_fold)
      head.trained_on = TrainedOn::from_run_table(file.parent_path() / "../predictions.csv", fingerprint(stored));
    return head;
  }
  Model model{ModelInfo::from_metadata(stored.metadata, stored.source), stored,
              TrainedOn::from_metadata(stored.metadata)};
  require(model.members() > 0, "{}: holds no network", stored.source);
  if (!model.trained_on.complete() && file.filename() == "model.safetensors")
    model.trained_on = TrainedOn::from_run_table(file.parent_path() / "predictions.csv", fingerprint(stored));
  return model;
}

}  // namespace milgrad
