#pragma once

#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

const TargetTools& value_tools();

}  // namespace milgrad
