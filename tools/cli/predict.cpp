#include "milgrad/tools/pipeline/predict.h"

#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"

namespace milgrad {

int predict_command(CommandLine& line, const Monitor& monitor) {
  PredictOptions options;
  line.required("inputs", &options.inputs, "Slides or feature files, or folders of them or of tiles");
  line.required("--model", &options.model, "A model.safetensors, its run's folder, or a CLAM checkpoint");
  line.required("--out", &options.out, "The folder to write");
  line.option("--overwrite", &options.overwrite, "Replace predictions of another model or other inputs");
  line.option("--no-maps", &options.no_maps, "Write no tile scores, heatmaps or slide pages");
  line.option("--class-name", &options.class_names, "Once for each class of a CLAM checkpoint, in its order");
  std::string shard;
  add_shard_option(line, shard);
  add_coordinates_option(line, options.predictor.cutting.scale);
  line.group("Patients");
  line.option("--slide-table", &options.predictor.patients.slide_table,
              "Each slide's patient: their slides are also scored together [TCGA barcodes]");
  add_id_column_options(line, options.predictor.patients);
  line.group("Pages");
  line.option("--annotations", &options.maps.annotations, "A folder of outlines to show on the slides");
  line.option("--slides", &options.predictor.cutting.scale.slides,
              "The folder of the feature files' slides, if they don't name it");
  line.option("--overlap", &options.maps.overlap, "2 or 4: finer maps, from 4 or 16 times as many tiles");
  line.option("--page-pixels", &options.maps.page_pixels, "The most along the slide's picture: 4096 zooms in further");
  line.group("Slides");
  add_encoder_options(line, options.predictor.encoder);
  add_cutting_options(line, options.predictor.cutting);
  line.parse("milgrad predict new-slides --model run/model.safetensors --out predictions");
  options.predictor.compute = line.compute();
  options.shard = Shard::choose(shard);
  return predict_to_folder(options, monitor) == 0 ? 0 : 1;
}

}  // namespace milgrad
