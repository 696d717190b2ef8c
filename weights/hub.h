#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "milgrad/kernels/error.h"
#include "milgrad/weights/http.h"
#include "milgrad/weights/hub_name.h"

namespace milgrad {

// $XDG_CACHE_HOME/milgrad, or ~/.cache/milgrad.
std::filesystem::path cache_folder();

class NotOnHub : public Error {
 public:
  using Error::Error;
};

struct CachedFile {
  std::filesystem::path path;
  std::string commit;  // The repository's commit when the file was downloaded. Empty if it is not known.
};

// A JSON or weights file in milgrad's cache, or else in the hub client's. An empty `commit` means the main branch.
std::optional<CachedFile> find_cached(const HubName& name, const std::string& commit = "");

// The same, downloaded into milgrad's cache first if neither has it.
CachedFile fetch_from_hub(const HubName& name, const std::string& commit = "", const DownloadProgress& progress = {});

// The commit of the main branch, for a repository's folder in the hub client's cache. Empty if it has none.
std::string main_commit(const std::filesystem::path& repository_folder);

}  // namespace milgrad
