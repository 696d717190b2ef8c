#pragma once

#include "milgrad/tools/cli/command_line.h"
#include "milgrad/tools/features/slide_encoder.h"
#include "milgrad/tools/pipeline/feature_training.h"

// The options that several commands have.
namespace milgrad {

void add_encoder_options(CommandLine& line, EncoderOptions& options);
void add_tiling_options(CommandLine& line, TilingOptions& options);
void add_scale_options(CommandLine& line, ScaleOptions& options);
void add_coordinates_option(CommandLine& line, ScaleOptions& options);
void add_group_option(CommandLine& line, std::vector<std::string>& groups);
void add_cutting_options(CommandLine& line, CuttingOptions& options);
void add_shard_option(CommandLine& line, std::string& shard);
void add_annotation_options(CommandLine& line, AnnotationOptions& options);

void add_id_column_options(CommandLine& line, LabelOptions& options);

// After parsing, finish_label_options() turns the text of --map into LabelOptions::classes.
void add_label_options(CommandLine& line, LabelOptions& options, std::vector<std::string>& mapping);
void finish_label_options(LabelOptions& options, const std::vector<std::string>& mapping);

// Which column to predict: for any target; for survival alone; and for a paper's table, which is of classes.
void add_target_options(CommandLine& line, LabelOptions& options);
void add_survival_options(CommandLine& line, LabelOptions& options);
void add_single_target_options(CommandLine& line, TrainOptions& options);

// These leave out what a paper's table varies from row to row.
void add_training_options(CommandLine& line, TrainOptions& options);
void add_feature_options(CommandLine& line, FeatureOptions& options);

// The options of all registered recipes.
class RecipeOptions {
 public:
  explicit RecipeOptions(CommandLine& line);
  RecipeOptions(const RecipeOptions&) = delete;  // The line points into it.

  // Those that the user gave, once the line is parsed.
  Numbers given() const;

 private:
  struct Given {
    bool flag = false;
    std::optional<int> whole;
    std::optional<double> real;
  };
  std::map<std::string, Given> given_;
};

}  // namespace milgrad
