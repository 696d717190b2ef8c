#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace milgrad {

struct UnrecordedOutput {
  std::string command, name;
};

// Our files in a folder that has no ledger: one that milgrad 0.1.0 wrote, or a copy without the hidden files. They are
// known by name, content and company, and come in the order in which a job writes them. Feature files are left out,
// since each says who wrote it.
std::vector<UnrecordedOutput> unrecorded_outputs(const std::filesystem::path& folder);

}  // namespace milgrad
