#pragma once

#include <filesystem>
#include <string>

namespace milgrad {

// For a file of ours that someone may have edited, before it is replaced: gives it a second name under .kept/, where
// nothing is ever replaced or deleted. Returns that name. Names are paths from the folder.
std::string keep_copy(const std::filesystem::path& folder, const std::string& name);

}  // namespace milgrad
