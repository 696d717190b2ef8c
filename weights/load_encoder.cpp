#include "milgrad/weights/load_encoder.h"

#include "milgrad/weights/checkpoint.h"
#include "milgrad/weights/encoders.h"
#include "milgrad/weights/names.h"

namespace milgrad {

namespace fs = std::filesystem;

namespace {

constexpr const char* kDefaultEncoder = "resnet50";
constexpr const char* kEncoderNameKey = "milgrad_encoder";

bool is_local(const std::string& weights) {
  std::error_code unreadable;
  return fs::exists(weights, unreadable);
}

// In the hub client's cache, a file is a link to a blob, which has neither its name nor its config files.
std::string lasting_path(const fs::path& path) {
  const fs::path link = fs::canonical(fs::absolute(path).parent_path()) / path.filename();
  if (fs::is_regular_file(link) && hub_name_of_cached(link)) return link;
  return fs::canonical(path);
}

// A path that exists, or else a hub name.
std::string located(const std::string& weights) {
  if (is_local(weights)) return weights;
  if (const std::optional<HubName> name = parse_hub_name(weights)) return name->text();
  return is_known_encoder(weights) ? default_encoder_weights(weights) : weights;
}

// The known encoder whose repository this is, or nothing. A folder that is merely called "uni" proves nothing.
std::string encoder_at(const std::string& source) {
  if (parse_hub_name(source) && is_known_encoder(source)) return encoder_name(source);
  const std::string path = is_local(source) ? lasting_path(source) : source;
  return hub_name_of_cached(path) && is_known_encoder(path) ? encoder_name(path) : "";
}

struct PlainWeights {
  StateDict weights;    // With the settings of their files, and no conventions added.
  std::string encoder;  // Whose conventions they need. Empty if nothing says.
};

PlainWeights load_plain(const std::string& source, const EncoderOptions& request, const DownloadProgress& progress) {
  std::optional<Checkpoint> checkpoint;
  if (!request.packed) checkpoint.emplace(source, progress);
  StateDict weights = checkpoint ? canonical_names(checkpoint->read()) : *request.packed;
  if (!request.name.empty()) require_encoder_kind(request.name, weights);

  std::string encoder = encoder_at(source);
  if (encoder.empty() && weights.metadata.contains(kEncoderNameKey)) encoder = weights.metadata.at(kEncoderNameKey);
  // A ResNet's name chooses a network for any weights, so they don't overrule it.
  const bool weights_decide = !encoder.empty() && (request.name.empty() || is_vit(weights));
  if (!weights_decide) encoder = encoder_name(request.name);

  if (checkpoint) add_vit_settings(weights, *checkpoint, encoder_configs(encoder));
  return {std::move(weights), encoder};
}

StateDict with_conventions_of(const std::string& encoder, StateDict weights) {
  apply_encoder_conventions(encoder, weights);
  return weights;
}

// Recorded features may have had no conventions, or those of the name that was asked for rather than the weights'.
void match_recorded(LoadedEncoder& loaded, const StateDict& plain, const EncoderOptions& request) {
  std::vector<StateDict> candidates = {plain};
  if (!request.name.empty()) candidates.push_back(with_conventions_of(request.name, plain));
  for (const StateDict& candidate : candidates) {
    if (fingerprint(candidate) != request.recorded.fingerprint) continue;
    loaded.weights = candidate;
    loaded.fingerprint = request.recorded.fingerprint;
    loaded.lacks_conventions = true;
    return;
  }
}

}  // namespace

LoadedEncoder load_encoder(const EncoderOptions& request, const DownloadProgress& progress) {
  const std::string asked = request.name.empty() ? kDefaultEncoder : request.name;
  const std::string source = request.weights.empty() ? default_encoder_weights(asked) : located(request.weights);
  const PlainWeights plain = load_plain(source, request, progress);

  LoadedEncoder loaded;
  loaded.name = plain.encoder.empty() ? kDefaultEncoder : plain.encoder;
  loaded.source = is_local(source) ? lasting_path(source) : source;
  loaded.weights = with_conventions_of(loaded.name, plain.weights);
  loaded.fingerprint = fingerprint(loaded.weights);

  const RecordedEncoder& recorded = request.recorded;
  if (recorded.fingerprint.empty() || !is_vit(plain.weights)) return loaded;
  if (loaded.fingerprint != recorded.fingerprint) match_recorded(loaded, plain.weights, request);
  if (loaded.fingerprint == recorded.fingerprint && !recorded.name.empty()) loaded.name = recorded.name;
  return loaded;
}

StateDict load_with_conventions(const std::string& weights, const std::string& encoder,
                                const DownloadProgress& progress) {
  PlainWeights plain = load_plain(located(weights), {.name = encoder}, progress);
  if (is_vit(plain.weights) && is_known_encoder(plain.encoder)) {
    apply_encoder_conventions(plain.encoder, plain.weights);
    plain.weights.metadata[kEncoderNameKey] = plain.encoder;
  }
  return plain.weights;
}

std::vector<fs::path> files_of_weights(const std::string& weights) { return Checkpoint(located(weights)).files(); }

}  // namespace milgrad
