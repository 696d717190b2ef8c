#pragma once

#include "milgrad/models/end_to_end/tile_feed.h"
#include "milgrad/models/end_to_end/tile_net.h"

namespace milgrad {

// Told how much of a pass is done. It may throw to stop the pass.
using TileProgress = std::function<void(int64_t tiles_done, int64_t tiles)>;

struct PatientScore {
  std::vector<double> probabilities;      // [classes]: the median over the patient's bags.
  std::vector<float> attention;           // [tiles], with attention. A higher score is a higher weight in any pooling.
  std::vector<float> tile_probabilities;  // [tiles, classes]: of each tile as a bag by itself.
};

// Deals each patient's tiles into full bags, or into one short bag if there are too few. The deal has a fixed seed, and
// a patient's score does not depend on the other patients.
std::vector<PatientScore> score_patients(const TileNet& net, const TileSource& source,
                                         const std::vector<TilePatient>& patients, int bag_size,
                                         const TileProgress& progress = {});

double median(std::vector<double> values);

}  // namespace milgrad
