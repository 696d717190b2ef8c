#include "milgrad/models/end_to_end/tile_bags.h"

#include <map>

#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

using TilePool = std::vector<TilePick>;  // Tiles that may share a bag.

struct DrawnBag {
  std::vector<TilePick> tiles;
  int32_t label;
};

// Every tile of the pools once, in bags, in a random order.
std::vector<DrawnBag> cut_into_bags(std::vector<TilePool>& pools, int32_t label, size_t bag_size, Random& random) {
  std::vector<DrawnBag> bags;
  for (TilePool& pool : pools) {
    random.shuffle(pool);
    for (size_t first = 0; first < pool.size(); first += bag_size) {
      DrawnBag& bag = bags.emplace_back(DrawnBag{{}, label});
      for (size_t i = first; i < first + bag_size; ++i) bag.tiles.push_back(pool[i % pool.size()]);
    }
  }
  random.shuffle(bags);
  return bags;
}

std::vector<DrawnBag> draw_bags(const std::vector<TilePatient>& patients, const BagDrawing& drawing, Random random) {
  std::map<int32_t, std::vector<TilePool>> pools_of_class;
  for (const TilePatient& patient : patients) {
    std::vector<TilePool>& pools = pools_of_class[patient.label];
    if (pools.empty() || drawing.within_patient) pools.emplace_back();
    for (int tile = 0; tile < patient.tiles; ++tile) pools.back().push_back({patient.index, tile});
  }
  std::vector<DrawnBag> bags;
  const auto add_class = [&](int32_t label, size_t limit) {
    for (DrawnBag& bag : cut_into_bags(pools_of_class[label], label, drawing.bag_size, random)) {
      if (bags.size() < limit) bags.push_back(std::move(bag));
    }
  };
  for (const auto& [label, pools] : pools_of_class) add_class(label, SIZE_MAX);
  if (!drawing.balanced) return bags;
  // The epoch keeps its length: a rare class is gone through several times, and a common one in part.
  const size_t share = (bags.size() + pools_of_class.size() - 1) / pools_of_class.size();
  bags.clear();
  for (const auto& [label, pools] : pools_of_class) {
    const size_t limit = bags.size() + share;
    while (bags.size() < limit) add_class(label, limit);
  }
  return bags;
}

}  // namespace

std::vector<TileBatch> plan_epoch(const std::vector<TilePatient>& patients, const BagDrawing& drawing, int epoch,
                                  const Random& random) {
  require(!patients.empty(), "there are no patients to train on");
  for (const TilePatient& patient : patients) require(patient.tiles > 0, "a patient has no tiles");
  constexpr int kBagStream = 0, kOrderStream = 1;
  constexpr int kSquareOrientations = 8;
  std::vector<DrawnBag> bags = draw_bags(patients, drawing, random.fork(kBagStream).fork(epoch / drawing.redraw_every));
  Random order = random.fork(kOrderStream).fork(epoch);
  order.shuffle(bags);
  std::vector<TileBatch> batches;
  for (size_t i = 0; i < bags.size(); ++i) {
    if (i % drawing.bags_a_step == 0) batches.emplace_back();
    batches.back().labels.push_back(bags[i].label);
    for (TilePick pick : bags[i].tiles) {
      if (drawing.augment) pick.orientation = static_cast<int>(order.below(kSquareOrientations));
      batches.back().tiles.push_back(pick);
    }
  }
  return batches;
}

}  // namespace milgrad
