// milgrad's C interface: load a model, and predict with it. Link with -lmilgrad.
//
// Any thread may call any function. Predictions with one model take turns, and those with different models run side by
// side. Nothing is printed, and no failure ends the process.
#ifndef MILGRAD_H
#define MILGRAD_H

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C.
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum milgrad_status {
  MILGRAD_OK = 0,
  MILGRAD_FAILED = 1,       // A file, or the device.
  MILGRAD_WRONG_USAGE = 2,  // An argument, or input of a kind that the model doesn't take.
  MILGRAD_CANCELLED = 3,    // By the progress callback.
  MILGRAD_OUT_OF_MEMORY = 4
} milgrad_status;

const char* milgrad_version(void);
// Why this thread's last call that returned a status did not return MILGRAD_OK. It lasts until the next such call.
const char* milgrad_message(void);

typedef struct milgrad_model milgrad_model;

// Zeros give the defaults of the command line.
typedef struct milgrad_options {
  const char* device;     // "auto", "cpu", "cuda" or "cuda:N"
  const char* precision;  // "auto", "fp32", "int16", "fp16" or "bf16"
  int32_t threads;
  double slide_mpp;  // The µm/px of slides that don't give theirs.
} milgrad_options;

// `path` is a model.safetensors, its run's folder, or a CLAM checkpoint. `options` may be null.
milgrad_status milgrad_load(const char* path, const milgrad_options* options, milgrad_model** model);
// No call may still be using it. Null is allowed.
void milgrad_free_model(milgrad_model* model);

// What the model predicts: "classes", "value" or "survival". Null for a null model.
const char* milgrad_target(const milgrad_model* model);
// 0 unless it predicts classes.
int32_t milgrad_class_count(const milgrad_model* model);
// Null if there is no such class. Of two, the positive one is second.
const char* milgrad_class_name(const milgrad_model* model, int32_t index);
// The tiles that the model was trained on: pixels a side, and µm/px. 0 if it doesn't say.
int32_t milgrad_tile_size(const milgrad_model* model);
double milgrad_tile_mpp(const milgrad_model* model);

// It does not refer to the model, which may be freed first. An array that the model or the input doesn't give is null.
// For a value or survival, `classes` is 0, and the arrays of [tiles, classes] have one column.
typedef struct milgrad_result {
  int32_t classes;
  int32_t prediction;           // A class, or else -1. Of two, the model's threshold decides.
  const double* probabilities;  // [classes]
  int64_t tiles;
  const float* attention;         // [tiles, classes]: raw scores, before the softmax over tiles.
  const float* evidence;          // [tiles, classes]: each tile's signed term of each logit, or of the value.
  const float* tile_probability;  // [tiles, classes]
  const int64_t* corners;         // [tiles, 2]: the top left, as x and y in level-0 pixels.
  double tile_extent;             // A tile's side in level-0 pixels.
  const char* unchecked;          // What could not be checked about the input, such as its encoder. Null if all was.
  double value;                   // The number, or the risk, of which more means sooner. NaN for classes.
  double disagreement;            // The standard deviation of the folds' predictions. NaN for a single network.
  int32_t unfamiliar;             // 1 if the slide is unlike the training slides, 0 if not, -1 if the model can't say.
  double unfamiliarity;           // Over 1 is unfamiliar. NaN if the model can't say.
  const float* tile_unfamiliarity;  // [tiles]
} milgrad_result;

// Null is allowed.
void milgrad_free_result(milgrad_result* result);

// Called on the predicting thread with the share of a stage that is done, from 0 to 1. Anything but 0 cancels.
typedef int (*milgrad_progress)(const char* stage, double share, void* user);

// Each sets *result, to null unless it succeeds. `progress` may be null.

// From a slide or, as the model allows, from a feature file or one slide's folder of tiles.
milgrad_status milgrad_predict_file(milgrad_model* model, const char* path, milgrad_progress progress, void* user,
                                    milgrad_result** result);
// From one slide's tissue tiles, as RGB bytes [tiles, size, size, 3] at the model's size and µm/px.
milgrad_status milgrad_predict_tiles(milgrad_model* model, const uint8_t* rgb, int64_t tiles, int32_t size,
                                     milgrad_progress progress, void* user, milgrad_result** result);
// From one slide's features [tiles, width], made by the model's encoder.
milgrad_status milgrad_predict_features(milgrad_model* model, const float* features, int64_t tiles, int64_t width,
                                        milgrad_result** result);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-use-using, readability-identifier-naming)

#endif
