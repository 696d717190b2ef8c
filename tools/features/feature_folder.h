#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "milgrad/tools/features/feature_file.h"
#include "milgrad/tools/job/inputs.h"
#include "milgrad/tools/job/monitor.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/weights/load_encoder.h"

namespace milgrad {

// The feature files in the output folder of `extract`. They are too large to be made aside, so --overwrite replaces
// them one by one, and marks the folder until it has replaced them all.
class FeatureFolder {
 public:
  // `settings` are those that all of the job's slides share.
  FeatureFolder(const OutputFolder& folder, Settings settings, Earlier earlier);

  // Refuses a folder in which a slide's file is not ours, or that would be left with features of two kinds.
  void check(const std::vector<InputFile>& slides) const;

  // The number of tiles in the slide's file, if that is sound and can be kept. Fails if it can't be, nor be replaced.
  std::optional<int64_t> kept_tiles(const InputFile& slide, const std::function<Settings()>& own_settings) const;
  // Where the slide's new features go. An earlier file that has changed since it was written is set aside.
  Destination replace(const InputFile& slide, const Monitor& monitor);
  // Call it if every slide has succeeded.
  void finish() const;

 private:
  bool is_ours(const InputFile& slide) const;

  const OutputFolder& folder_;
  Settings settings_;
  Earlier earlier_;
  bool marked_;  // Whether a job with these settings has begun to overwrite.
};

// That of the first feature file that can be read, if there is one.
RecordedEncoder encoder_of_folder(const std::filesystem::path& folder);

Settings settings_of(const FeatureHeader& header, const std::filesystem::path& path);

// Whether an unfinished `extract --overwrite` has yet to replace this file by one with other settings.
bool awaits_replacement(const FeatureHeader& header, const std::filesystem::path& path);

}  // namespace milgrad
