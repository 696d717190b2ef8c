// libFuzzer's entry points, for the parser that MILGRAD_FUZZ names. A parser may throw Error, and nothing else.
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "milgrad/kernels/error.h"
#include "milgrad/tools/slide/annotations.h"
#include "milgrad/tools/table/table.h"
#include "milgrad/weights/files/whole_file.h"
#include "milgrad/weights/files/zip_file.h"
#include "milgrad/weights/pytorch.h"
#include "milgrad/weights/safetensors.h"

namespace milgrad {
namespace {

using namespace std::string_literals;
namespace fs = std::filesystem;

fs::path scratch_folder() { return fs::temp_directory_path() / fmt::format("milgrad-fuzz-{}", getpid()); }

fs::path saved_as(const char* name, std::string_view bytes) {
  std::ofstream(scratch_folder() / name, std::ios::binary) << bytes;
  return scratch_folder() / name;
}

// Changing a zip's bytes would only fail its checksums, so the input is its parts, with '|' between them.
fs::path zipped_as(const std::vector<std::string>& names, std::string_view bytes) {
  std::vector<std::pair<std::string, std::string_view>> parts;
  for (const std::string& name : names) {
    parts.emplace_back(name, bytes.substr(0, bytes.find('|')));
    bytes.remove_prefix(std::min(bytes.size(), parts.back().second.size() + 1));
  }
  write_zip(scratch_folder() / "zip", parts);
  return scratch_folder() / "zip";
}

void use_table(const fs::path& path) { read_table(path, {"slide_id", "label"}).column({"label"}); }

void use_region(const fs::path& path) {
  const std::vector<Point> tiles = {{0, 0}, {8, 8}};
  const Region region = read_region(path, GroupRoles({"*=inside"}));
  region.label_tiles(tiles, 8);
  region.label_tiles(tiles, 8, 0.5);
}

struct Target {
  void (*parse)(std::string_view bytes);
  std::vector<std::string> seeds;
};

Target target_named(const std::string& name) {
  const StateDict state{.tensors = {{"a", StoredTensor::from_floats({2, 3}, {1, 2, 3, 4, 5, 6})}},
                        .metadata = {{"b", "c"}}};
  const fs::path seed = scratch_folder() / "seed";
  if (name == "safetensors") {
    write_safetensors(seed, state);
    return {[](std::string_view bytes) { fingerprint(read_safetensors(saved_as("a", bytes))); },
            {read_whole(seed, 4096)}};
  }
  if (name == "pickle") {
    write_pytorch(seed, state);
    const std::string program = ZipReader(seed).read("archive/data.pkl", 4096), storage(24, '0');
    return {[](std::string_view bytes) {
              const bool whole = starts_as_pytorch(bytes);
              fingerprint(read_pytorch(whole ? saved_as("a", bytes) : zipped_as({"a/data.pkl", "a/data/0"}, bytes)));
            },
            {read_whole(seed, 4096), program + "|" + storage,
             "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\3.}." + program +
                 "]U\0010a.\6\0\0\0\0\0\0\0"s + storage}};
  }
  if (name == "xlsx") {
    return {[](std::string_view bytes) {
              use_table(zipped_as({"xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/s", "xl/1"}, bytes));
            },
            {R"(<w><sheets><sheet name="a" state="visible" r:id="1"/></sheets></w>|)"
             R"(<R><R Id="1" Target="/xl/1"/><R Id="s" Type="x/sharedStrings" Target="s"/></R>|)"
             R"(<sst><si><t>slide_id</t></si><si><r><t>label</t></r></si></sst>|)"
             R"(<w><sheetData><row r="1"><c r="B1" t="s"><v>0</v></c><c t="s"><v>1</v></c></row><row>)"
             R"(<c t="inlineStr"><is><t>é</t></is></c><c t="b"><f>A1</f><v>1</v></c></row></sheetData></w>)"}};
  }
  if (name == "csv") {
    return {[](std::string_view bytes) { use_table(saved_as("a", bytes)); },
            {"Title\r\n\r\nslide_id;label\r\n'=a;\"é\"\"\"\r\n", "\xff\xfel\0a\0b\0e\0l\0\t\0a\0\n\0"s}};
  }
  if (name != "annotations") fail("MILGRAD_FUZZ must be safetensors, pickle, xlsx, csv or annotations");
  return {
      [](std::string_view bytes) { use_region(saved_as(bytes.starts_with('<') ? "a.xml" : "a.json", bytes)); },
      {R"(<ASAP_Annotations><Annotations><Annotation Type="Spline" PartOfGroup="_0"><Coordinates>)"
       R"(<Coordinate Order="0" X="0" Y="0"/><Coordinate Order="2" X="9,5" Y="9"/><Coordinate Order="1" X="9" Y="0"/>)"
       R"(</Coordinates></Annotation></Annotations></ASAP_Annotations>)",
       R"(<Annotations><Annotation Id="1" Name="a"><Regions><Region Type="2" NegativeROA="0"><Vertices>)"
       R"(<Vertex X="0" Y="0"/><Vertex X="20" Y="10"/></Vertices></Region></Regions></Annotation></Annotations>)",
       R"({"type":"FeatureCollection","features":[{"type":"Feature","properties":{"classification":{"names":["a"]}},)"
       R"("geometry":{"type":"MultiPolygon","coordinates":[[[[0,0],[9,9],[9,0],[0,9]],[[1,3],[3,4],[1,5]]]]}}]})"}};
}

Target fuzzed;

}  // namespace
}  // namespace milgrad

// The last argument is the corpus, which gets the seeds, or else a file to replay.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace milgrad;
  create_directories(scratch_folder());
  std::atexit([] { remove_all(scratch_folder()); });
  const char* name = std::getenv("MILGRAD_FUZZ");
  fuzzed = target_named(name != nullptr ? name : "");
  const fs::path corpus = (*argv)[*argc - 1];
  for (int number = 0; const std::string& seed : fuzzed.seeds) {
    fuzzed.parse(seed);  // A seed that is refused would reach little of the parser, so it ends the run.
    if (is_directory(corpus)) write_whole(corpus / fmt::format("seed{}", ++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  try {
    milgrad::fuzzed.parse({bytes, size});
  } catch (const milgrad::Error&) {
    return 0;
  }
  return 0;
}
