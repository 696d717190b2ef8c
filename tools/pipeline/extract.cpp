#include "milgrad/tools/pipeline/extract.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/features/feature_folder.h"
#include "milgrad/tools/job/status.h"

namespace milgrad {
namespace {

Settings shared_settings(const SlideCutter& cutter, const SlideEncoder& encoder) {
  const FeatureIdentity identity = encoder.identity();
  Settings settings = cutter.settings();
  settings.insert({{"--encoder", identity.encoder},
                   {"--precision", precision_name(encoder.precision())},
                   {"weights", identity.weights_hash}});
  if (identity.input_size > 0 && identity.input_size != identity.tile_size)
    settings["--input-size"] = std::to_string(identity.input_size);
  return settings;
}

// Feature files serve as patch files too, so a second run would take its own outputs for inputs.
void refuse_output_among_patches(const ExtractOptions& options) {
  const std::filesystem::path& patches = options.cutting.patches;
  if (patches.empty()) return;
  const std::string out = weakly_canonical(absolute(options.out)) / "";
  const std::string folder = (is_directory(patches) ? canonical(patches) : canonical(patches).parent_path()) / "";
  const bool among = is_directory(patches) ? out.starts_with(folder) : out == folder;
  if (!among) return;
  fail<UsageError>("{}: is an input, and features can't go among its patch files; choose another --out",
                   patches.string());
}

std::string tissue_picture_name(const InputFile& slide) { return "tissue/" + slide.id + ".jpg"; }

}  // namespace

int extract_features(const ExtractOptions& options, const Monitor& monitor) {
  std::vector<InputFile> inputs = list_inputs(options.slides, InputKind::kSlide);
  const SlideCutter cutter(options.cutting);
  refuse_output_among_patches(options);
  EncoderOptions wanted = options.encoder;
  if (!options.overwrite) wanted.recorded = encoder_of_folder(options.out);
  SlideEncoder encoder(wanted, cutter.tile_size(), options.compute, monitor);
  const Settings shared = shared_settings(cutter, encoder);

  const Earlier earlier = options.overwrite ? Earlier::kOverwrite : Earlier::kResume;
  SharedFolder folder(options.out, "extract", options.shard, shared, earlier, monitor);
  folder.keep_own(inputs);
  FeatureFolder features(folder, shared, earlier);
  features.check(inputs);
  folder.reserve({"status.csv", "tissue.html"});

  StatusTable status(monitor);
  std::vector<InputFile> pending;
  for (int64_t looked_at = 0; const InputFile& input : inputs) {
    monitor.progress({"check earlier features", 1.0 * looked_at / inputs.size(), looked_at, "slides"});
    ++looked_at;
    try {
      if (const auto tiles = features.kept_tiles(input, [&] { return cutter.settings(input); })) {
        status.add(input.id, *tiles > 0 ? "kept" : "empty", *tiles);
      } else {
        pending.push_back(input);
      }
    } catch (const std::runtime_error& error) {
      status.add_failure(input.id, error.what());
    }
  }
  for (const InputFile& input : pending) folder.reserve({tissue_picture_name(input)});

  std::vector<Settings> own_settings(pending.size());  // They take a look at the slide, so the workers find them.
  SlideStream stream = encoder.stream(pending, [&](size_t i) {
    own_settings[i] = cutter.settings(pending[i]);
    return cutter.cut(pending[i], folder.file(tissue_picture_name(pending[i])));
  });
  for (size_t i = 0; i < pending.size(); ++i) {
    const InputFile& slide = pending[i];
    try {
      FeatureHeader header = encoder.header(stream.next());
      Settings settings = shared;
      settings.merge(own_settings[i]);
      settings["--weights"] = encoder.options().weights;  // Where to find them again. Their hash is what must match.
      header.settings = settings_to_json(settings);
      write_features(features.replace(slide, monitor), header, [&](const AppendTiles& append) { stream.read(append); });
      if (header.tiles > 0) {
        status.add(slide.id, "done", header.tiles);
      } else {
        status.add(slide.id, "empty", 0, "no tissue was found");
      }
    } catch (const std::runtime_error& error) {
      status.add_failure(slide.id, error.what());
    }
  }
  stream.finish();

  const int failures = status.finish(folder);
  if (failures == 0 && options.shard.count == 1) features.finish();
  if (folder.end()) options.when_whole(folder);
  return failures;
}

}  // namespace milgrad
