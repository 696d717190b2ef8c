#include "milgrad/weights/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

struct Mapping {
  void* start;
  size_t size;
  void operator()(const void* /*start*/) const { munmap(start, size); }
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  require(!error, "{}: cannot read: {}", path.string(), error.message());
  require(size > 0, "{}: the file is empty", path.string());
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = file < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  const int problem = errno;
  if (file >= 0) close(file);
  require(start != MAP_FAILED, "{}: cannot read: {}", path.string(), std::strerror(problem));
  bytes = {static_cast<const std::byte*>(start), size};
  owner = {start, Mapping{start, size}};
}

void release_mapped_pages(const std::shared_ptr<const void>& owner) {
  if (const auto* mapping = std::get_deleter<Mapping>(owner)) madvise(mapping->start, mapping->size, MADV_DONTNEED);
}

}  // namespace milgrad
