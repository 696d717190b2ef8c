#include "milgrad/tools/targets/target_tools.h"

#include "milgrad/kernels/error.h"
#include "milgrad/tools/targets/classes.h"

namespace milgrad {

const TargetTools& target_tools(const std::string& name) {
  if (name == ClassTarget::kName) return class_tools();
  fail("this milgrad doesn't know the target '{}'", name);
}

std::string target_of(const LabelOptions& /*options*/) { return ClassTarget::kName; }

}  // namespace milgrad
