#include "milgrad/tools/cli/shared_options.h"

#include "milgrad/kernels/error.h"
#include "milgrad/models/registry.h"

namespace milgrad {
namespace {

void add_class_column_option(CommandLine& line, LabelOptions& options) {
  line.option("--label-column", &options.column, "The column of classes [label]");
}

}  // namespace

void add_encoder_options(CommandLine& line, EncoderOptions& options) {
  line.option("--encoder", &options.name,
              "resnet50, resnet18, uni, virchow2... or a hub name [the model's, else resnet50]");
  line.option("--weights", &options.weights, "A hub name, file or folder [the model's, else the encoder's own]");
  line.option("--input-size", &options.input_size,
              "Resize a ResNet's tiles to this: CLAM and TRIDENT use 224 [the model's, else the tiles' own]");
}

void add_tiling_options(CommandLine& line, TilingOptions& options) {
  line.option("--mpp", &options.mpp, "The tiles' microns per pixel [the model's, else 0.5]");
  line.option("--level", &options.level, "Cut tiles from this level of the slide instead");
  line.option("--tile-size", &options.size, "A tile's side in pixels [the model's, else 256]");
}

void add_scale_options(CommandLine& line, ScaleOptions& options) {
  line.option("--slide-mpp", &options.slide_mpp, "Microns per pixel of slides that don't give theirs");
  line.option("--mpp-table", &options.mpp_table, "A table of slide_id and mpp, which overrides the slides");
}

void add_coordinates_option(CommandLine& line, ScaleOptions& options) {
  line.option("--coordinates", &options.coordinates, "pixels or microns, for feature files that don't say");
}

void add_group_option(CommandLine& line, std::vector<std::string>& groups) {
  line.option("--group", &groups, "NAME=inside|cutout|ignore: what an annotation group means");
}

void add_cutting_options(CommandLine& line, CuttingOptions& options) {
  add_tiling_options(line, options.tiling);
  add_scale_options(line, options.scale);
  line.option("--roi", &options.roi, "A folder of annotations: tiles are cut inside them only");
  add_group_option(line, options.groups);
}

void add_shard_option(CommandLine& line, std::string& shard) {
  line.option("--shard", &shard, "I/N: do part I, from 0, of the cohort. slurm: this array task's part");
}

void add_annotation_options(CommandLine& line, AnnotationOptions& options) {
  line.option("--annotations", &options.folder, "A folder of tumour outlines: ASAP, ImageScope or QuPath");
  add_group_option(line, options.groups);
  line.option("--partly-annotated", &options.partly_annotated, "A file of slide ids whose outlines are not to be used");
  line.option("--zero-bounds", &options.zero_bounds,
              "For QuPath's outlines on another tool's features: the slides' bounds start at 0,0");
}

void add_id_column_options(CommandLine& line, LabelOptions& options) {
  line.option("--slide-column", &options.slide_column, "The slides' column [slide_id, filename...]");
  line.option("--patient-column", &options.patient_column,
              "The patients' column, or none [case_id, patient, subject_id...]");
}

void add_label_options(CommandLine& line, LabelOptions& options, std::vector<std::string>& mapping) {
  line.group("Labels");
  line.option("--labels", &options.table, "CSV, TSV or xlsx: slide_id, label, and perhaps case_id, site and split");
  add_id_column_options(line, options);
  line.option("--split-column", &options.split_column, "The column of train, val and test, or none [split, set...]");
  line.option("--site-column", &options.site_column, "The sites' column, or none [site, hospital...]");
  line.option("--sheet", &options.sheet, "The sheet of a workbook [the first that has the columns]");
  line.option("--site-map", &options.site_map, "A table of each site's hospital, such as TCGA-CDR's workbook");
  line.option("--map", &mapping, "LABEL=CLASS renames or merges; LABEL= leaves out; * is every other label");
  line.option("--slide-table", &options.slide_table, "Each slide's patient, if --labels has a row a patient");
  line.option("--split-file", &options.split_file, "CLAM's splits_N.csv or splits_N_bool.csv");
}

void add_survival_options(CommandLine& line, LabelOptions& options) {
  line.option("--time-column", &options.time_column, "For survival: the time of the event or of the last follow-up");
  line.option("--event-column", &options.event_column, "For survival: 1/0, Dead/Alive, TRUE/FALSE...");
  line.option("--event-value", &options.event_values,
              "A cell that means the event, if that is ambiguous. All others mean censored");
}

void add_target_options(CommandLine& line, LabelOptions& options) {
  add_class_column_option(line, options);
  line.option("--value-column", &options.value_column, "The column of numbers [the model's]");
  add_survival_options(line, options);
}

void finish_label_options(LabelOptions& options, const std::vector<std::string>& mapping) {
  for (const std::string& rule : mapping) {
    const size_t equals = rule.rfind('=');
    if (equals == std::string::npos) fail<UsageError>("--map \"{}\" should be LABEL=CLASS", rule);
    options.classes[rule.substr(0, equals)] = rule.substr(equals + 1);
  }
}

void add_training_options(CommandLine& line, TrainOptions& options) {
  line.group("Training");
  line.required("--out", &options.out, "The folder to write. The same command again resumes in it");
  line.option("--overwrite", &options.overwrite, "Replace the run that is there, once the new one is whole");
  line.option("--sensitivity", &options.decision.goal.sensitivity,
              "Set the threshold to reach this, such as 0.95 [the best sum of the two]");
  line.option("--specificity", &options.decision.goal.specificity, "The same for specificity");
  line.option("--folds", &options.folds, "1 is a single split that validates on a fifth");
  line.option("--fold-column", &options.labels.fold_column, "Take the folds from this column of the labels instead");
  line.option("--nested", &options.nested,
              "Choose each fold's epoch on a fifth of its training patients, not on those it scores");
  line.option("--site-folds", &options.site_folds, "Keep each site within one fold");
  line.option("--seed", &options.seed, "Of folds, first weights, order and dropout");
  line.option("--epochs", &options.epochs, "The most epochs [the recipe's]");
  line.option("--patience", &options.patience, "Stop after this many epochs without a better validation score");
  line.option("--rate", &options.rate, "The learning rate [the recipe's]");
  line.option("--weight-decay", &options.weight_decay, "[the recipe's]");
  line.option("--dropout", &options.dropout, "[the recipe's]");
  line.option("--as-published", &options.as_published, "Follow the paper where our defaults differ");
}

void add_single_target_options(CommandLine& line, TrainOptions& options) {
  add_class_column_option(line, options.labels);
  line.option("--positive", &options.positive, "The positive one of two classes");
}

void add_feature_options(CommandLine& line, FeatureOptions& options) {
  line.option("--coverage", &options.coverage, "The share of a tile that makes it tumour; at 0 its centre decides");
  line.option("--balanced", &options.balanced, "Draw every class equally often");
  line.option("--by-slide", &options.by_slide, "Train on each slide by itself, and not on a patient's together");
  add_coordinates_option(line, options.scale);
}

RecipeOptions::RecipeOptions(CommandLine& line) {
  for (const Recipe& recipe : recipes()) {
    for (const RecipeOption& option : recipe.options) {
      if (given_.contains(option.name)) continue;
      Given& given = given_[option.name];
      const std::string name = "--" + option.name;
      const std::string with_default = fmt::format("{} [{}]", option.help, option.value);
      switch (option.kind) {
        case RecipeOption::Kind::kFlag: line.option(name, &given.flag, option.help); break;
        case RecipeOption::Kind::kWhole: line.option(name, &given.whole, with_default); break;
        case RecipeOption::Kind::kReal: line.option(name, &given.real, with_default); break;
      }
    }
  }
}

Numbers RecipeOptions::given() const {
  Numbers numbers;
  for (const auto& [name, given] : given_) {
    if (given.flag) numbers[name] = 1;
    if (given.whole) numbers[name] = *given.whole;
    if (given.real) numbers[name] = *given.real;
  }
  return numbers;
}

}  // namespace milgrad
