#pragma once

#include "milgrad/models/end_to_end/tile_feed.h"
#include "milgrad/models/end_to_end/tile_net.h"
#include "milgrad/models/scores.h"

namespace milgrad {

// Told how much of a pass is done. It may throw to stop the pass.
using TileProgress = std::function<void(int64_t tiles_done, int64_t tiles)>;

// Deals each patient's tiles into full bags, or into one short bag if there are too few. The deal has a fixed seed, and
// a patient's score does not depend on the other patients. The predictions are the medians over the bags, and a tile's
// probability is that of a bag of it alone.
std::vector<Scores> score_patients(const TileNet& net, const TileSource& source,
                                   const std::vector<TilePatient>& patients, int bag_size,
                                   const TileProgress& progress = {});

}  // namespace milgrad
