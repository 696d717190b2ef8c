#pragma once

#include <string>
#include <vector>

#include "milgrad/tools/slide/annotation_formats.h"

namespace milgrad {

// The shapes of one group: what its drawn ones cover, less its negative ones.
struct ShapeLayer {
  std::vector<DrawnShape> shapes;
  bool cuts_out = false;
};

// What the layers cover, less those that cut out. Errors name `file`.
Region overlay(const std::vector<ShapeLayer>& layers, const std::string& file);

}  // namespace milgrad
