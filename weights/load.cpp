#include "milgrad/weights/load.h"

#include "milgrad/kernels/error.h"
#include "milgrad/weights/checkpoint.h"
#include "milgrad/weights/files/mapped_file.h"
#include "milgrad/weights/names.h"
#include "milgrad/weights/pytorch.h"
#include "milgrad/weights/safetensors.h"
#include "milgrad/weights/vit_files.h"

namespace milgrad {

bool starts_as_weights(std::string_view bytes) {
  constexpr size_t kLengthBytes = 8;  // In a safetensors file, a JSON object follows its own length.
  return starts_as_pytorch(bytes) || (bytes.size() > kLengthBytes && bytes[kLengthBytes] == '{');
}

StateDict read_weights(const std::filesystem::path& path) {
  const MappedFile file(path);
  require(!file.text().starts_with("version https://git-lfs"),
          "{}: a Git LFS pointer, not the weights; run git lfs pull", path.string());
  require(starts_as_weights(file.text()), "{}: neither a safetensors nor a PyTorch file", path.string());
  return starts_as_pytorch(file.text()) ? read_pytorch(path) : read_safetensors(path);
}

StateDict load_weights(const std::string& name_or_path, const DownloadProgress& progress) {
  const Checkpoint checkpoint(name_or_path, progress);
  StateDict state = canonical_names(checkpoint.read());
  add_vit_settings(state, checkpoint, VitConfigs::kRequired);
  return state;
}

}  // namespace milgrad
