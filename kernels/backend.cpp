#include "milgrad/kernels/backend.h"

#include <omp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>

#include "milgrad/kernels/error.h"

namespace milgrad {

std::shared_ptr<void> allocate_host(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kCacheLine = 64;
  void* data = nullptr;
  if (bytes < kHugePage) {
    require(posix_memalign(&data, kCacheLine, std::max<size_t>(bytes, 1)) == 0, "out of memory");
    return {data, std::free};
  }
  // Mapped directly, so that it goes back to the system when released, and in huge pages, which spare the TLB.
  const size_t mapped = bytes + 2 * kHugePage;
  data = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(data != MAP_FAILED, "out of memory: {} MB more were needed", bytes >> 20);
  const std::shared_ptr<void> owner(data, [mapped](void* start) { munmap(start, mapped); });
  size_t room = mapped;
  std::align(kHugePage, bytes, data, room);
  madvise(data, bytes, MADV_HUGEPAGE);
  return {owner, data};
}

size_t Backend::free_memory() {
  size_t available = sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream system("/proc/meminfo");  // Unlike the figure above, this one counts the cache that can be dropped.
  for (std::string word; system >> word;) {
    if (word == "MemAvailable:" && system >> available) available <<= 10;
  }
  size_t mapped = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  const auto left_of = [](size_t limit, size_t pages) {
    return limit - std::min<size_t>(limit, pages * getpagesize());
  };
  // Under ulimit -v, threads and the allocator reserve far more than they use, so half is left to them.
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0)
    available = std::min(available, left_of(limit.rlim_cur, mapped) / 2);
  // A container's or a batch job's limit is that of the process's control group, or of one above it.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    for (std::string group = line.substr(line.find('/')) + "/"; !group.empty();) {
      group.resize(group.rfind('/'));
      std::ifstream file(unified ? "/sys/fs/cgroup" + group + "/memory.max"
                                 : "/sys/fs/cgroup/memory" + group + "/memory.limit_in_bytes");
      if (size_t limit = 0; file >> limit) available = std::min(available, left_of(limit, resident));
    }
  }
  return available;
}

void Backend::upload(void* device, const void* host, size_t bytes) { std::memcpy(device, host, bytes); }
void Backend::download(void* host, const void* device, size_t bytes) { std::memcpy(host, device, bytes); }

std::function<void()> Backend::record(const std::function<void()>& /*work*/) {
  fail("{} can't record ops", info_.name);
}

int cpu_threads() { return omp_get_max_threads(); }
void set_cpu_threads(int threads) { omp_set_num_threads(threads); }

}  // namespace milgrad
