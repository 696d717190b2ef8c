#include <curl/curl.h>
#include <fmt/ranges.h>
#include <hdf5.h>
#include <openslide.h>
#include <tiffio.h>

#include "milgrad/engine/op_cases.h"
#include "milgrad/kernels/error.h"
#include "milgrad/tools/cli/commands.h"

namespace milgrad {
namespace {

void print_finding(std::string_view subject, std::string_view finding) { fmt::print("{:<12}{}\n", subject, finding); }

// Those of the libraries as they are loaded, not as they were built against.
void print_versions() {
  print_finding("milgrad", MILGRAD_VERSION ", compiled by version " __VERSION__);
  const std::string_view openslide = openslide_get_version(), tiff = TIFFGetVersion();
  print_finding("OpenSlide", fmt::format("{}{}", openslide, openslide.starts_with("3.") ? " (DICOM needs 4)" : ""));
  print_finding("libtiff", tiff.substr(0, tiff.find('\n')).substr(tiff.find_first_of("0123456789")));
  unsigned major = 0, minor = 0, release = 0;
  H5get_libversion(&major, &minor, &release);
  print_finding("HDF5", fmt::format("{}.{}.{}", major, minor, release));
  print_finding("curl", curl_version_info(CURLVERSION_NOW)->version);
}

bool print_kernel_checks(const std::function<Device(Precision)>& open, std::initializer_list<Precision> precisions) {
  bool passed = true;
  for (const Precision precision : precisions) {
    std::string outcome = "every op agrees with the reference";
    try {
      check_device(open(precision));
    } catch (const Error& error) {
      outcome = fmt::format("FAILED: {}", error.what());
      passed = false;
    }
    print_finding(fmt::format("  {}", precision_name(precision)), outcome);
  }
  return passed;
}

}  // namespace

int doctor_command(CommandLine& line, const Monitor& monitor) {
  line.parse("milgrad doctor");
  print_versions();
  const auto describe = [](const Device& device) {
    return fmt::format("{}, {}, {:.1f} GB free", device.info().name, device.info().software,
                       device.backend().free_memory() / 1e9);
  };
  print_finding("cpu", fmt::format("{}, {} threads; it can run {}", describe(Device::cpu()), cpu_threads(),
                                   fmt::join(cpu_instruction_sets(), ", ")));
  bool passed = print_kernel_checks(Device::cpu, {Precision::kFloat32, Precision::kInt16});

  // With no GPU to count, trying the first gives the reason.
  for (int gpu = 0; line.compute().device != "cpu" && gpu < std::max(1, cuda_device_count()); ++gpu) {
    const auto open = [gpu](Precision precision) { return Device::cuda(gpu, precision); };
    try {
      print_finding(fmt::format("cuda:{}", gpu), describe(open(Precision::kFloat32)));
      passed &= print_kernel_checks(open, {Precision::kFloat32, Precision::kFloat16, Precision::kBfloat16});
    } catch (const Error& error) {
      print_finding(fmt::format("cuda:{}", gpu), fmt::format("unavailable: {}", error.what()));
    }
  }
  // This says which device a job would take, or fails as the job would.
  const Compute chosen(line.compute(), Work::kExtraction, monitor);
  return passed ? 0 : 1;
}

}  // namespace milgrad
