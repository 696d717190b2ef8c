// Prediction from C: each slide's class or value, and the tile with the most attention.
//
//   predict MODEL SLIDES...
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "milgrad/tools/capi/milgrad.h"

static volatile sig_atomic_t interrupted = 0;

static void on_interrupt(int signal_number) { interrupted = signal_number; }

static int on_progress(const char* stage, double share, void* log) {
  fprintf(log, "%s %3.0f %%\r", stage, 100 * share);
  return interrupted;
}

static void print_result(const char* slide, const milgrad_model* model, const milgrad_result* result) {
  const int32_t columns = result->classes > 0 ? result->classes : 1;
  const int32_t shown = result->classes > 0 ? result->prediction : 0;
  if (result->classes > 0) {
    printf("%s: %s, p = %.6f", slide, milgrad_class_name(model, shown), result->probabilities[shown]);
  } else {
    printf("%s: %s, %g", slide, milgrad_target(model), result->value);
  }
  if (result->attention != NULL && result->corners != NULL) {
    const float* attention = result->attention + shown;
    int64_t top = 0;
    for (int64_t tile = 1; tile < result->tiles; ++tile) {
      if (attention[tile * columns] > attention[top * columns]) top = tile;
    }
    printf(", look at (%" PRId64 ", %" PRId64 ")", result->corners[2 * top], result->corners[2 * top + 1]);
  }
  if (result->unfamiliar == 1) printf(", unlike the training slides");
  if (result->unchecked != NULL) printf(" (%s)", result->unchecked);
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: predict MODEL SLIDES...\n");
    return 2;
  }
  signal(SIGINT, on_interrupt);
  milgrad_model* model = NULL;
  milgrad_status status = milgrad_load(argv[1], NULL, &model);
  for (int i = 2; i < argc && status == MILGRAD_OK; ++i) {
    milgrad_result* result = NULL;
    status = milgrad_predict_file(model, argv[i], on_progress, stderr, &result);
    if (status == MILGRAD_OK) print_result(argv[i], model, result);
    milgrad_free_result(result);
  }
  if (status != MILGRAD_OK) fprintf(stderr, "%s\n", milgrad_message());
  milgrad_free_model(model);
  return (int)status;
}
