#include "milgrad/tools/pipeline/extract.h"

#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/cli/shared_options.h"
#include "milgrad/tools/report/folder_pages.h"

namespace milgrad {

int extract_command(CommandLine& line, const Monitor& monitor) {
  ExtractOptions options;
  line.required("slides", &options.slides, "Slides, or folders of them");
  line.required("--out", &options.out, "The folder to write. The same command again resumes in it");
  line.option("--overwrite", &options.overwrite, "Redo slides that have features there");
  std::string shard;
  add_shard_option(line, shard);
  add_encoder_options(line, options.encoder);
  add_cutting_options(line, options.cutting);
  line.option("--patches", &options.cutting.patches, "CLAM's or TRIDENT's patch files: cut the tiles that they list");
  line.parse("milgrad extract slides --out features --mpp 0.5 --tile-size 256");
  options.compute = line.compute();
  options.shard = Shard::choose(shard);
  options.when_whole = write_contact_sheet;
  return extract_features(options, monitor) == 0 ? 0 : 1;
}

}  // namespace milgrad
