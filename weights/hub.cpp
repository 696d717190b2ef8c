#include "milgrad/weights/hub.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "milgrad/weights/download.h"
#include "milgrad/weights/files/lock_file.h"
#include "milgrad/weights/files/mapped_file.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/hub_settings.h"
#include "milgrad/weights/load.h"

namespace milgrad {

namespace fs = std::filesystem;

namespace {

// Where a file's unfinished download, its lock and its commit are kept. No hub file's name starts with a dot.
fs::path download_file(const fs::path& cached, const std::string& suffix) {
  return cached.parent_path() / ".downloads" / (cached.filename().string() + suffix);
}

// A commit becomes part of paths and URLs, so anything but a hash is dropped.
std::string checked_commit(const std::string& commit) {
  return commit.find_first_not_of("0123456789abcdef") == std::string::npos ? commit : "";
}

std::string read_commit(const fs::path& path) {
  std::string commit;
  std::ifstream(path) >> commit;
  return checked_commit(commit);
}

// The hub ignores case, and a cache keeps the spelling that was asked for: one tool says UNI, and another uni.
std::vector<fs::path> entries_in_any_case(const fs::path& folder, const std::string& name) {
  std::vector<fs::path> entries = {folder / name};
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string found = entry.path().filename();
    if (found != name && ascii_lower_case(found) == ascii_lower_case(name)) entries.push_back(entry.path());
  }
  return entries;
}

// False for a missing file, and for a page that a proxy sent in its place.
bool holds_its_kind(const fs::path& path, const std::string& file) {
  std::error_code unreadable;
  if (fs::file_size(path, unreadable) == 0 || unreadable) return false;
  const MappedFile content(path);
  return file.ends_with(".json") ? nlohmann::json::accept(content.text()) : starts_as_weights(content.text());
}

std::optional<CachedFile> find_in_own_cache(const HubName& name, const std::string& commit) {
  const fs::path repository = name.repository;
  for (const fs::path& owner : entries_in_any_case(cache_folder() / "hub", repository.parent_path())) {
    for (const fs::path& model : entries_in_any_case(owner, repository.filename())) {
      const fs::path path = model / name.file;
      const std::string its_commit = read_commit(download_file(path, ".commit"));
      const bool of_another_commit = !commit.empty() && !its_commit.empty() && its_commit != commit;
      if (!of_another_commit && holds_its_kind(path, name.file)) return CachedFile{path, its_commit};
    }
  }
  return std::nullopt;
}

std::optional<CachedFile> find_in_client_cache(const HubName& name, const std::string& commit) {
  for (const fs::path& folder : entries_in_any_case(hub_client_cache(), hub_cache_folder_name(name.repository))) {
    const std::string snapshot = commit.empty() ? main_commit(folder) : commit;
    const fs::path path = folder / "snapshots" / snapshot / name.file;
    const bool readable = std::ifstream(path).is_open();  // A lab's shared cache can hold others' private files.
    if (readable && holds_its_kind(path, name.file)) return CachedFile{path, snapshot};
  }
  return std::nullopt;
}

HttpRequest hub_request(const HubName& name, const std::string& commit) {
  const std::string revision = commit.empty() ? "main" : commit;
  return {.name = name.repository + "/" + name.file,
          .url = fmt::format("{}/{}/resolve/{}/{}", hub_endpoint(), name.repository, revision, name.file),
          .token = hub_token()};
}

void require_sent(const std::string& name, long status) {
  require(status != kHttpUnauthorised && status != kHttpForbidden,
          "{}: access refused (HTTP {}). Check the name; for a gated or private model, accept its terms on the hub, "
          "then set HF_TOKEN or run `hf auth login`",
          name, status);
  if (status == kHttpNotFound) fail<NotOnHub>("{}: the hub has no such model or file (HTTP 404)", name);
  require(status == kHttpWholeFile, "{}: the hub answered HTTP {}; try again later", name, status);
}

// A proxy's page, or a cut that the server didn't announce, must not enter the cache.
void discard_unless_usable(const fs::path& downloaded, const HubName& name) {
  const bool is_json = name.file.ends_with(".json");
  try {
    require(holds_its_kind(downloaded, name.file), "it is not {}; a proxy may have sent a page of its own",
            is_json ? "JSON" : "a safetensors file or a PyTorch file");
    if (!is_json) read_weights(downloaded);
  } catch (const Error& error) {
    discard_download(downloaded);
    fail("{}/{}: the download can't be used: {}", name.repository, name.file, error.what());
  }
}

// Asks for the commit first and then for that commit's file, as the hub's own client does. So the file can't change
// in between, and its version is known on a mirror that tells it only to a HEAD request. Returns the commit.
std::string download_from_hub(const HubName& name, std::string commit, const fs::path& to,
                              const DownloadProgress& progress) {
  const HttpReply head = http_head(hub_request(name, commit));
  if (commit.empty()) commit = checked_commit(head.header("x-repo-commit"));
  const HttpRequest request = hub_request(name, commit);
  require_sent(request.name, download(request, file_version(head), to, progress));
  discard_unless_usable(to, name);
  return commit;
}

}  // namespace

fs::path cache_folder() {
  if (const std::string cache = environment_text("XDG_CACHE_HOME"); !cache.empty()) return cache + "/milgrad";
  require(!environment_text("HOME").empty(), "there is no place for the cache: set HOME or XDG_CACHE_HOME");
  return environment_text("HOME") + "/.cache/milgrad";
}

std::string main_commit(const fs::path& repository_folder) { return read_commit(repository_folder / "refs/main"); }

std::optional<CachedFile> find_cached(const HubName& name, const std::string& commit) {
  if (!is_plain_path(name.file)) fail<UsageError>("'{}' is not the name of a file in a hub repository", name.file);
  if (std::optional<CachedFile> own = find_in_own_cache(name, commit)) return own;
  return find_in_client_cache(name, commit);
}

CachedFile fetch_from_hub(const HubName& name, const std::string& commit, const DownloadProgress& progress) {
  if (const std::optional<CachedFile> found = find_cached(name, commit)) return *found;
  const std::string title = name.repository + "/" + name.file;
  CachedFile cached{.path = cache_folder() / "hub" / title};
  require(!hub_is_offline(), "{}: {}, and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download", title,
          exists(cached.path) ? "the cache holds something else in its place" : "not in the cache");

  fs::path unfinished = download_file(cached.path, "");
  const std::string folder = cached.path.parent_path();
  std::error_code error;
  fs::create_directories(unfinished.parent_path(), error);
  require(!error, "{}: cannot write in {}: {}", title, folder, error.message());
  const LockFile lock(download_file(cached.path, ".lock"));
  if (!lock.usable()) fail("{}: cannot write in {}: {}", title, folder, std::strerror(errno));
  const bool locked = lock.wait_for_turn();
  // Another process may have fetched it while this one waited.
  if (const std::optional<CachedFile> found = find_in_own_cache(name, commit)) return *found;
  // On a file system without locks, each process needs a file of its own, which no later one will continue.
  if (!locked) unfinished += fmt::format(".{}", std::random_device()());
  try {
    cached.commit = download_from_hub(name, commit, unfinished, progress);
  } catch (...) {
    if (!locked) discard_download(unfinished);
    throw;
  }
  write_whole(download_file(cached.path, ".commit"), cached.commit);
  write_whole(cached.path, [&](const fs::path& partial) { fs::rename(unfinished, partial); });
  discard_download(unfinished);
  return cached;
}

}  // namespace milgrad
