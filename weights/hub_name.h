#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace milgrad {

// The files in which a repository keeps its model, in the order in which they are looked for.
inline constexpr std::array<std::string_view, 4> kUsualWeightFiles = {
    "model.safetensors", "pytorch_model.bin", "model.safetensors.index.json", "pytorch_model.bin.index.json"};

// A repository on Hugging Face, or one of its files.
struct HubName {
  std::string repository;  // owner/model
  std::string file;        // Empty if none was named.

  std::string text() const;  // owner/model, or owner/model:file
};

// Reads owner/model[:file], the same after timm's "hf-hub:" or "hf_hub:", or a huggingface.co URL of the main branch.
std::optional<HubName> parse_hub_name(std::string_view text);

// What a path in milgrad's cache or in the hub's own stands for. It goes by the path's spelling alone.
std::optional<HubName> hub_name_of_cached(const std::filesystem::path& path);

// The name of a repository's folder in the hub's own cache: models--owner--model.
std::string hub_cache_folder_name(const std::string& repository);

// Such a path needs no escaping in a URL, and stays inside the folder that it is appended to.
bool is_plain_path(const std::string& path);

// The hub's names and HTTP's headers ignore the case of ASCII letters.
std::string ascii_lower_case(std::string_view text);

}  // namespace milgrad
