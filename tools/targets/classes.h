#pragma once

#include "milgrad/tools/targets/target_tools.h"

namespace milgrad {

const TargetTools& class_tools();

}  // namespace milgrad
