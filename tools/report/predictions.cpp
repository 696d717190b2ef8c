#include "milgrad/tools/report/predictions.h"

#include <fmt/compile.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "milgrad/engine/profiler.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/report/top_tiles.h"
#include "milgrad/tools/table/ids.h"
#include "milgrad/tools/table/text.h"
#include "milgrad/tools/targets/target_tools.h"
#include "milgrad/weights/files/whole_file.h"

namespace milgrad {
namespace {

struct TileColumn {
  std::string name;
  std::vector<float> values;
};

std::vector<TileColumn> tile_columns(const SlideScores& scores, const ModelInfo& model) {
  std::vector<TileColumn> columns = {{"attention", scores.shown(scores.attention)}};
  for (size_t c = 0; c < model.classes.size(); ++c) {
    columns.push_back({"evidence_" + model.classes[c]});
    for (size_t i = c; i < scores.evidence.size(); i += model.classes.size())
      columns.back().values.push_back(scores.evidence[i]);
  }
  columns.push_back({"tile_probability", scores.shown(scores.tile_probability)});
  std::erase_if(columns, [](const TileColumn& column) { return column.values.empty(); });
  return columns;
}

std::string tiles_csv(const SlideScores& scores, const std::vector<TileColumn>& columns) {
  ColumnNames header = {"x", "y"};
  for (const TileColumn& column : columns) header.push_back(column.name);
  if (!scores.tile_files.empty()) header.emplace_back("file");
  CsvWriter table(header);
  const std::vector<Point>& corners = scores.layout.corners;
  for (int64_t i = 0; i < scores.tiles; ++i) {
    if (corners.empty()) {
      table.number(NAN).number(NAN);
    } else {
      table.number(corners[i].x).number(corners[i].y);
    }
    for (const TileColumn& column : columns) table.number(column.values[i]);
    if (!scores.tile_files.empty()) table.text(scores.tile_files[i]);
    table.end_row();
  }
  return table.content();
}

// Written as text: a tree of 100,000 features would take hundreds of megabytes.
std::string tiles_geojson(const TileLayout& layout, const std::vector<TileColumn>& columns) {
  std::vector<std::string> keys(columns.size());
  std::ranges::transform(columns, keys.begin(),
                         [](const TileColumn& column) { return nlohmann::json(column.name).dump(); });
  std::string text = R"({"type":"FeatureCollection","features":[)";
  constexpr size_t kTileBytes = 256, kValueBytes = 16;  // Estimates.
  size_t room = kTileBytes;
  for (const std::string& key : keys) room += key.size() + kValueBytes;
  text.reserve(room * layout.corners.size());  // Growing would touch twice the pages.
  const auto out = std::back_inserter(text);
  for (size_t i = 0; i < layout.corners.size(); ++i) {
    const int64_t x = layout.corners[i].x - layout.bounds.x, y = layout.corners[i].y - layout.bounds.y;
    const int64_t side = std::llround(layout.extent);
    text += i == 0 ? "\n" : ",\n";
    text += R"({"type":"Feature","geometry":{"type":"Polygon","coordinates":)";
    fmt::format_to(out, FMT_COMPILE("[[[{0},{1}],[{2},{1}],[{2},{3}],[{0},{3}],[{0},{1}]]]"), x, y, x + side, y + side);
    text += R"(},"properties":{"objectType":"tile","measurements":{)";
    for (size_t c = 0; c < columns.size(); ++c)
      fmt::format_to(out, FMT_COMPILE("{}{}:{}"), c == 0 ? "" : ",", keys[c], columns[c].values[i]);
    text += "}}}";
  }
  text += "\n]}\n";
  return text;
}

double read_number(const Table& table, const TableRow& row, size_t column) {
  const std::optional<double> value = parse_decimal(row[column]);
  require(value.has_value(), "{}: row {}: '{}' is not a number", table.source, row.number, row[column]);
  return *value;
}

TileLayout read_slide_json(const std::filesystem::path& subfolder) {
  const std::filesystem::path path = subfolder / "slide.json";
  require(exists(path), "{}: holds no tile positions, so annotations can't be scored", subfolder.string());
  const Settings slide = read_settings(path);
  const auto number = [&](const char* name) { return number_setting(slide, name, 0, path); };
  const auto point = [&](const char* x, const char* y) {
    return Point{std::llround(number(x)), std::llround(number(y))};
  };
  return {.extent = number("tile_extent"),
          .slide_mpp = number("slide_mpp"),
          .bounds = point("bounds_x", "bounds_y"),
          .slide_size = point("slide_width", "slide_height"),
          .bounds_known = slide.contains("bounds_x")};
}

}  // namespace

std::string slide_folder(const std::string& slide_id) {
  static const std::set<std::string> taken = {"index.html",  "metrics.json",  "patients.csv", "predictions.csv",
                                              "report.html", "settings.json", "status.csv",   "trained_on.json"};
  // An id that ends in the added mark gets one more, so no two ids meet.
  const std::string bare = slide_id.substr(0, slide_id.find_last_not_of('_') + 1);
  const bool clashes = taken.contains(folded(bare)) || bare.starts_with('.') || bare.ends_with(".partial");
  return clashes ? slide_id + "_" : slide_id;
}

ColumnNames prediction_columns(const PredictionTable& table, const ModelInfo& model) {
  ColumnNames columns = target_tools(model.target).columns(model);
  columns.insert(columns.begin(), table.id_column);
  return columns;
}

void add_prediction(CsvWriter& row, const std::string& id, const std::vector<double>& predictions,
                    const ModelInfo& model, double threshold) {
  row.text(id);
  target_tools(model.target).add_cells(row, predictions, model, threshold);
}

void add_trust(CsvWriter& row, const Prediction& prediction) {
  const double flag = prediction.unfamiliar() ? 1 : 0;
  row.number(std::isnan(prediction.unfamiliarity) ? NAN : flag);
  row.number(prediction.unfamiliarity);
  row.number(prediction.disagreement);
}

Predictions read_predictions(const std::filesystem::path& folder, const PredictionTable& kind, const ModelInfo& model) {
  if (!exists(folder / kind.file)) return {};
  const ColumnNames names = prediction_columns(kind, model);
  const Table table = read_table(folder / kind.file, names);
  // By place, since classes such as "HER2" and "HER2-" have names that a search can't tell apart.
  require(table.header.size() >= names.size() && std::equal(names.begin(), names.end(), table.header.begin()),
          "{}: its columns are not those that `predict` wrote", table.source);
  const auto place_of = [&](const char* name) -> size_t {
    return std::ranges::find(table.header, name) - table.header.begin();
  };
  const size_t patient = place_of("case_id");
  const size_t unfamiliarity = place_of("unfamiliarity");
  const size_t disagreement = place_of("disagreement");

  Predictions predictions;
  for (const TableRow& row : table.rows) {
    require(!predictions.contains(row[0]), "{}: row {}: {} is there twice", table.source, row.number, row[0]);
    Prediction& found = predictions[row[0]];
    for (size_t c = names.size() - model.classes.size(); c < names.size(); ++c)
      found.predictions.push_back(read_number(table, row, c));
    found.patient = row[patient].empty() ? tcga_patient(row[0]) : row[patient];
    found.unfamiliarity = parse_decimal(row[unfamiliarity]).value_or(NAN);
    found.disagreement = parse_decimal(row[disagreement]).value_or(NAN);
  }
  return predictions;
}

void write_tile_outputs(const OutputFolder& folder, const std::string& slide_id, const SlideScores& scores,
                        const ModelInfo& model) {
  const profiler::Span stage("write tile scores");
  const auto file = [&](const char* name) { return folder.file(slide_folder(slide_id) + "/" + name); };
  const std::vector<TileColumn> columns = tile_columns(scores, model);
  const TileLayout& layout = scores.layout;
  write_whole(file("tiles.csv"), tiles_csv(scores, columns));
  if (scores.patient != nullptr)
    write_image(file("top_tiles.png"), top_tiles_sheet(*scores.patient, model.classes[scores.shown_output()]));
  if (layout.corners.empty()) return;
  Settings slide = {{"tile_extent", fmt::format("{}", layout.extent)},
                    {"slide_mpp", fmt::format("{}", layout.slide_mpp)},
                    {"slide_width", std::to_string(layout.slide_size.x)},
                    {"slide_height", std::to_string(layout.slide_size.y)}};
  if (layout.bounds_known)
    slide.insert({{"bounds_x", std::to_string(layout.bounds.x)}, {"bounds_y", std::to_string(layout.bounds.y)}});
  write_whole(file("slide.json"), settings_to_json(slide));
  write_whole(file("tiles.geojson"), tiles_geojson(layout, columns));
}

SlideScores read_tile_scores(const std::filesystem::path& subfolder, const ModelInfo& model) {
  const profiler::Span stage("read tile scores");
  SlideScores scores;
  scores.layout = read_slide_json(subfolder);
  const Table table = read_table(subfolder / "tiles.csv", {"x", "y"});
  scores.tiles = std::ssize(table.rows);
  const size_t x = table.column({"x"}), y = table.column({"y"});
  for (const TableRow& row : table.rows)
    scores.layout.corners.push_back(
        {std::llround(read_number(table, row, x)), std::llround(read_number(table, row, y))});

  // A column for each class. The result is empty if one is missing.
  const auto values_in = [&](const ColumnNames& names) {
    std::vector<float> values(table.rows.size() * names.size());
    for (size_t c = 0; c < names.size(); ++c) {
      const size_t column = std::ranges::find(table.header, names[c]) - table.header.begin();
      if (column == table.header.size()) return std::vector<float>();
      for (size_t tile = 0; tile < table.rows.size(); ++tile)
        values[tile * names.size() + c] = read_number(table, table.rows[tile], column);
    }
    return values;
  };
  ColumnNames evidence = model.classes;
  for (std::string& name : evidence) name.insert(0, "evidence_");
  scores.evidence = values_in(evidence);
  scores.attention = values_in(ColumnNames(model.classes.size(), "attention"));
  if (!model.overstates_tile_head())
    scores.tile_probability = values_in(ColumnNames(model.classes.size(), "tile_probability"));
  scores.learnt_from_outlines = model.learnt_from_outlines();
  return scores;
}

}  // namespace milgrad
