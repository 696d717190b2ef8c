#include "milgrad/weights/encoders.h"

#include <algorithm>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/hub_name.h"

namespace milgrad {
namespace {

// Conventions are part of the fingerprint that users' models record, so those of a released encoder can't change.
struct KnownEncoder {
  std::string name;
  HubName weights;
  std::vector<std::string> other_names;  // TRIDENT's and STAMP's, where more than case, - and _ differ.
  void (*conventions)(VitSettings&) = nullptr;
  VitConfigs configs = VitConfigs::kRequired;
  std::string other_repository;
};

constexpr int kEncoderInputSide = 224;

void whole_tile(VitSettings& settings) {
  settings.resize = kEncoderInputSide;
  settings.crop = kEncoderInputSide;
}

void with_patch_mean(VitSettings& settings) { settings.patch_mean = true; }

void gigapath_conventions(VitSettings& settings) {
  settings.resize = 256;
  settings.crop = kEncoderInputSide;
  settings.bicubic = true;
}

void h_optimus_0_conventions(VitSettings& settings) {
  whole_tile(settings);
  settings.mean = {0.707223F, 0.578729F, 0.703617F};
  settings.deviation = {0.211883F, 0.230117F, 0.177517F};
}

void h_optimus_1_conventions(VitSettings& settings) {
  h_optimus_0_conventions(settings);
  settings.bicubic = false;
}

void kaiko_conventions(VitSettings& settings) {
  whole_tile(settings);
  settings.bicubic = false;
  settings.mean = {0.5F, 0.5F, 0.5F};
  settings.deviation = {0.5F, 0.5F, 0.5F};
}

// The output is the class token alone, as in TRIDENT's feature files.
void midnight_conventions(VitSettings& settings) {
  kaiko_conventions(settings);
  settings.smooth_positions = false;  // As for any dinov2 model, with or without its config.json.
}

// Kaiko's own files are not on the hub. These are the copies that TRIDENT loads.
std::string kaiko_repository(const char* architecture) {
  return fmt::format("1aurent/{}.kaiko_ai_towards_large_pathology_fms", architecture);
}

const std::vector<KnownEncoder>& known_encoders() {
  constexpr VitConfigs kOptional = VitConfigs::kOptional;
  static const std::vector<KnownEncoder> all{
      {"resnet50", {"timm/resnet50.tv_in1k"}},
      {"resnet18", {"timm/resnet18.tv_in1k"}},
      {"phikon", {"owkin/phikon"}},
      {"phikon-v2", {"owkin/phikon-v2"}},
      {"uni", {"MahmoodLab/UNI", "pytorch_model.bin"}, {"uni_v1", "mahmood-uni"}, whole_tile},
      {"uni2-h", {"MahmoodLab/UNI2-h", "pytorch_model.bin"}, {"uni_v2", "uni2"}, whole_tile},
      {"virchow", {"paige-ai/Virchow"}, {"virchow-full"}, with_patch_mean},
      {"virchow2", {"paige-ai/Virchow2"}, {}, with_patch_mean},
      {"h-optimus-0", {"bioptimus/H-optimus-0", "pytorch_model.bin"}, {}, h_optimus_0_conventions},
      {"h-optimus-1", {"bioptimus/H-optimus-1"}, {}, h_optimus_1_conventions},
      {"gigapath", {"prov-gigapath/prov-gigapath", "pytorch_model.bin"}, {"prov-gigapath"}, gigapath_conventions},
      {"kaiko-vits16", {kaiko_repository("vit_small_patch16_224")}, {}, kaiko_conventions, kOptional},
      {"kaiko-vits8", {kaiko_repository("vit_small_patch8_224")}, {}, kaiko_conventions, kOptional},
      {"kaiko-vitb16", {kaiko_repository("vit_base_patch16_224")}, {}, kaiko_conventions, kOptional},
      {"kaiko-vitb8", {kaiko_repository("vit_base_patch8_224")}, {}, kaiko_conventions, kOptional},
      {.name = "kaiko-vitl14",
       .weights = {kaiko_repository("vit_large_patch14_reg4_dinov2")},
       .conventions = kaiko_conventions,
       .configs = kOptional,
       .other_repository = kaiko_repository("vit_large_patch14_reg4_224")},
      {"midnight", {"kaiko-ai/midnight"}, {"midnight12k"}, midnight_conventions, kOptional},
  };
  return all;
}

std::string short_name_key(std::string_view name) {
  std::string key = ascii_lower_case(name);
  std::erase(key, '-');
  std::erase(key, '_');
  return key;
}

std::string repository_key(std::string_view repository) {
  std::string key = ascii_lower_case(repository);
  std::ranges::replace(key, '_', '-');
  return key;
}

// STAMP 2.0 and 2.1 append a hash of their own code, and for UNI one of its revision before that.
std::string_view without_stamp_hashes(std::string_view name) {
  constexpr size_t kHashDigits = 8;
  for (;;) {
    const size_t dash = name.rfind('-');
    if (dash == std::string_view::npos) return name;
    const std::string hash = ascii_lower_case(name.substr(dash + 1));
    if (hash.size() != kHashDigits || hash.find_first_not_of("0123456789abcdef") != std::string::npos) return name;
    name = name.substr(0, dash);
  }
}

const KnownEncoder* find_by_short_name(std::string_view name) {
  const std::string key = short_name_key(without_stamp_hashes(name));
  for (const KnownEncoder& known : known_encoders()) {
    if (short_name_key(known.name) == key) return &known;
    for (const std::string& other : known.other_names) {
      if (short_name_key(other) == key) return &known;
    }
  }
  return nullptr;
}

const KnownEncoder* find_by_hub_name(const HubName& name) {
  // Any other file may be another network: GigaPath's repository also holds its slide encoder.
  if (!name.file.empty() && std::ranges::count(kUsualWeightFiles, name.file) == 0) return nullptr;
  const std::string key = repository_key(name.repository);
  for (const KnownEncoder& known : known_encoders()) {
    if (repository_key(known.weights.repository) == key || repository_key(known.other_repository) == key) return &known;
  }
  return nullptr;
}

std::optional<HubName> hub_name_of_spelling(const std::string& spelling) {
  if (std::optional<HubName> cached = hub_name_of_cached(spelling)) return cached;
  return parse_hub_name(spelling);
}

const KnownEncoder* find_encoder(const std::string& spelling) {
  const std::optional<HubName> name = hub_name_of_spelling(spelling);
  return name ? find_by_hub_name(*name) : find_by_short_name(spelling);
}

}  // namespace

bool is_known_encoder(const std::string& spelling) { return find_encoder(spelling) != nullptr; }

std::string encoder_name(const std::string& spelling) {
  if (const KnownEncoder* known = find_encoder(spelling)) return known->name;
  const std::optional<HubName> name = hub_name_of_spelling(spelling);
  if (!name) return spelling;
  return name->file == kUsualWeightFiles.front() ? name->repository : name->text();
}

std::string default_encoder_weights(const std::string& spelling) {
  if (hub_name_of_cached(spelling)) return spelling;
  const KnownEncoder* known = find_encoder(spelling);
  if (const std::optional<HubName> name = parse_hub_name(spelling)) {
    const bool names_the_default = known != nullptr && name->file.empty() &&
                                   repository_key(name->repository) == repository_key(known->weights.repository);
    if (!names_the_default) return name->text();
  }
  if (known != nullptr) return known->weights.text();
  std::string names;
  for (const KnownEncoder& each : known_encoders()) names += each.name + ", ";
  fail<UsageError>("unknown encoder '{}': choose {}or the hub name of a vision transformer", spelling, names);
}

VitConfigs encoder_configs(const std::string& spelling) {
  const KnownEncoder* known = find_encoder(spelling);
  return known != nullptr ? known->configs : VitConfigs::kRequired;
}

void require_encoder_kind(const std::string& spelling, const StateDict& weights) {
  if (encoder_name(spelling).starts_with("resnet")) {
    require(!is_vit(weights), "{}: these are a vision transformer's weights, so not those of '{}'", weights.source,
            spelling);
  } else {
    require(is_vit(weights),
            "{}: these are not a vision transformer's weights, so not those of '{}'; for a ResNet, use --encoder "
            "resnet50 --weights NAME",
            weights.source, spelling);
  }
}

void apply_encoder_conventions(const std::string& spelling, StateDict& weights) {
  require_encoder_kind(spelling, weights);
  const KnownEncoder* known = find_encoder(spelling);
  if (known == nullptr || known->conventions == nullptr) return;
  VitSettings settings = VitSettings::of(weights);
  known->conventions(settings);
  settings.store(weights);
}

}  // namespace milgrad
