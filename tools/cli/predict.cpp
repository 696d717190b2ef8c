#include "milgrad/tools/report/predict.h"

#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"

namespace milgrad {

int predict_command(CommandLine& line, const Monitor& monitor) {
  PredictOptions options;
  line.required("inputs", &options.inputs, "Slides or feature files, or folders of them or of tiles");
  line.required("--model", &options.model, "A model.safetensors, its run's folder, or a CLAM checkpoint");
  line.required("--out", &options.out, "The folder to write");
  line.option("--overwrite", &options.overwrite, "Replace predictions of another model or other inputs");
  line.option("--no-maps", &options.no_maps, "Write no tile scores or heatmaps");
  line.option("--class-name", &options.class_names, "Once for each class of a CLAM checkpoint, in its order");
  add_coordinates_option(line, options.predictor.cutting.scale);
  line.group("Slides");
  add_encoder_options(line, options.predictor.encoder);
  add_cutting_options(line, options.predictor.cutting);
  line.parse("milgrad predict new-slides --model run/model.safetensors --out predictions");
  options.predictor.compute = line.compute();
  return predict_to_folder(options, monitor) == 0 ? 0 : 1;
}

}  // namespace milgrad
