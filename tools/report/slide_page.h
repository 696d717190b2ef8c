#pragma once

#include "milgrad/tools/report/heatmap.h"
#include "milgrad/tools/report/slide_maps.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

// All that a slide's page and its pictures show.
struct SlidePage {
  const std::string& slide_id;
  const SlideScores& scores;
  const Verdict& verdict;
  const SlideMaps& maps;
  const Slide* slide = nullptr;        // Both are null
  const Overview* overview = nullptr;  // if the slide's file was not found.
  std::vector<PageOutline> annotation;
};

// One file that holds all of its pictures.
void write_slide_page(const Destination& destination, const SlidePage& page);

}  // namespace milgrad
