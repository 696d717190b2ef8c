#include "milgrad/tools/inference/model_file.h"

#include <array>
#include <cmath>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/models/registry.h"
#include "milgrad/tools/inference/clam_checkpoint.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

constexpr const char* kModelFormatKey = "milgrad_model";
// A model that an older milgrad would misread, by overlooking its calibration or its target, has the second.
constexpr int kPlainModelFormat = 1;
constexpr int kModelFormat = 2;

constexpr const char* kScaleTensor = "target.scale";

constexpr std::string_view kHeadOptionPrefix = "head.option.";

std::string probe_key(size_t output) { return fmt::format("head.probe.{}", output); }

// Its name is in the ModelInfo.
Settings head_metadata(const HeadConfig& head) {
  Settings metadata = {{"head.inputs", std::to_string(head.inputs)},
                       {"head.outputs", std::to_string(head.outputs)},
                       {"head.dropout", fmt::format("{}", head.dropout)}};
  for (const auto& [name, value] : head.options)
    metadata[std::string(kHeadOptionPrefix) + name] = fmt::format("{}", value);
  return metadata;
}

HeadConfig stored_head(const Model& model) {
  constexpr double kLargest = 1e15;
  const StateDict& stored = model.weights;
  if (!stored.metadata.contains("head.inputs")) return config_from_shapes(model);
  const auto number = [&](const std::string& key) {
    const double value = number_setting(stored.metadata, key, 0, stored.source);
    require(std::abs(value) < kLargest, "{}: its {} is damaged", stored.source, key);
    return value;
  };
  HeadConfig head{.name = model.info.architecture,
                  .inputs = std::llround(number("head.inputs")),
                  .outputs = std::ssize(model.info.classes),
                  .dropout = number("head.dropout")};
  if (stored.metadata.contains("head.outputs")) head.outputs = std::llround(number("head.outputs"));
  for (const auto& [key, text] : stored.metadata) {
    if (key.starts_with(kHeadOptionPrefix)) head.options[key.substr(kHeadOptionPrefix.size())] = number(key);
  }
  return head;
}

}  // namespace

bool ModelInfo::overstates_tile_head() const {
  const Recipe* known = find_recipe(recipe);
  return tile_head && !reads_pixels() && known != nullptr && !known->reads_annotations;
}

Settings ModelInfo::to_metadata() const {
  Settings metadata = identity.to_metadata();
  const bool is_plain = has_classes() && calibration.changes_nothing();
  metadata.insert({{kModelFormatKey, std::to_string(is_plain ? kPlainModelFormat : kModelFormat)},
                   {"architecture", architecture},
                   {"recipe", recipe},
                   {"threshold", fmt::format("{}", threshold)},
                   {"encoder_weights", encoder_weights},
                   {"tiling.mpp", tiling.mpp ? fmt::format("{}", *tiling.mpp) : ""},
                   {"tiling.level", tiling.level ? std::to_string(*tiling.level) : ""},
                   {"tile_head", tile_head ? "1" : "0"}});
  for (size_t c = 0; c < classes.size(); ++c) metadata[fmt::format("class.{}", c)] = classes[c];
  if (!has_classes()) metadata.insert({{"target", target}, {"spread", fmt::format("{}", spread)}});
  if (!calibration.changes_nothing()) {
    metadata["calibration.slope"] = fmt::format("{}", calibration.slope);
    metadata["calibration.shift"] = fmt::format("{}", calibration.shift);
  }
  for (const auto& [name, value] : extra) metadata["extra." + name] = value;
  return metadata;
}

ModelInfo ModelInfo::from_metadata(const Settings& metadata, const std::string& source) {
  const auto number = [&](const char* name) { return number_setting(metadata, name, -1, source); };
  const double format = number(kModelFormatKey);
  require(format == kPlainModelFormat || format == kModelFormat,
          "{}: has model format '{}', and this milgrad reads {} and {}", source, setting(metadata, kModelFormatKey),
          kPlainModelFormat, kModelFormat);
  ModelInfo info{.architecture = setting(metadata, "architecture"),
                 .recipe = setting(metadata, "recipe"),
                 .threshold = number("threshold"),
                 .identity = FeatureIdentity::from_metadata(metadata, source),
                 .encoder_weights = setting(metadata, "encoder_weights"),
                 .tile_head = number("tile_head") == 1};
  if (metadata.contains("target")) info.target = metadata.at("target");
  info.spread = number_setting(metadata, "spread", 1, source);
  info.calibration = {.slope = number_setting(metadata, "calibration.slope", 1, source),
                      .shift = number_setting(metadata, "calibration.shift", 0, source)};
  require(info.spread > 0 && info.calibration.slope > 0, "{}: its spread or its calibration is damaged", source);
  if (number("tiling.mpp") > 0) info.tiling.mpp = number("tiling.mpp");
  if (number("tiling.level") >= 0) info.tiling.level = static_cast<int>(std::min(number("tiling.level"), 1e3));
  if (info.identity.tile_size > 0) info.tiling.size = info.identity.tile_size;
  for (int c = 0; metadata.contains(fmt::format("class.{}", c)); ++c)
    info.classes.push_back(metadata.at(fmt::format("class.{}", c)));
  for (const auto& [name, value] : metadata) {
    if (name.starts_with("extra.")) info.extra[name.substr(6)] = value;
  }
  const bool names_outputs = info.has_classes() ? info.classes.size() >= 2 : info.classes.size() == 1;
  require(names_outputs && info.threshold >= 0, "{}: its classes or its threshold are missing", source);
  return info;
}

bool Model::has_feature_summary() const {
  const auto first = weights.tensors.lower_bound(kFeatureSummaryPrefix);
  return first != weights.tensors.end() && first->first.starts_with(kFeatureSummaryPrefix);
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

void store_scale(const OutputScale& scale, StateDict& network) {
  const std::array values{scale.typical_output, scale.typical, scale.factor};
  network.tensors[kScaleTensor] = StoredTensor::from_floats({std::ssize(values)}, {values.begin(), values.end()});
}

bool has_scale(const StateDict& network) { return network.tensors.contains(kScaleTensor); }

OutputScale stored_scale(const StateDict& weights, const std::string& prefix) {
  const std::vector<float> values = weights.floats(prefix + kScaleTensor, {3});
  return {.typical_output = values[0], .typical = values[1], .factor = values[2]};
}

void save_model(const Destination& destination, const Model& model) {
  const profiler::Span stage("save model");
  Settings metadata = model.info.to_metadata();
  metadata.merge(model.trained_on.to_metadata());
  if (!model.info.reads_pixels()) metadata.merge(head_metadata(model.head));
  for (size_t i = 0; i < model.probe.size(); ++i) metadata[probe_key(i)] = fmt::format("{}", model.probe[i]);
  write_safetensors(destination, {.tensors = model.weights.tensors, .metadata = metadata});
}

Model load_model(const std::filesystem::path& path) {
  const profiler::Span stage("load model");
  const std::filesystem::path file = is_directory(path) ? path / "model.safetensors" : path;
  if (!exists(file) && exists(path / "summary.html"))
    fail<UsageError>("{}: holds several targets; give the subfolder of one", path.string());
  const StateDict stored = read_weights(file);
  if (!stored.metadata.contains(kModelFormatKey)) {
    require(!has_scale(stored), "{}: is one fold of a run that predicts no classes; give the run's model.safetensors",
            stored.source);
    Model head = from_clam_checkpoint(stored);
    const bool is_a_fold = stored.metadata.contains("history");
    if (is_a_fold)
      head.trained_on = TrainedOn::from_run_table(file.parent_path() / "../predictions.csv", fingerprint(stored));
    return head;
  }
  Model model{ModelInfo::from_metadata(stored.metadata, stored.source), stored,
              TrainedOn::from_metadata(stored.metadata)};
  require(model.members() > 0, "{}: holds no network", stored.source);
  if (!model.info.reads_pixels()) model.head = stored_head(model);
  for (size_t i = 0; stored.metadata.contains(probe_key(i)); ++i)
    model.probe.push_back(number_setting(stored.metadata, probe_key(i), 0, stored.source));
  model.head.tile_labels = model.info.learnt_from_outlines();
  if (!model.trained_on.complete() && file.filename() == "model.safetensors")
    model.trained_on = TrainedOn::from_run_table(file.parent_path() / "predictions.csv", fingerprint(stored));
  return model;
}

}  // namespace milgrad
