#pragma once

#include <map>

#include "milgrad/engine/device.h"

namespace milgrad {

// Runs steps that come round again, such as one for each bag, as CUDA graphs: a step is run as usual the first time,
// recorded the second, and from then on costs one launch. On a host it just runs them.
//
// A step must do the same ops on the same resident tensors each time, must not wait for the device, and must leave its
// results in resident tensors. What varies between visits, such as the step number, has to be on the device.
class Replayer {
 public:
  explicit Replayer(const Device& device)
      : pool_(std::make_shared<Pool>(device.pool().backend(), Pool::Policy::kKeep)) {}

  void run(int64_t key, const std::function<void()>& step);

 private:
  std::shared_ptr<Pool> pool_;  // Shared by all recordings, which never run at once, and by nothing else.
  std::map<int64_t, std::function<void()>> recordings_;
};

}  // namespace milgrad
