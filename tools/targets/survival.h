#pragma once

#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

const TargetTools& survival_tools();

}  // namespace milgrad
