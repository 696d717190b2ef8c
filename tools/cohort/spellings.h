#pragma once

#include <map>
#include <string>

#include "milgrad/tools/table/text.h"

namespace milgrad {

// Gives every spelling of a name the first one's text.
class Spellings {
 public:
  const std::string& operator()(const std::string& name) {
    return first_.try_emplace(folded(name), name).first->second;
  }

 private:
  std::map<std::string, std::string> first_;
};

}  // namespace milgrad
