#include "milgrad/tools/job/folder_lock.h"

#include "milgrad/kernels/error.h"

namespace milgrad {

// The first bytes stand for the parts. One of those after them stands for the settings.
FolderLock::FolderLock(const std::filesystem::path& folder, const Settings& settings, const std::vector<int>& parts)
    : file_(folder / ".lock") {
  constexpr int64_t kParts = int64_t{1} << 32;
  bool alone = !parts.empty() || file_.take(0, kParts);
  for (const int part : parts) alone = alone && file_.take(part, 1);
  require(alone,
          "{}: another milgrad is writing here; wait for it, choose another --out, or give each task its --shard or "
          "--only-fold",
          folder.string());
  constexpr int kHexDigits = 12, kHexBase = 16;
  const int64_t ours =
      kParts + 1 + std::stoll(digest(settings_to_json(settings)).substr(0, kHexDigits), nullptr, kHexBase);
  file_.take(ours, 1, LockFile::Hold::kShared);
  require(!file_.others_hold(kParts, ours - kParts) && !file_.others_hold(ours + 1, 0),
          "{}: another milgrad is writing here with other settings; choose another --out", folder.string());
}

}  // namespace milgrad
