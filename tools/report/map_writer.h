#pragma once

#include "milgrad/tools/job/monitor.h"
#include "milgrad/tools/job/output_folder.h"
#include "milgrad/tools/report/slide_page.h"

namespace milgrad {

struct MapOptions {
  std::filesystem::path annotations;  // Optional: outlines to show.
  int overlap = 1;                    // 2 or 4: maps come from tiles that are so many times closer together.
  int page_pixels = 1280;             // The most, along the longer side of the slide's picture in its page.
};

// Writes all that there is to look at of a slide: its page, its pictures and its exports.
class MapWriter {
 public:
  // `groups` gives annotation groups their roles. `model` and `monitor` must outlive it.
  MapWriter(const MapOptions& options, const std::vector<std::string>& groups, const ModelInfo& model,
            const Monitor& monitor);

  // Replaces all of the slide's files, or none if one of them is not ours.
  void write(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores) const;
  // The same, but keeps the tiles' scores that are there.
  void redraw(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores) const;

 private:
  // `beside` is other work on the same slide, to share the threads with.
  void draw(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores,
            const std::function<void()>& beside) const;
  std::vector<PageOutline> annotation(const std::string& slide_id, Point bounds) const;

  int page_pixels_;
  GroupRoles roles_;
  const ModelInfo& model_;
  const Monitor& monitor_;

  std::optional<AnnotationFolder> annotations_;
};

}  // namespace milgrad
