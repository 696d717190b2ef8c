#pragma once

#include "milgrad/models/encoders/encoder.h"
#include "milgrad/tools/features/cutting.h"
#include "milgrad/tools/job/monitor.h"

namespace milgrad {

// The features of a list of slides, in order. A worker for each lane opens the coming slides and encodes the current
// ones, so none waits between slides. The calling thread takes their results.
class SlideStream {
 public:
  using Open = std::function<CutSlide(size_t slide)>;  // Called on any thread, several at once.

  SlideStream(const std::vector<InputFile>& slides, Open open, std::vector<Encoder::Lane>& lanes, int64_t width,
              const Monitor& monitor);
  ~SlideStream();

  // Moves on to the next slide: call it once for each. Like read(), it throws that slide's failure, and the stream goes
  // on.
  const CutSlide& next();
  // Passes on all of the current slide's features, as they come.
  void read(const AppendTiles& append);
  // Reports the end to the monitor.
  void finish() const;

 private:
  class Workers;

  void report(double share_of_slide) const;

  const Monitor& monitor_;
  int64_t width_;
  // The coming slides' tiles are not known yet, so the work is foreseen from the files' sizes.
  std::vector<double> bytes_before_ = {0};
  size_t taken_ = 0;
  int64_t encoded_ = 0;
  std::unique_ptr<Workers> workers_;
};

}  // namespace milgrad
