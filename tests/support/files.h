#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "milgrad/kernels/error.h"

namespace milgrad {

inline std::filesystem::path test_data() {
  const char* folder = std::getenv("MILGRAD_TEST_DATA");
  return folder != nullptr ? folder : "../shared/data";
}

#define SKIP_WITHOUT_TEST_DATA() \
  if (!std::filesystem::exists(::milgrad::test_data())) GTEST_SKIP() << "set MILGRAD_TEST_DATA to run this test"

// Expects `statement` to throw an Error whose message holds `text`.
#define EXPECT_FAILS(statement, text) \
  EXPECT_THAT([&] { statement; }, ::testing::ThrowsMessage<::milgrad::Error>(::testing::HasSubstr(text)))

// A fresh folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "milgrad-XXXXXX";
    require(mkdtemp(pattern.data()) != nullptr, "cannot create {}", pattern);
    path_ = pattern;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace milgrad
