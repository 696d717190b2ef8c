#pragma once

#include <map>
#include <set>

#include "milgrad/tools/job/inputs.h"
#include "milgrad/tools/job/monitor.h"
#include "milgrad/tools/job/output_folder.h"

// One cohort, split among tasks that share an output folder and never talk to one another.
namespace milgrad {

struct Shard {
  int index = 0, count = 1;

  // From "I/N", or with "slurm" from the array that this process is a task of. Without text, it is the whole cohort.
  static Shard choose(const std::string& text);

  // This shard's part of the named jobs: from the largest down, each goes to the shard that has least.
  std::set<std::string> take(const std::map<std::string, uintmax_t>& sizes) const;
};

// A slide's or a tile's bytes on disk, and 0 if they can't be read.
uintmax_t stored_size(const std::filesystem::path& path);

using RowsById = std::map<std::string, std::string>;  // Each is a whole line of CSV.

// An output folder, held by one shard of a job or by a whole job.
class SharedFolder : public OutputFolder {
 public:
  // Only shards with equal `settings` work together.
  SharedFolder(const std::filesystem::path& folder, std::string command, Shard shard, const Settings& settings,
               Earlier earlier, const Monitor& monitor);

  // Drop what belongs to other shards. Call one of them before writing tables.
  std::set<std::string> take(const std::map<std::string, uintmax_t>& sizes);
  void keep_own(std::vector<InputFile>& inputs);

  enum class Written { kAsShardsEnd, kWhenAllHaveEnded };
  // Writes the table of these rows and the other shards', if there are any. Returns how many shards have not ended.
  int write_table(const std::string& name, const std::string& header, const RowsById& rows, Written when) const;

  // Records that this shard has ended, and says whether all have.
  bool end() const;

 private:
  std::string part(const std::string& name) const { return parts_ + name + "." + std::to_string(shard_.index); }

  Shard shard_;
  Settings settings_;
  const Monitor& monitor_;
  std::string parts_;  // Holds <table>.<shard> for the shards that split the same inputs in the same way.
};

}  // namespace milgrad
