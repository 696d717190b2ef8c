#pragma once

#include <cstdint>
#include <vector>

#include "milgrad/engine/random.h"

// Which tiles go into which step of end-to-end training.
namespace milgrad {

struct TilePatient {
  int index;  // What the tile loader knows the patient by.
  int tiles;
  int32_t label = 0;
};

struct TilePick {
  int patient, tile;
  int orientation = 0;  // One of a square's eight flips and quarter turns; 0 is none.
  bool operator==(const TilePick&) const = default;
};

struct TileBatch {
  std::vector<TilePick> tiles;  // Bag after bag.
  std::vector<int32_t> labels;  // One a bag.
};

struct BagDrawing {
  int bag_size = 8, bags_a_step = 12;
  bool within_patient = true;  // Or else a bag mixes the patients of a class.
  bool balanced = true;        // Every class gets as many bags.
  bool augment = true;
  int redraw_every = 1;  // Epochs. The order of the bags changes in each.
};

// The steps of an epoch, counted from 0. They depend on nothing but the arguments, and every epoch has as many. A bag
// that would be short is filled with tiles that have been drawn already.
std::vector<TileBatch> plan_epoch(const std::vector<TilePatient>& patients, const BagDrawing& drawing, int epoch,
                                  const Random& random);

}  // namespace milgrad
