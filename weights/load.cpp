#include "milgrad/weights/load.h"

#include "milgrad/kernels/error.h"
#include "milgrad/weights/mapped_file.h"
#include "milgrad/weights/names.h"
#include "milgrad/weights/pytorch.h"
#include "milgrad/weights/safetensors.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {

StateDict read_weights(const std::filesystem::path& path) {
  const MappedFile file(path);
  if (starts_as_pytorch(file.text())) return read_pytorch(path);
  require(!file.text().starts_with("version https://git-lfs"),
          "{}: a Git LFS pointer, not the weights; run git lfs pull", path.string());
  require(file.text().size() > 8 && file.text()[8] == '{', "{}: neither a safetensors nor a PyTorch file",
          path.string());
  return read_safetensors(path);
}

StateDict load_weights(const std::string& name_or_path, const DownloadProgress& progress) {
  std::error_code unreadable;
  if (std::filesystem::path path = name_or_path; exists(path, unreadable)) {
    if (is_directory(path))
      path /= exists(path / "pytorch_model.bin") && !exists(path / "model.safetensors") ? "pytorch_model.bin"
                                                                                        : "model.safetensors";
    StateDict state = canonical_names(read_weights(path));
    add_vit_settings(state, [&](const char* name) { return path.parent_path() / name; });
    return state;
  }
  const size_t colon = name_or_path.find(':');
  const std::string repository = name_or_path.substr(0, colon);
  const std::string extension = std::filesystem::path(repository).extension();
  const bool meant_as_file =
      extension == ".safetensors" || extension == ".pt" || extension == ".pth" || extension == ".bin";
  require(is_hub_name(repository) && !meant_as_file,
          "{}: no such file, and not a hub name such as timm/resnet50.tv_in1k", name_or_path);
  const std::string file = colon == std::string::npos ? "model.safetensors" : name_or_path.substr(colon + 1);
  StateDict state = read_weights(fetch_from_hub(repository, file, progress));
  state.source = name_or_path;
  state = canonical_names(state);
  add_vit_settings(state, [&](const char* name) { return fetch_from_hub(repository, name); });
  return state;
}

}  // namespace milgrad
