#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"
#include "milgrad/tools/pipeline/extract.h"
#include "milgrad/tools/pipeline/feature_training.h"
#include "milgrad/tools/pipeline/predict.h"
#include "milgrad/tools/report/folder_pages.h"
#include "milgrad/tools/slide/synthetic.h"
#include "milgrad/weights/load.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

// The only place where other weights stand in for those that can't be had.
EncoderOptions demo_encoder(const OutputFolder& folder, const Monitor& monitor) {
  EncoderOptions imagenet{"resnet50", "timm/resnet50.a1_in1k"};
  try {
    load_weights(imagenet.weights, monitor.downloading());
    return imagenet;
  } catch (const Error& error) {
    monitor.note(fmt::format("no ImageNet weights, so the demo goes on with an UNTRAINED encoder: {}", error.what()));
    const Destination untrained = folder.file("untrained.safetensors");
    if (!exists(untrained.path)) write_safetensors(untrained, Encoder::seeded_weights("resnet18", 1));
    return {"resnet18", untrained.path};
  }
}

}  // namespace

int demo_command(CommandLine& line, const Monitor& monitor) {
  std::filesystem::path folder = "demo";
  line.option("--out", &folder, "The folder to write [demo]");
  line.parse("milgrad demo --out demo");
  const std::filesystem::path data = folder / "cohort";

  monitor.note("1/4 generating 30 annotated slides");
  const OutputFolder owner(folder, "demo");
  const auto cohort_file = [&](const std::string& name) { return owner.file("cohort/" + name); };
  if (!exists(data / "labels.csv"))
    write_synthetic_cohort(cohort_file, {.slides = 30, .test_slides = 10, .min_tiles = 40, .max_tiles = 70});
  const EncoderOptions encoder = demo_encoder(owner, monitor);
  const bool untrained = encoder.name != "resnet50";
  const std::filesystem::path out = folder / (untrained ? "untrained" : "imagenet");

  monitor.note("2/4 milgrad extract");
  int failures = extract_features({.slides = {data / "slides"},
                                   .out = out / "features",
                                   .encoder = encoder,
                                   .compute = line.compute(),
                                   .overwrite = true,
                                   .when_whole = write_contact_sheet},
                                  monitor);

  monitor.note("3/4 milgrad train");
  const MetricsFile metrics =
      train_on_features({.out = out / "run",
                         .labels = {data / "labels.csv"},
                         .folds = 3,
                         .epochs = 20,
                         .overwrite = true,
                         .compute = line.compute()},
                        {.features = out / "features", .annotations = {data / "annotations"}}, monitor);

  monitor.note("4/4 milgrad predict, on the last two test slides");
  const std::vector<InputFile> slides = list_inputs({data / "slides"});
  const InputFile &normal = slides[slides.size() - 2], &tumor = slides.back();
  failures += predict_to_folder({.inputs = {normal.path, tumor.path},
                                 .model = out / "run",
                                 .out = out / "predictions",
                                 .predictor = {.compute = line.compute()},
                                 .maps = {.annotations = data / "annotations", .page_pixels = 4096},
                                 .overwrite = true},
                                monitor);
  fmt::print("\n{}\nThe slides are generated and easy, so these figures say nothing about real tissue.\n",
             metrics.summary());
  if (untrained) fmt::print("The encoder was UNTRAINED, because the ImageNet weights could not be downloaded.\n");
  fmt::print("Open these in a browser:\n");
  for (const std::string& page : {"predictions/" + tumor.id + "/index.html", std::string("run/report.html")})
    fmt::print("  {}\n", (out / page).string());
  return failures == 0 ? 0 : 1;
}

}  // namespace milgrad
