#include "milgrad/models/targets/target.h"

#include "milgrad/kernels/error.h"
#include "milgrad/models/targets/classes.h"

namespace milgrad {

const Target& target_named(const std::string& name) {
  static const ClassTarget classes;
  if (name == ClassTarget::kName) return classes;
  fail("this milgrad doesn't know the target '{}'", name);
}

}  // namespace milgrad
