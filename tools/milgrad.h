#pragma once

// The C++ interface of milgrad. Include it as "milgrad/milgrad.h": the headers below may move between versions.

// Ops, layers, optimisers and gradient checks.
#include "milgrad/engine/function_check.h"
#include "milgrad/engine/fused_ops.h"
#include "milgrad/engine/layers.h"
#include "milgrad/engine/transformer_ops.h"

// Heads and recipes of your own, and the command line that then knows them.
#include "milgrad/models/registry.h"
#include "milgrad/models/targets/survival.h"
#include "milgrad/models/targets/value.h"
#include "milgrad/models/training/head_training.h"
#include "milgrad/tools/cli/program.h"

// Whole training runs, and their parts.
#include "milgrad/tools/metrics/metrics.h"
#include "milgrad/tools/pipeline/feature_cohort.h"
#include "milgrad/tools/pipeline/feature_training.h"
#include "milgrad/tools/pipeline/pixel_training.h"

// Slides and tiles.
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/tools/slide/tiles.h"
#include "milgrad/tools/slide/tissue.h"
