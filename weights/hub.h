#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace milgrad {

// Bytes so far, and in all (0 while unknown). Throwing from it cancels the download.
using DownloadProgress = std::function<void(int64_t done, int64_t total)>;

// $XDG_CACHE_HOME/milgrad, or ~/.cache/milgrad.
std::filesystem::path cache_folder();

// Whether `name` has the form owner/model.
bool is_hub_name(const std::string& name);

// The cached copy of a file of a Hugging Face repository, downloaded first if there is none. Honours HF_ENDPOINT,
// HF_TOKEN and HF_HUB_OFFLINE.
std::filesystem::path fetch_from_hub(const std::string& repository, const std::string& file = "model.safetensors",
                                     const DownloadProgress& progress = {});

}  // namespace milgrad
