#pragma once

#include <map>
#include <string>

#include "milgrad/engine/segments.h"
#include "milgrad/models/training/bag_store.h"

namespace milgrad {

// Fails, listing the names, if there is none of that name.
double option_named(const Numbers& options, const std::string& name);

// Bags of unequal sizes, packed one after another, and what the label table says of each.
struct Batch {
  std::vector<int> members;  // Indices into the BagStore.
  Segments bags;             // Which rows belong to each bag.
  Tensor features;           // [tiles, width], in the storage type
  Tensor labels;             // [bags], int32
  std::map<std::string, Tensor> columns;
  Numbers options;  // The recipe's, in a batch for its loss.

  double option(const std::string& name) const { return option_named(options, name); }
  // [bags, 1]: the numbers in one of the recipe's `columns`, or in one of the target's.
  const Tensor& column(const std::string& name) const;
};

// Makes batches from what is on the device already, so that a step of one bag uploads and copies nothing.
class BatchMaker {
 public:
  // `further` holds more columns for each bag, or nothing.
  explicit BatchMaker(const BagStore& bags, const std::vector<Numbers>& further = {});

  // `features` has those of each member, or is empty.
  Batch operator()(const std::vector<int>& members, const std::vector<Tensor>& features) const;

 private:
  const BagStore& bags_;
  Tensor labels_;
  std::map<std::string, Tensor> columns_;
};

}  // namespace milgrad
