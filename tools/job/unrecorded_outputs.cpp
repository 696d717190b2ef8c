#include "milgrad/tools/job/unrecorded_outputs.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <regex>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/job/settings.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

// What the start of each kind of file holds.
constexpr std::string_view kPageMark = " · milgrad</title>";
constexpr std::string_view kPlotMark = R"(role="img" font-family="Helvetica, Arial, sans-serif")";
constexpr std::string_view kStatusMark = "slide_id,outcome,tiles,seconds,reason\n";
constexpr std::string_view kMetricsMark = "{\n  \"classes\": [\n";
constexpr std::string_view kOtherMetricsMark = "{\n  \"target\": \"";
constexpr std::string_view kGeoJsonMark = "{\"type\":\"FeatureCollection\",\"features\":[\n";
constexpr std::string_view kJpegMark = "\xff\xd8\xff";
constexpr std::string_view kPngMark = "\x89PNG";

class OutputFinder {
 public:
  explicit OutputFinder(const std::filesystem::path& folder) : folder_(folder) {}

  std::vector<UnrecordedOutput> find() {
    command_ = recorded_command();
    if (command_ == "train") add_run();
    if (command_ == "predict") add_predictions();
    if (command_ != "predict") add_extraction();
    command_ = "table";
    add("table.md", "| fold best on validation |");
    add("table.md", "| Table I: the folds, on the test set |");
    command_ = "summary";
    if (add("summary.html", kPageMark))
      add("summary.csv", "target,folder,set,unit,count,figure,value,low,high,p_value,q_value\n");
    command_ = "compare";
    if (add("comparison.html", kPageMark)) {
      add("comparison.csv", "set,run,figure,value,low,high,difference,difference_low,difference_high\n");
      add_matches("plots", R"((validation|test)-compared-.*\.svg)", kPlotMark);
    }
    return found_;
  }

 private:
  std::string recorded_command() const {
    try {
      const Settings settings = read_settings(folder_ / "settings.json");
      const bool ours = settings.contains("slides and labels") || settings.contains("milgrad_model");
      return ours ? setting(settings, "command") : "";
    } catch (const Error&) {
      return "";
    }
  }

  bool holds(const std::string& name, std::string_view mark) const {
    return is_regular_file(folder_ / name) && file_start(folder_ / name).find(mark) != std::string::npos;
  }

  bool add(const std::string& name, std::string_view mark) {
    const bool ours = holds(name, mark);
    if (ours) found_.push_back({command_, name});
    return ours;
  }

  // The names in a subfolder, as paths from the folder.
  std::vector<std::string> names_in(const std::filesystem::path& subfolder) const {
    std::vector<std::string> names;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder_ / subfolder, absent))
      names.push_back(subfolder / entry.path().filename());
    return names;
  }

  void add_matches(const std::string& subfolder, const char* pattern, std::string_view mark) {
    const std::regex wanted(pattern);
    for (const std::string& name : names_in(subfolder)) {
      if (std::regex_match(std::filesystem::path(name).filename().string(), wanted)) add(name, mark);
    }
  }

  void add_findings() {
    add_matches(
        "plots",
        R"((training|validation|test)-(loss|roc|precision-recall|confusion|calibration|scatter|kaplan-meier)\.svg)",
        kPlotMark);
    // The figures come last, so without their report they are another folder's.
    if (!add("report.html", kPageMark)) return;
    add("metrics.json", kMetricsMark);
    add("metrics.json", kOtherMetricsMark);
  }

  // Unless someone has added a column.
  void add_predictions_table(const std::string& name, const std::string& id_column) {
    const std::string start = file_start(folder_ / name);
    const std::string header = start.substr(0, start.find('\n'));
    const std::string last = header.substr(header.rfind(',') + 1);
    const bool ends_as_ours =
        last == "fold" || last == "disagreement" || last == "case_id" || last.starts_with("p_") || last.ends_with('"');
    if (!ends_as_ours && header != start) return;
    add(name, id_column + ",prediction,");
    add(name, id_column + ",value,");
  }

  void add_predictions_tables() {
    // Beside the tables of milgrad 0.1.0, which wrote none of patients, such a file is the user's own.
    const bool is_of_a_later_version =
        holds("settings.json", R"("--nested")") || holds("predictions.csv", ",disagreement\n");
    if (is_of_a_later_version) add_predictions_table("patients.csv", "case_id");
    add_predictions_table("predictions.csv", "slide_id");
  }

  void add_shard_parts() {
    for (const std::string& plan : names_in(".shards"))
      add_matches(plan, R"((status\.csv|predictions\.csv|patients\.csv|ended)\.\d+)", "");
  }

  void add_run() {
    add("settings.json", "");
    add_matches("folds", R"((fold\d+|final)\.checkpoint\.safetensors)", R"({")");
    add_matches("folds", R"((fold\d+|final)\.safetensors)", R"("history":)");
    if (!add("model.safetensors", R"({"architecture":)")) return;
    add_predictions_tables();
    add("history.csv", "network,phase,epoch,");
    add_findings();
  }

  void add_predictions() {
    add("settings.json", "");
    add("trained_on.json", "trained_on.complete");
    for (const std::string& name : names_in("")) {
      if (is_directory(folder_ / name)) add_slide(name + "/");
    }
    add_matches(".scored", R"(.*\.json)", R"("key": ")");
    add_shard_parts();
    add_predictions_tables();
    add("status.csv", kStatusMark);
    add("index.html", kPageMark);
    add_findings();
  }

  void add_slide(const std::string& prefix) {
    const bool has_table = add(prefix + "tiles.csv", "x,y,");
    const bool has_page = add(prefix + "index.html", kPageMark);
    if (!has_table && !has_page) return;
    // A slide's files are written together. A later one is an outline that someone has corrected.
    const auto deadline = last_write_time(folder_ / found_.back().name) + std::chrono::minutes(1);
    static const std::map<std::string, std::string_view> marks = {
        {"slide.json", R"("tile_extent": ")"}, {"tiles.geojson", kGeoJsonMark}, {"regions.geojson", kGeoJsonMark},
        {"regions.xml", "<ASAP_Annotations>"}, {"heatmap.tiff", "II+"},         {"heatmap.png", kPngMark},
        {"top_tiles.png", kPngMark},           {"preview.jpg", kJpegMark}};
    for (const auto& [name, mark] : marks) {
      std::error_code absent;
      if (last_write_time(folder_ / (prefix + name), absent) < deadline) add(prefix + name, mark);
    }
  }

  void add_extraction() {
    command_ = "extract";
    const bool has_status = add("status.csv", kStatusMark);
    if (!has_status && !exists(folder_ / ".lock")) return;
    add_matches("tissue", R"(.*\.jpg)", kJpegMark);
    add_shard_parts();
    add("tissue.html", kPageMark);
  }

  const std::filesystem::path& folder_;
  std::string command_;
  std::vector<UnrecordedOutput> found_;
};

}  // namespace

std::vector<UnrecordedOutput> unrecorded_outputs(const std::filesystem::path& folder) {
  return OutputFinder(folder).find();
}

}  // namespace milgrad
