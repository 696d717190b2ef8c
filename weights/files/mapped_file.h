#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace milgrad {

// A read-only view of a whole file. Copies share the mapping, which lasts as long as any copy of `owner`.
struct MappedFile {
  explicit MappedFile(const std::filesystem::path& path);

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

// If `owner` is a mapped file's, takes the pages that were read out of the process's memory. They can be read again.
void release_mapped_pages(const std::shared_ptr<const void>& owner);

}  // namespace milgrad
