#include "milgrad/tools/job/checksum.h"

#include <xxhash.h>
#ifdef MILGRAD_XXH_DISPATCH
#include <xxh_x86dispatch.h>  // The same functions, with the CPU's widest vectors.
#endif

#include <fstream>
#include <vector>

#include "milgrad/kernels/error.h"

namespace milgrad {

Checksum::Checksum() : state_(XXH3_createState(), XXH3_freeState) {
  require(state_ != nullptr, "out of memory");
  XXH3_64bits_reset(state_.get());
}

void Checksum::add(std::span<const std::byte> bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }

std::string Checksum::text() const { return fmt::format("{:016x}", XXH3_64bits_digest(state_.get())); }

std::string file_checksum(const std::filesystem::path& path) {
  constexpr size_t kBlockBytes = 1 << 16;
  std::ifstream file(path, std::ios::binary);
  std::vector<char> block(kBlockBytes);
  Checksum checksum;
  while (file) {
    const auto count = file.read(block.data(), kBlockBytes).gcount();
    checksum.add(std::as_bytes(std::span(block).first(count)));
  }
  return file.eof() ? checksum.text() : "";
}

}  // namespace milgrad
