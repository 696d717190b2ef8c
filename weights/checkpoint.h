#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "milgrad/weights/hub.h"
#include "milgrad/weights/state_dict.h"

namespace milgrad {

// The files of one set of weights: a single file, or an index and its shards.
class Checkpoint {
 public:
  // Takes a file, a folder that is a copy of a repository, or a hub name. Downloads the files that are missing.
  explicit Checkpoint(const std::string& name_or_path, const DownloadProgress& progress = {});

  // With the tensors named as they were saved.
  StateDict read() const;

  // All that read() depends on.
  std::vector<std::filesystem::path> files() const;

  // Where another file of the same folder or repository is. Only the first downloads it. The path may not exist.
  std::filesystem::path fetch_beside(const std::string& file) const;
  std::filesystem::path find_beside(const std::string& file) const;

 private:
  void find_shards(const std::string& index_name, const std::string& commit, const DownloadProgress& progress);

  struct Shard {
    std::filesystem::path path;
    std::vector<std::string> tensors;
  };

  std::string source_;                   // For messages.
  std::string repository_;               // Empty for local files.
  std::filesystem::path file_;           // The single file, or the index.
  std::map<std::string, Shard> shards_;  // By their names in the index.
};

}  // namespace milgrad
