#include "milgrad/tools/slide/jpeg.h"
#include "milgrad/tools/slide/png.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {

void write_image(const Destination& destination, const Image& image) {
  constexpr int kJpegQuality = 90;
  if (folded(destination.path.extension().string()) == ".png") {
    write_whole(destination, encode_png(image));
  } else {
    const std::vector<uint8_t> jpeg = encode_jpeg(image, kJpegQuality);
    write_whole(destination, std::string(jpeg.begin(), jpeg.end()));
  }
}

}  // namespace milgrad
