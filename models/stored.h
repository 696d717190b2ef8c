#pragma once

#include "milgrad/engine/parameters.h"
#include "milgrad/weights/state_dict.h"

// Between a model's parameters and a file's tensors. Files keep PyTorch's axis order for filters, and we keep NHWC's.
namespace milgrad {

// Reads each parameter from `prefix` + its name. `stored` must outlive the building of the model.
Parameters::Source stored_source(const StateDict& stored, const std::string& prefix = {});

StoredTensor to_stored(const Tensor& tensor);
void store(const Parameters& parameters, StateDict& into, const std::string& prefix = {});
void load(const Parameters& parameters, const StateDict& from, const std::string& prefix = {});

}  // namespace milgrad
