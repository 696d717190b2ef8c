#include "milgrad/weights/checkpoint.h"

#include <nlohmann/json.hpp>

#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/load.h"

namespace milgrad {

namespace fs = std::filesystem;

namespace {

constexpr uintmax_t kMostIndexBytes = 16 << 20;

fs::path usual_file_in(fs::path folder) {
  const std::string commit = main_commit(folder);
  if (!commit.empty()) folder = folder / "snapshots" / commit;  // A repository's folder in the hub client's cache.
  for (const std::string_view file : kUsualWeightFiles) {
    if (exists(folder / file)) return folder / file;
  }
  fail("{}: holds no model.safetensors, no pytorch_model.bin and no index of shards", folder.string());
}

// The caches come first, so that what was fetched once needs no network.
std::string usual_file_on_hub(const std::string& repository, const DownloadProgress& progress) {
  for (const std::string_view file : kUsualWeightFiles) {
    if (find_cached({repository, std::string(file)})) return std::string(file);
  }
  for (const std::string_view file : kUsualWeightFiles) {
    try {
      fetch_from_hub({repository, std::string(file)}, "", progress);
      return std::string(file);
    } catch (const NotOnHub&) {
      continue;
    }
  }
  fail("{}: the hub has no such model, or its weights are in a file that you must name, as in {}:FILE (HTTP 404)",
       repository, repository);
}

// runs/model.safetensors has the form of a hub name, but it is a file that is missing.
bool is_meant_as_file(const fs::path& name) {
  const std::string extension = name.extension();
  return extension == ".safetensors" || extension == ".pt" || extension == ".pth" || extension == ".bin" ||
         extension == ".json";
}

// The shard of each tensor.
std::map<std::string, std::string> read_shard_index(const fs::path& path) {
  try {
    return nlohmann::json::parse(read_whole(path, kMostIndexBytes)).at("weight_map");
  } catch (const nlohmann::json::exception& error) {
    fail("{}: not an index of shards: {:.200}", path.string(), error.what());
  }
}

}  // namespace

Checkpoint::Checkpoint(const std::string& name_or_path, const DownloadProgress& progress) {
  std::error_code unreadable;
  if (fs::exists(name_or_path, unreadable)) {
    file_ = fs::is_directory(name_or_path) ? usual_file_in(name_or_path) : fs::path(name_or_path);
    source_ = file_.string();
    find_shards(file_.filename(), "", progress);
    return;
  }
  std::optional<HubName> name = parse_hub_name(name_or_path);
  require(name && !is_meant_as_file(name->repository),
          "{}: no such file, and not a hub name such as timm/resnet50.tv_in1k", name_or_path);
  if (name->file.empty()) name->file = usual_file_on_hub(name->repository, progress);
  const CachedFile cached = fetch_from_hub(*name, "", progress);
  source_ = name_or_path;
  repository_ = name->repository;
  file_ = cached.path;
  // Shards come from the index's commit, in case the repository changes between two runs of a broken download.
  find_shards(name->file, cached.commit, progress);
}

void Checkpoint::find_shards(const std::string& index_name, const std::string& commit,
                             const DownloadProgress& progress) {
  if (!index_name.ends_with(".index.json")) return;
  for (const auto& [tensor, shard] : read_shard_index(file_)) {
    require(fs::path(shard).filename() == shard, "{}: its shard '{}' is not a file beside it", file_.string(), shard);
    shards_[shard].tensors.push_back(tensor);
  }
  require(!shards_.empty(), "{}: lists no tensors", file_.string());
  for (auto& [name, shard] : shards_) {
    if (repository_.empty()) {
      shard.path = file_.parent_path() / name;
    } else {
      const std::string file = fs::path(index_name).replace_filename(name);
      shard.path = fetch_from_hub({repository_, file}, commit, progress).path;
    }
  }
}

StateDict Checkpoint::read() const {
  StateDict whole = shards_.empty() ? read_weights(file_) : StateDict();
  whole.source = source_;
  for (const auto& [name, shard] : shards_) {
    StateDict part = read_weights(shard.path);
    for (const std::string& tensor : shard.tensors) {
      require(part.tensors.contains(tensor), "{}: has no tensor '{}', though the index puts it there",
              shard.path.string(), tensor);
    }
    require(part.tensors.size() == shard.tensors.size(), "{}: has tensors that the index doesn't put there",
            shard.path.string());
    whole.tensors.merge(part.tensors);
    whole.metadata.merge(part.metadata);
  }
  return whole;
}

std::vector<fs::path> Checkpoint::files() const {
  std::vector<fs::path> all = {file_};
  for (const auto& [name, shard] : shards_) all.push_back(shard.path);
  return all;
}

fs::path Checkpoint::fetch_beside(const std::string& file) const {
  return repository_.empty() ? find_beside(file) : fetch_from_hub({repository_, file}).path;
}

fs::path Checkpoint::find_beside(const std::string& file) const {
  if (repository_.empty()) return file_.parent_path() / file;
  const std::optional<CachedFile> cached = find_cached({repository_, file});
  return cached ? cached->path : fs::path();
}

}  // namespace milgrad
