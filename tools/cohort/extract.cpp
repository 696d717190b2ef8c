#include "milgrad/tools/cohort/extract.h"

#include <set>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/cohort/status.h"

namespace milgrad {
namespace {

Settings settings_of(const FeatureHeader& header, const std::filesystem::path& path) {
  return header.settings.empty() ? Settings() : settings_from_json(header.settings, path);
}

void refuse_other_settings(const std::filesystem::path& folder, const Settings& settings,
                           const std::set<std::string>& replaced) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::filesystem::path& path = entry.path();
    const std::string id = path.stem();
    if (path.extension() != ".h5" || id.starts_with('.') || replaced.contains(id)) continue;
    const std::string differences = settings_differences(settings_of(read_feature_header(path), path), settings);
    if (differences.empty()) continue;
    fail<UsageError>("{}: was made with {}; choose another --out, or redo all of the folder's slides with --overwrite",
                     path.string(), differences);
  }
}

}  // namespace

int extract_features(const ExtractOptions& options, const Monitor& monitor) {
  std::vector<InputFile> inputs = list_inputs(options.slides, InputKind::kSlide);
  const SlideCutter cutter(options.cutting);
  SlideEncoder encoder(options.encoder, cutter.tile_size(), options.compute, monitor);
  const auto feature_path = [&](const InputFile& input) { return options.out / (input.id + ".h5"); };

  Settings shared = cutter.settings();
  shared.insert({{"--encoder", encoder.options().name},
                 {"--precision", precision_name(encoder.precision())},
                 {"weights", encoder.weights_hash()}});
  std::set<std::string> replaced;
  for (const InputFile& input : inputs) {
    if (options.overwrite) replaced.insert(input.id);
  }
  SharedFolder folder(options.out, options.shard, shared, options.overwrite, monitor);
  folder.keep_own(inputs);
  refuse_other_settings(options.out, shared, replaced);
  shared["--weights"] = encoder.options().weights;  // Where to find them again. Their hash is what must match.

  StatusTable status(monitor);
  std::vector<InputFile> pending;
  for (const InputFile& input : inputs) {
    const std::filesystem::path path = feature_path(input);
    if (options.overwrite) remove(path);  // All at once, so that an interrupted run leaves no mixture.
    if (!exists(path)) {
      pending.push_back(input);
      continue;
    }
    try {
      const FeatureHeader header = read_feature_header(path);
      const std::string differences = settings_differences(settings_of(header, path), cutter.settings(input));
      require(differences.empty(), "{}: was made with {}; delete it, or add --overwrite", path.string(), differences);
      status.add(input.id, header.tiles > 0 ? "kept" : "empty", header.tiles);
    } catch (const std::runtime_error& error) {
      status.add_failure(input.id, error.what());
    }
  }

  std::vector<Settings> own(pending.size());
  const auto open = [&](size_t i) {
    own[i] = cutter.settings(pending[i]);
    return cutter.cut(pending[i], options.out / "tissue" / (pending[i].id + ".jpg"));
  };
  const auto write = [&](size_t i, const CutSlide& cut, const auto& produce) {
    FeatureHeader header = encoder.header(cut);
    Settings settings = shared;
    settings.merge(own[i]);
    header.settings = settings_to_json(settings);
    write_features(feature_path(pending[i]), header, produce);
    header.tiles > 0 ? status.add(pending[i].id, "done", header.tiles)
                     : status.add(pending[i].id, "empty", 0, "no tissue was found");
  };
  encoder.run(pending,
              {open, write, [&](size_t i, const std::string& why) { status.add_failure(pending[i].id, why); }});
  const int failures = status.finish(folder);
  if (folder.end()) options.when_whole();
  return failures;
}

}  // namespace milgrad
