#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct zip;

#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& path);

  std::string first_name() const;
  bool has(const std::string& name) const;
  // The entry's bytes, with their checksum verified. Refuses one over `max_bytes` without unpacking it.
  std::string read(const std::string& name, uint64_t max_bytes) const;

 private:
  std::string source_;
  std::shared_ptr<zip> archive_;
};

bool starts_as_zip(std::string_view bytes);

// Stores (name, bytes) entries in order, without compression. Whole or absent; equal entries give equal bytes.
void write_zip(const Destination& destination, const std::vector<std::pair<std::string, std::string_view>>& entries);

}  // namespace milgrad
