// The CUDA back end is a module of its own: linking NVIDIA's libraries would add 100 ms and 200 MB to every start.
#include <dlfcn.h>

#include <filesystem>

#include "milgrad/kernels/backend.h"
#include "milgrad/kernels/error.h"
#include "milgrad/kernels/module.h"

namespace milgrad {
namespace {

using OpenCuda = Backend* (*)(int, Precision);

// The shared library, or else the program, that holds `code`.
std::filesystem::path file_holding(void* code) {
  Dl_info info{};
  dladdr(code, &info);
  const std::string_view name = info.dli_fname != nullptr ? info.dli_fname : "";
  const bool in_library = std::filesystem::path(name).filename().string().find(".so") != std::string::npos;
  return std::filesystem::weakly_canonical(in_library ? name : "/proc/self/exe");
}

std::filesystem::path own_file() { return file_holding(reinterpret_cast<void*>(&make_cuda_backend)); }

void* cuda_driver() { return dlopen("libcuda.so.1", RTLD_LAZY); }

OpenCuda load_cuda_module() {
  // Checked first because it is quick, and the module is not.
  require(cuda_driver() != nullptr, "no NVIDIA driver is installed");
  return reinterpret_cast<OpenCuda>(load_module("cuda", "the CUDA toolkit and cuDNN"));
}

}  // namespace

void* load_module(const std::string& name, const std::string& needs, Symbols symbols) {
  const std::string file = fmt::format("libmilgrad_{}.so", name);
  // A user's own program has no module beside it, and finds milgrad's through its run path.
  const std::filesystem::path beside = own_file().parent_path().parent_path() / "lib" / file;
  const int flags = RTLD_NOW | (symbols == Symbols::kGlobal ? RTLD_GLOBAL : 0);
  void* module = dlopen(exists(beside) ? beside.c_str() : file.c_str(), flags);
  if (module == nullptr) {
    const std::string reason = dlerror();
    require(!reason.starts_with(file), "this build has no {}: build it with {}", beside.string(), needs);
    fail("{} needs a library that is missing: {}", file, reason);
  }
  void* open = dlsym(module, ("milgrad_open_" + name).c_str());
  require(open != nullptr, "{} is not milgrad's module", file);
  return open;
}

std::shared_ptr<Backend> make_cuda_backend(int index, Precision precision) {
  return std::shared_ptr<Backend>(load_cuda_module()(index, precision));
}

int cuda_device_count() {
  void* driver = cuda_driver();
  if (driver == nullptr) return 0;
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto count_devices = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  return start(0) == 0 && count_devices(&count) == 0 ? count : 0;
}

std::string cuda_build_stamp() {
  std::string stamp;
  for (const auto& file : {own_file(), file_holding(reinterpret_cast<void*>(load_cuda_module()))}) {
    std::error_code replaced;
    stamp += fmt::format(" {}", last_write_time(file, replaced).time_since_epoch().count());
  }
  return stamp;
}

}  // namespace milgrad
