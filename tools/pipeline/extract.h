#pragma once

#include "milgrad/tools/features/slide_encoder.h"
#include "milgrad/tools/job/shard.h"

namespace milgrad {

struct ExtractOptions {
  std::vector<std::filesystem::path> slides;  // Files or folders.
  std::filesystem::path out;
  EncoderOptions encoder;
  CuttingOptions cutting;
  ComputeOptions compute;
  bool overwrite = false;
  Shard shard;
  // Called at the end, if no other shard is still to end.
  std::function<void(const OutputFolder&)> when_whole = [](const OutputFolder&) {};
};

// Writes <slide>.h5, tissue/<slide>.jpg and status.csv, keeping the feature files that are there already. Refuses a
// folder that holds features made with other settings. Returns how many slides failed.
int extract_features(const ExtractOptions& options, const Monitor& monitor);

}  // namespace milgrad
