#include "milgrad/engine/tensor.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/cohort/packed_model.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/names.h"
#include "milgrad/weights/pytorch.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

void refuse_to_replace(const std::filesystem::path& out, bool overwrite) {
  if (exists(out) && !overwrite) fail<UsageError>("{}: exists; choose another --out, or add --overwrite", out.string());
}

}  // namespace

int fetch_weights_command(CommandLine& line, const Monitor& monitor) {
  std::string name = "timm/resnet50.tv_in1k";
  line.option("name", &name, "owner/model, or owner/model:file");
  line.parse("milgrad weights fetch timm/resnet50.a1_in1k");
  const StateDict weights = load_weights(name, monitor.downloading());
  fmt::print("{} is ready for offline use, with the fingerprint {}\n", name, fingerprint(weights));
  return 0;
}

int convert_weights_command(CommandLine& line, const Monitor& monitor) {
  std::string source;
  std::filesystem::path out;
  bool for_clam = false, overwrite = false;
  line.required("weights", &source, "A hub name or a file");
  line.required("--out", &out, "A .safetensors file, or a .pt or .pth file for PyTorch");
  line.option("--clam-names", &for_clam, "Name a MIL head's tensors as CLAM's own code does");
  line.option("--overwrite", &overwrite, "Replace the file");
  line.parse("milgrad weights convert run/folds/fold1.safetensors --clam-names --out s_0_checkpoint.pt");
  const bool for_pytorch = out.extension() == ".pt" || out.extension() == ".pth";
  if (!for_pytorch && out.extension() != ".safetensors")
    fail<UsageError>("--out must end in .safetensors, .pt or .pth");
  refuse_to_replace(out, overwrite);
  StateDict weights = load_weights(source, monitor.downloading());
  if (for_clam) weights = clam_names(weights);
  for_pytorch ? write_pytorch(out, weights) : write_safetensors(out, weights);
  fmt::print("{}: {} tensors\n", out.string(), weights.tensors.size());
  return 0;
}

int pack_weights_command(CommandLine& line, const Monitor& monitor) {
  std::filesystem::path source, out;
  EncoderOptions encoder;
  TilingOptions tiling;
  bool overwrite = false;
  line.required("model", &source, "A model.safetensors, its run's folder, or a CLAM checkpoint");
  line.required("--out", &out, "The .safetensors file to write");
  line.option("--overwrite", &overwrite, "Replace the file");
  add_encoder_options(line, encoder);
  add_tiling_options(line, tiling);
  line.parse("milgrad weights pack run --out packed.safetensors");
  if (out.extension() != ".safetensors") fail<UsageError>("--out must end in .safetensors");
  refuse_to_replace(out, overwrite);
  const Model packed = pack_encoder(load_model(source), encoder, tiling, monitor);
  save_model(out, packed);
  fmt::print("{}: the model and its {} encoder, {} MB\n", out.string(), packed.info.identity.encoder,
             file_size(out) / 1'000'000);
  return 0;
}

int inspect_weights_command(CommandLine& line, const Monitor& monitor) {
  std::string source;
  line.required("weights", &source, "A hub name or a file");
  line.parse("milgrad weights inspect run/model.safetensors");
  const StateDict weights = load_weights(source, monitor.downloading());
  int64_t values = 0;
  for (const auto& [name, tensor] : weights.tensors) {
    fmt::print("{:<48} {:<5} {}\n", name, type_name(tensor.type), to_string(tensor.shape));
    values += tensor.count();
  }
  for (const auto& [name, value] : weights.metadata) fmt::print("{}: {}\n", name, value);
  fmt::print("{} tensors, {} values, fingerprint {}\n", weights.tensors.size(), values, fingerprint(weights));
  return 0;
}

}  // namespace milgrad
