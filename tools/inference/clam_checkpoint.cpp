#include "milgrad/tools/inference/clam_checkpoint.h"

#include "milgrad/kernels/error.h"
#include "milgrad/models/heads/clam.h"
#include "milgrad/weights/names.h"

namespace milgrad {

Model from_clam_checkpoint(const StateDict& checkpoint) {
  const std::string name = setting(checkpoint.metadata, "head");
  require(name.empty() || name == Clam::kName,
          "{}: is one fold of a run of the head '{}'; give the run's model.safetensors", checkpoint.source, name);
  const StateDict head = canonical_names(checkpoint);
  Model model{
      .info = {.architecture = Clam::kName}, .weights = {.source = checkpoint.source}, .head = Clam::config_of(head)};
  require(model.head.outputs >= 2, "{}: has a single output, and so no classes", checkpoint.source);
  for (int c = 0; c < model.head.outputs; ++c) model.info.classes.push_back(fmt::format("class_{}", c));
  model.add_member(head);
  return model;
}

HeadConfig config_from_shapes(const Model& model) { return Clam::config_of(model.weights, Model::member_prefix(0)); }

}  // namespace milgrad
