// The CUDA back end is a module of its own: linking NVIDIA's libraries would add 100 ms and 200 MB to every start.
#include <dlfcn.h>

#include <filesystem>

#include "milgrad/kernels/backend.h"
#include "milgrad/kernels/error.h"

namespace milgrad {

std::shared_ptr<Backend> make_cuda_backend(int index, Precision precision) {
  // Checked first because it is quick, and the module is not.
  require(dlopen("libcuda.so.1", RTLD_LAZY) != nullptr, "no NVIDIA driver is installed");
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&make_cuda_backend), &self);
  const std::string_view holder = self.dli_fname != nullptr ? self.dli_fname : "";
  const bool in_library = holder.find(".so") != std::string_view::npos;
  const auto path = std::filesystem::canonical(in_library ? holder : "/proc/self/exe").parent_path().parent_path() /
                    "lib" / "libmilgrad_cuda.so";
  require(std::filesystem::exists(path), "this build has no CUDA module ({}): build it with the CUDA toolkit and cuDNN",
          path.string());
  void* module = dlopen(path.c_str(), RTLD_NOW);
  if (module == nullptr) fail("the CUDA module needs a library that is missing: {}", dlerror());
  using Open = Backend* (*)(int, Precision);
  const auto open = reinterpret_cast<Open>(dlsym(module, "milgrad_open_cuda"));
  require(open != nullptr, "{} is not milgrad's CUDA module", path.string());
  return std::shared_ptr<Backend>(open(index, precision));
}

}  // namespace milgrad
