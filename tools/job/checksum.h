#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

struct XXH3_state_s;

namespace milgrad {

// XXH3's 64 bits, of bytes that come in any number of pieces.
class Checksum {
 public:
  Checksum();
  void add(std::span<const std::byte> bytes);
  std::string text() const;  // 16 hexadecimal digits.

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

// Empty if the file can't be read.
std::string file_checksum(const std::filesystem::path& path);

}  // namespace milgrad
