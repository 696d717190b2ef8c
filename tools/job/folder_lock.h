#pragma once

#include <vector>

#include "milgrad/tools/job/settings.h"
#include "milgrad/weights/files/lock_file.h"

namespace milgrad {

// Keeps other jobs out of an output folder, or fails at once if one is there. Jobs that take different
// `parts` of the work, such as folds or shards, can share a folder if their `settings` are equal.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder, const Settings& settings = {},
                      const std::vector<int>& parts = {});

  // Takes one more part. False if another job has it.
  bool take(int part) const { return file_.take(part, 1); }

 private:
  LockFile file_;
};

}  // namespace milgrad
