#include "milgrad/weights/encoders.h"

#include <strings.h>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/hub.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {
namespace {

struct NamedEncoder {
  std::string name, weights;
  void (*adjust)(VitSettings&) = nullptr;
};

void whole_tile(VitSettings& settings) { settings.resize = settings.crop = 224; }
void with_patch_mean(VitSettings& settings) { settings.patch_mean = true; }
void centre_of_256(VitSettings& settings) { settings.resize = 256, settings.crop = 224, settings.bicubic = true; }
void bioptimus_colours(VitSettings& settings) {
  whole_tile(settings);
  settings.mean = {0.707223F, 0.578729F, 0.703617F};
  settings.deviation = {0.211883F, 0.230117F, 0.177517F};
}

const std::vector<NamedEncoder>& named_encoders() {
  static const std::vector<NamedEncoder> all{
      {"resnet50", "timm/resnet50.tv_in1k"},
      {"resnet18", "timm/resnet18.tv_in1k"},
      {"phikon", "owkin/phikon"},
      {"phikon-v2", "owkin/phikon-v2"},
      {"uni", "MahmoodLab/UNI:pytorch_model.bin", whole_tile},
      {"uni2-h", "MahmoodLab/UNI2-h:pytorch_model.bin", whole_tile},
      {"virchow", "paige-ai/Virchow", with_patch_mean},
      {"virchow2", "paige-ai/Virchow2", with_patch_mean},
      {"h-optimus-0", "bioptimus/H-optimus-0:pytorch_model.bin", bioptimus_colours},
      {"gigapath", "prov-gigapath/prov-gigapath:pytorch_model.bin", centre_of_256},
  };
  return all;
}

// The hub's names ignore case too. A ResNet's name stands for a network with any weights, so only that name finds it.
const NamedEncoder* find_encoder(const std::string& encoder) {
  for (const NamedEncoder& known : named_encoders()) {
    const std::string repository =
        known.name.starts_with("resnet") ? known.name : known.weights.substr(0, known.weights.find(':'));
    if (strcasecmp(encoder.c_str(), known.name.c_str()) == 0 || strcasecmp(encoder.c_str(), repository.c_str()) == 0)
      return &known;
  }
  return nullptr;
}

}  // namespace

std::string default_encoder_weights(const std::string& encoder) {
  if (const NamedEncoder* known = find_encoder(encoder)) return known->weights;
  if (is_hub_name(encoder.substr(0, encoder.find(':')))) return encoder;
  std::string names;
  for (const NamedEncoder& known : named_encoders()) names += known.name + ", ";
  fail<UsageError>("unknown encoder '{}': choose {}or the hub name of a vision transformer", encoder, names);
}

std::string encoder_name(const std::string& encoder) {
  const NamedEncoder* known = find_encoder(encoder);
  return known != nullptr ? known->name : encoder;
}

void apply_encoder_conventions(const std::string& encoder, StateDict& weights) {
  require(is_vit(weights) != encoder.starts_with("resnet"),
          "{}: these are {}a vision transformer's weights, so not those of '{}'{}", weights.source,
          is_vit(weights) ? "" : "not ", encoder,
          is_vit(weights) ? "" : "; for a ResNet, use --encoder resnet50 --weights NAME");
  const NamedEncoder* known = find_encoder(encoder);
  if (known == nullptr || known->adjust == nullptr) return;
  VitSettings settings = VitSettings::of(weights);
  known->adjust(settings);
  settings.store(weights);
}

}  // namespace milgrad
