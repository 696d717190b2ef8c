// The module's entry: a device, its stream and memory, and NVIDIA's libraries.
#include <nvtx3/nvToolsExt.h>

#include "milgrad/kernels/cuda/check.h"
#include "milgrad/kernels/cuda/cublas.h"
#include "milgrad/kernels/cuda/cudnn.h"
#include "milgrad/kernels/cuda/cudnn_graphs.h"
#include "milgrad/kernels/op_cost.h"

namespace milgrad::cuda {

void check_launch(cudaError_t status) { check(status, "launch a kernel"); }

namespace {

class CudaBackend : public KernelBackend {
 public:
  CudaBackend(int index, const cudaDeviceProp& properties, const std::string& software, Precision precision)
      : KernelBackend(properties.name, software, precision), index_(index) {
    select();
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    stream_ = {stream, cudaStreamDestroy};
    arrivals_ = CudaBackend::allocate(sizeof(int));
    check(cudaMemsetAsync(arrivals_.get(), 0, sizeof(int), stream), "clear memory");
    context = {stream, properties.multiProcessorCount,
               [this](int64_t count) { return static_cast<float*>(reserve(scratch_, count * sizeof(float))); },
               static_cast<int*>(arrivals_.get())};
  }

  void run(const op::Any& op) override {
    select();
    nvtxRangePushA(cost_of(op).name);
    KernelBackend::run(op);
    nvtxRangePop();
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    select();
    void* data = nullptr;
    if (const cudaError_t status = cudaMalloc(&data, bytes); status != cudaSuccess) {
      check(status, fmt::format("allocate {} MB on the GPU", bytes >> 20).c_str());
    }
    return {data, cudaFree};
  }

  std::shared_ptr<void> allocate_staging(size_t bytes) override {
    select();
    void* data = nullptr;
    check(cudaMallocHost(&data, bytes), "pin host memory");
    return {data, cudaFreeHost};
  }

  size_t free_memory() override {
    select();
    size_t free = 0, total = 0;
    check(cudaMemGetInfo(&free, &total), "measure free memory");
    return free;
  }

  void upload(void* device, const void* host, size_t bytes) override { transfer(device, host, bytes, context.stream); }
  void download(void* host, const void* device, size_t bytes) override {
    transfer(host, device, bytes, context.stream);
  }
  void upload_aside(void* device, const void* host, size_t bytes) override {
    transfer(device, host, bytes, cudaStreamPerThread);
  }
  void wait() override { check(cudaStreamSynchronize(context.stream), "run its kernels"); }
  void* stream() override {
    select();
    return context.stream;
  }

  std::function<void()> record(const std::function<void()>& work) override {
    select();
    // Relaxed, because the pool may still need to grow.
    check(cudaStreamBeginCapture(context.stream, cudaStreamCaptureModeRelaxed), "begin a graph");
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(context.stream, &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    if (failure) std::rethrow_exception(failure);
    check(status, "record a graph");
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiate(&ready, graph, 0), "build a graph");
    return [this, kept = std::shared_ptr<CUgraphExec_st>(ready, cudaGraphExecDestroy)] {
      select();
      check(cudaGraphLaunch(kept.get(), context.stream), "launch a graph");
    };
  }

  // Choices are places in a list that depends on the card and the library, which the first line names.
  std::string tuning() const override { return cudnn_ ? tuning_title() + cudnn_->choices() : std::string(); }
  void adopt_tuning(const std::string& tuning) override {
    if (tuning.starts_with(tuning_title())) cudnn().adopt_choices(tuning.substr(tuning_title().size()));
  }

 private:
  // Memory that only grows. What it outgrows is kept, since recorded graphs may hold its address.
  struct Reserve {
    std::vector<std::shared_ptr<void>> blocks;
    size_t bytes = 0;
  };

  void* reserve(Reserve& memory, size_t bytes) {
    if (memory.blocks.empty() || bytes > memory.bytes) {
      constexpr size_t kLeastBytes = 4 << 20;
      const size_t grown = std::max({bytes, 2 * memory.bytes, kLeastBytes});
      memory.blocks.push_back(CudaBackend::allocate(grown));
      memory.bytes = grown;
    }
    return memory.blocks.back().get();
  }

  // The current device belongs to the thread, and any thread may call.
  void select() const { check(cudaSetDevice(index_), "select the GPU"); }

  void transfer(void* to, const void* from, size_t bytes, cudaStream_t stream) const {
    select();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy memory");
    check(cudaStreamSynchronize(stream), "run its kernels");
  }

  std::string tuning_title() const { return fmt::format("{}, cuDNN {}\n", info().name, cudnnGetVersion()); }

  // Each library takes long to start, and a job may need only one.
  Cudnn& cudnn() {
    select();
    if (!cudnn_) cudnn_.emplace(context.stream, [this](size_t bytes) { return reserve(workspace_, bytes); });
    return *cudnn_;
  }
  bool library_conv(const ConvCall& call) override { return cudnn().run(conv_graph(call)); }
  bool library_attention(const op::SelfAttention& op) override { return cudnn().run(attention_graph(op)); }
  bool library_matmul(const op::Matmul& op) override {
    if (!cublas_) cublas_.emplace();
    return cublas_->multiply(op, reserve(workspace_, Cublas::kWorkspaceBytes), context.stream);
  }

  int index_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<void> arrivals_;
  Reserve scratch_, workspace_;
  std::optional<Cublas> cublas_;
  std::optional<Cudnn> cudnn_;
};

}  // namespace

extern "C" Backend* milgrad_open_cuda(int index, Precision precision) {
  int count = 0, driver = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  require(index >= 0 && index < count, "there is no GPU {}: CUDA finds {}", index, count);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe the GPU");
  require(properties.major >= 8, "{} is too old: milgrad needs compute capability 8.0 (Ampere) or later",
          properties.name);
  check(cudaDriverGetVersion(&driver), "read the driver's version");
  const std::string software = fmt::format("CUDA driver {}.{}, cuBLASLt {}, cuDNN {}", driver / 1000,
                                           driver % 1000 / 10, cublasLtGetVersion(), cudnnGetVersion());
  return new CudaBackend(index, properties, software, precision);
}

}  // namespace milgrad::cuda
