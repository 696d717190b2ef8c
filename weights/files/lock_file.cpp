#include "milgrad/weights/files/lock_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace milgrad {
namespace {

constexpr mode_t kReadWriteForAll = 0666;  // The umask narrows it.

struct flock byte_range(int64_t first, int64_t count, short type = F_WRLCK) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = count};
}

}  // namespace

LockFile::LockFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kReadWriteForAll)) {}

LockFile::~LockFile() {
  if (usable()) close(descriptor_);
}

bool LockFile::is_at(const std::filesystem::path& path) const {
  struct stat held = {}, named = {};
  return fstat(descriptor_, &held) == 0 && stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

bool LockFile::wait_for_turn() const {
  constexpr int64_t kTurnByte = int64_t{1} << 60;  // Beyond any content, since on SMB a lock also bars writing.
  auto range = byte_range(kTurnByte, 1);
  return TEMP_FAILURE_RETRY(fcntl(descriptor_, F_OFD_SETLKW, &range)) == 0;
}

bool LockFile::take(int64_t first, int64_t count, Hold hold) const {
  auto range = byte_range(first, count, hold == Hold::kShared ? F_RDLCK : F_WRLCK);
  return fcntl(descriptor_, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool LockFile::others_hold(int64_t first, int64_t count) const {
  auto range = byte_range(first, count);
  return fcntl(descriptor_, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

}  // namespace milgrad
