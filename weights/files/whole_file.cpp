#include "milgrad/weights/files/whole_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>
#include <random>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/files/lock_file.h"

namespace milgrad {

namespace fs = std::filesystem;

namespace {

// The one temporary name of a file, so that what a killed process left is used up by the next attempt. Writers of the
// same file take turns.
struct PartialFile {
  explicit PartialFile(const fs::path& whole) : path(whole.string() + ".partial") {
    for (;;) {
      lock.emplace(path);
      if (!lock->usable()) fail("{}: cannot write: {}", whole.string(), std::strerror(errno));
      if (!lock->wait_for_turn()) {  // This file system has no locks.
        fs::remove(path);
        path = fmt::format("{}.{}.partial", whole.string(), std::random_device()());
        return;
      }
      if (lock->is_at(path)) return;  // Otherwise the writer before us has renamed it.
    }
  }

  fs::path path;
  std::optional<LockFile> lock;
};

}  // namespace

void write_whole(const Destination& destination, const std::function<void(const fs::path&)>& write) {
  const fs::path& path = destination.path;
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  require(!error, "{}: cannot create its folder: {}", path.string(), error.message());
  const PartialFile held(path);
  const fs::path& partial = held.path;
  try {
    write(partial);
    const int file = open(partial.c_str(), O_RDONLY | O_CLOEXEC);
    const int problem = file >= 0 && fsync(file) == 0 ? 0 : errno;
    if (file >= 0) close(file);
    require(problem == 0, "{}: cannot write: {}", path.string(), std::strerror(problem));
    if (destination.approve) destination.approve(partial);
    fs::rename(partial, path, error);
    require(!error, "{}: cannot write: {}", path.string(), error.message());
  } catch (...) {
    fs::remove(partial, error);
    throw;
  }
}

void write_whole(const Destination& destination, std::string_view content) {
  write_whole(destination, [&](const fs::path& partial) {
    std::ofstream out(partial, std::ios::binary);
    out << content;
    out.close();
    if (!out) fail("{}: cannot write: {}", destination.path.string(), std::strerror(errno));
  });
}

std::string file_start(const fs::path& path) {
  constexpr size_t kBytes = 4096;
  std::error_code unreadable;
  if (!is_regular_file(path, unreadable)) return "";
  std::string start(kBytes, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), kBytes).gcount());
  return start;
}

std::string read_whole(const fs::path& path, uintmax_t max_bytes) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  require(!error, "{}: cannot read: {}", path.string(), error.message());
  require(size <= max_bytes, "{}: {} bytes is over the limit of {} for this kind of file", path.string(), size,
          max_bytes);
  std::string content(size, '\0');
  std::ifstream in(path, std::ios::binary);
  if (!in.read(content.data(), std::ssize(content))) fail("{}: cannot read: {}", path.string(), std::strerror(errno));
  return content;
}

}  // namespace milgrad
