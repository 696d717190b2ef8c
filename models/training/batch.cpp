#include "milgrad/models/training/batch.h"

#include "milgrad/engine/ops.h"
#include "milgrad/kernels/error.h"

namespace milgrad {
namespace {

Tensor packed(const std::vector<Tensor>& parts) { return parts.size() == 1 ? parts[0] : concat(parts, 0); }

// The values of `all` at `members`, each in the given shape.
Tensor entries(const Tensor& all, const std::vector<int>& members, const Shape& shape) {
  std::vector<Tensor> parts;
  parts.reserve(members.size());
  for (const int member : members) parts.push_back(all.view(member, shape));
  return packed(parts);
}

}  // namespace

double option_named(const Numbers& options, const std::string& name) {
  if (const auto found = options.find(name); found != options.end()) return found->second;
  std::string names;
  for (const auto& [other, number] : options) names += " " + other;
  fail("the recipe has no option named '{}'; it has:{}", name, names.empty() ? " none" : names);
}

const Tensor& Batch::column(const std::string& name) const {
  const auto found = columns.find(name);
  require(found != columns.end(), "the batch has no column '{}': name it in the recipe's `columns`", name);
  return found->second;
}

BatchMaker::BatchMaker(const BagStore& bags, const std::vector<Numbers>& further) : bags_(bags) {
  std::vector<int32_t> labels;
  std::map<std::string, std::vector<double>> columns;
  for (int bag = 0; bag < bags.size(); ++bag) {
    labels.push_back(bags[bag].label);
    for (const auto& [name, number] : bags[bag].numbers) columns[name].push_back(number);
  }
  for (const Numbers& numbers : further) {
    for (const auto& [name, number] : numbers) columns[name].push_back(number);
  }
  labels_ = Tensor::from_indices(bags.device(), labels);
  for (const auto& [name, numbers] : columns)
    columns_[name] = Tensor::from_doubles(bags.device(), {bags.size()}, numbers);
}

Batch BatchMaker::operator()(const std::vector<int>& members, const std::vector<Tensor>& features) const {
  std::vector<int64_t> sizes;
  sizes.reserve(members.size());
  for (const int member : members) sizes.push_back(bags_[member].tiles);
  Batch batch{.members = members, .bags = Segments(bags_.device(), sizes), .labels = entries(labels_, members, {1})};
  if (!features.empty()) batch.features = packed(features);
  for (const auto& [name, numbers] : columns_) batch.columns[name] = entries(numbers, members, {1, 1});
  return batch;
}

}  // namespace milgrad
