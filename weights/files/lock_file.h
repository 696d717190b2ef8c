#pragma once

#include <cstdint>
#include <filesystem>

namespace milgrad {

// A file whose bytes serve as locks between threads, processes and the nodes of a cluster. They end with this object,
// or with its process, however that ends.
class LockFile {
 public:
  // Creates the file if it is missing, and leaves its content alone.
  explicit LockFile(const std::filesystem::path& path);
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile();

  bool usable() const { return descriptor_ >= 0; }
  bool is_at(const std::filesystem::path& path) const;

  // False if the file system has no locks.
  bool wait_for_turn() const;
  enum class Hold { kAlone, kShared };
  // False only if another holds one of these bytes. A count of 0 means all from `first` on.
  bool take(int64_t first, int64_t count, Hold hold = Hold::kAlone) const;
  bool others_hold(int64_t first, int64_t count) const;

 private:
  int descriptor_;
};

}  // namespace milgrad
