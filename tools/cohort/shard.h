#pragma once

#include <map>
#include <set>

#include "milgrad/tools/cohort/folder_lock.h"
#include "milgrad/tools/cohort/inputs.h"
#include "milgrad/tools/cohort/monitor.h"

// One cohort, split among tasks that share an output folder and never talk to one another.
namespace milgrad {

struct Shard {
  int index = 0, count = 1;

  // From "I/N". Without text, from the Slurm array that this process is a task of, unless `inputs` is a single file:
  // the array has then split the cohort by itself.
  static Shard choose(const std::string& text, const std::vector<std::filesystem::path>& inputs);

  // This shard's part of the named jobs: from the largest down, each goes to the shard that has least.
  std::set<std::string> take(const std::map<std::string, uintmax_t>& sizes) const;
};

// A slide's or a tile's bytes on disk, and 0 if they can't be read.
uintmax_t stored_size(const std::filesystem::path& path);

using RowsById = std::map<std::string, std::string>;  // Each is a whole line of CSV.

// An output folder, held by one shard of a job or by a whole job.
class SharedFolder {
 public:
  // Only shards with equal `settings` work together.
  SharedFolder(std::filesystem::path folder, Shard shard, Settings settings, bool overwrite, const Monitor& monitor);

  const std::filesystem::path& path() const { return folder_; }

  // Drop what belongs to other shards. Call one of them before writing tables.
  std::set<std::string> take(const std::map<std::string, uintmax_t>& sizes);
  void keep_own(std::vector<InputFile>& inputs);

  enum class Written { kAsShardsEnd, kWhenAllHaveEnded };
  // Writes the table of these rows and the other shards', if there are any. Returns how many shards have not ended.
  int write_table(const std::string& name, const std::string& header, const RowsById& rows, Written when) const;

  // Records that this shard has ended, and says whether all have.
  bool end() const;

 private:
  std::filesystem::path part(const std::string& name) const {
    return parts_ / (name + "." + std::to_string(shard_.index));
  }

  std::filesystem::path folder_;
  Shard shard_;
  Settings settings_;
  const Monitor& monitor_;
  FolderLock lock_;
  std::filesystem::path parts_;  // Holds <table>.<shard> for the shards that split the same inputs in the same way.
};

}  // namespace milgrad
