#pragma once

#include "milgrad/engine/autograd.h"
#include "milgrad/models/model_cases.h"
#include "milgrad/tests/support/devices.h"

namespace milgrad {

inline void expect_every_model_agrees(const Device& device) {
  for (const ModelCase& model : model_cases(16)) {
    const Agreement agreement = compare(model, device);
    EXPECT_LE(agreement.error, agreement.tolerance) << model.name << ", " << agreement.where;
  }
}

}  // namespace milgrad
