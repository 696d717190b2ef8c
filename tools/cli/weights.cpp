#include "milgrad/engine/tensor.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/inference/packed_model.h"
#include "milgrad/weights/encoders.h"
#include "milgrad/weights/load_encoder.h"
#include "milgrad/weights/names.h"
#include "milgrad/weights/pytorch.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

void refuse_to_replace(const std::filesystem::path& out, bool overwrite) {
  if (!exists(symlink_status(out))) return;
  const std::filesystem::path above = absolute(out).parent_path();
  const bool of_a_run = out.filename() == "model.safetensors"
                            ? exists(above / "settings.json")
                            : above.filename() == "folds" && exists(above / "../settings.json");
  if (of_a_run) fail<UsageError>("{}: is a result of `milgrad train`; choose another --out", out.string());
  const std::string start = file_start(out);
  if (!is_our_safetensors(start) && !is_our_pytorch(start))
    fail<UsageError>("{}: is not a file that milgrad wrote, so it won't replace it; move it, or choose another --out",
                     out.string());
  if (!overwrite) fail<UsageError>("{}: exists; choose another --out, or add --overwrite", out.string());
}

// Files are compared, not their names, so that a link or another spelling of the path is caught too.
void refuse_to_replace_inputs(const std::filesystem::path& out, const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) {
    std::error_code missing;
    if (equivalent(out, input, missing)) {
      fail<UsageError>("{}: is this command's own input; choose another --out", out.string());
    }
  }
}

}  // namespace

int fetch_weights_command(CommandLine& line, const Monitor& monitor) {
  std::string name = "resnet50";
  line.option("name", &name, "An encoder's name, owner/model, or owner/model:file");
  line.parse("milgrad weights fetch uni");
  // A folder that happens to have an encoder's name must not stand in for the download.
  const std::string source = is_known_encoder(name) ? default_encoder_weights(name) : name;
  const StateDict weights = load_with_conventions(source, "", monitor.downloading());
  fmt::print("{} is ready for offline use, with the fingerprint {}\n", name, fingerprint(weights));
  return 0;
}

int convert_weights_command(CommandLine& line, const Monitor& monitor) {
  std::string source;
  std::string encoder;
  std::filesystem::path out;
  bool for_clam = false, overwrite = false;
  line.required("weights", &source, "An encoder's name, a hub name, a file or a folder");
  line.required("--out", &out, "A .safetensors file, or a .pt or .pth file for PyTorch");
  line.option("--encoder", &encoder, "The encoder whose conventions a file or a folder needs");
  line.option("--clam-names", &for_clam, "Name a MIL head's tensors as CLAM's own code does");
  line.option("--overwrite", &overwrite, "Replace the file, if milgrad wrote it");
  line.parse("milgrad weights convert run/folds/fold1.safetensors --clam-names --out s_0_checkpoint.pt");
  const bool for_pytorch = out.extension() == ".pt" || out.extension() == ".pth";
  if (!for_pytorch && out.extension() != ".safetensors")
    fail<UsageError>("--out must end in .safetensors, .pt or .pth");
  refuse_to_replace(out, overwrite);
  StateDict weights = load_with_conventions(source, encoder, monitor.downloading());
  refuse_to_replace_inputs(out, files_of_weights(source));
  if (for_clam && has_scale(weights)) fail<UsageError>("{}: predicts no classes, so CLAM's code can't run it", source);
  if (for_clam) weights = clam_names(weights);
  if (for_pytorch) {
    write_pytorch(out, weights);
  } else {
    write_safetensors(out, weights);
  }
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
  line.option("--overwrite", &overwrite, "Replace the file, if milgrad wrote it");
  add_encoder_options(line, encoder);
  add_tiling_options(line, tiling);
  line.parse("milgrad weights pack run --out packed.safetensors");
  if (out.extension() != ".safetensors") fail<UsageError>("--out must end in .safetensors");
  refuse_to_replace(out, overwrite);
  const Model model = load_model(source);
  refuse_to_replace_inputs(out, {model.weights.source});
  const Model packed = pack_encoder(model, encoder, tiling, monitor);
  refuse_to_replace_inputs(out, files_of_weights(packed.info.encoder_weights));
  save_model(out, packed);
  fmt::print("{}: the model and its {} encoder, {} MB\n", out.string(), packed.info.identity.encoder,
             file_size(out) / 1'000'000);
  return 0;
}

int inspect_weights_command(CommandLine& line, const Monitor& monitor) {
  std::string source;
  line.required("weights", &source, "An encoder's name, a hub name, a file or a folder");
  line.parse("milgrad weights inspect run/model.safetensors");
  const StateDict weights = load_with_conventions(source, "", monitor.downloading());
  int64_t values = 0;
  for (const auto& [name, tensor] : weights.tensors) {
    fmt::print("{:<48} {:<5} {}\n", name, type_name(tensor.type), to_string(tensor.shape));
    values += tensor.count();
  }
  for (const auto& [name, value] : weights.metadata) fmt::print("{}: {:.200}\n", name, value);
  fmt::print("{} tensors, {} values, fingerprint {}\n", weights.tensors.size(), values, fingerprint(weights));
  return 0;
}

}  // namespace milgrad
