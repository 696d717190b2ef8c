#pragma once

#include "milgrad/tools/cohort/monitor.h"
#include "milgrad/tools/report/slide_page.h"

namespace milgrad {

struct MapOptions {
  std::filesystem::path slides;       // Optional: where the slides of feature files are now.
  std::filesystem::path annotations;  // Optional: outlines to show.
  int overlap = 1;                    // 2 or 4: maps come from tiles that are so many times closer together.
  int page_pixels = 1280;             // The most, along the longer side of the slide's picture in its page.
};

// Writes all that there is to look at of a slide: its page, its pictures and its exports.
class MapWriter {
 public:
  static constexpr std::array kFiles = {"index.html",   "heatmap.png",     "preview.jpg",
                                        "heatmap.tiff", "regions.geojson", "regions.xml"};

  // `groups` gives annotation groups their roles. `model` and `monitor` must outlive it.
  MapWriter(const MapOptions& options, const std::vector<std::string>& groups, const ModelInfo& model,
            const Monitor& monitor);

  // `beside` is other work on the same slide, to share the threads with.
  void write(
      const std::filesystem::path& folder, const std::string& slide_id, const SlideScores& scores,
      const std::function<void()>& beside = [] {}) const;

 private:
  std::filesystem::path slide_path(const std::string& slide_id, const TileLayout& layout) const;
  std::vector<PageOutline> annotation(const std::string& slide_id, Point bounds) const;

  int page_pixels_;
  GroupRoles roles_;
  const ModelInfo& model_;
  const Monitor& monitor_;
  std::vector<InputFile> slides_;
  std::optional<IdIndex> slide_ids_;
  std::optional<AnnotationFolder> annotations_;
};

}  // namespace milgrad
