#include "backend/cuda/module.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/error.hpp"

namespace plait::backend::cuda {
namespace {

using runtime::GpuCommand;
using runtime::GpuCommands;

/// Fewer are launched as fast as a graph is.
constexpr std::size_t least_graph_commands = 3;
/// Enough for the sizes that a program takes in turn.
constexpr std::size_t most_graphs = 16;

}  // namespace

CudaModule::CudaModule(CudaGpu& gpu, const runtime::GpuCode& code, bool tf32)
    : gpu_(gpu), tf32_(tf32), kernels_(code.kernels), functions_(code.kernels.size()) {
  if (std::ranges::all_of(kernels_, &runtime::GpuKernel::is_blas)) return;
  const CudaGpu::Turn turn(gpu);
  Handle handle = nullptr;
  gpu.require(driver().load_module(&handle, code.image.c_str()), "load the kernels");
  Owned loaded(handle, driver().unload_module);
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    if (kernels_[i].is_blas()) continue;
    gpu.require(driver().get_function(&functions_[i], handle, kernels_[i].name.c_str()),
                "find a kernel");
  }
  module_ = std::move(loaded);
}

CudaModule::~CudaModule() {
  const CudaGpu::Turn turn(gpu_);
  seen_.clear();
  module_ = nullptr;
}

void CudaModule::submit(const GpuCommands& commands) {
  const CudaGpu::Turn turn(gpu_);
  const auto found = std::ranges::find(seen_, commands, &Seen::commands);
  if (found == seen_.end()) {
    launch_each(commands);
    if (commands.size() >= least_graph_commands) seen_.push_front({commands});
    if (seen_.size() > most_graphs) seen_.pop_back();
    return;
  }
  seen_.splice(seen_.begin(), seen_, found);
  if (found->deallocations != gpu_.deallocations()) {
    found->graph = capture(commands);
    found->deallocations = gpu_.deallocations();
  }
  if (!found->graph) return launch_each(commands);
  gpu_.require(driver().launch_graph(found->graph.get(), gpu_.stream()), "launch a graph");
}

void CudaModule::launch_each(const GpuCommands& commands) {
  for (const GpuCommand& command : commands) {
    const std::vector<std::int64_t>& words = command.words;
    if (command.kernel == GpuCommand::copy) {
      gpu_.require(driver().copy(words[0], words[1], words[2], gpu_.stream()), "copy");
    } else if (kernels_[command.kernel].is_blas()) {
      runtime::BlasProduct product = {};
      std::memcpy(&product, words.data(), sizeof(product));
      gpu_.multiply(product, tf32_);
    } else {
      launch_kernel(command);
    }
  }
}

void CudaModule::launch_kernel(const GpuCommand& command) {
  if (command.groups > std::numeric_limits<std::int32_t>::max()) {
    fail("{} cannot launch {} groups at once", gpu_.title(), command.groups);
  }
  std::vector<void*> arguments;
  arguments.reserve(command.words.size());
  for (const std::int64_t& word : command.words)
    arguments.push_back(const_cast<std::int64_t*>(&word));
  gpu_.require(driver().launch(functions_[command.kernel], command.groups, 1, 1,
                               kernels_[command.kernel].group_size, 1, 1, 0, gpu_.stream(),
                               arguments.data(), nullptr),
               "launch a kernel");
}

/// A profiler, another library's work or a lack of memory can each make a capture fail. Nothing has
/// run then, and a fault of the commands themselves comes again when they are launched.
CudaModule::Owned CudaModule::capture(const GpuCommands& commands) {
  if (driver().begin_capture(gpu_.stream(), capture_this_thread) != 0) return {nullptr, nullptr};
  bool is_whole = true;
  try {
    launch_each(commands);
  } catch (const std::exception&) {
    is_whole = false;
  }
  Handle handle = nullptr;
  if (driver().end_capture(gpu_.stream(), &handle) != 0) return {nullptr, nullptr};
  const Owned graph(handle, driver().destroy_graph);
  if (!is_whole || driver().instantiate_graph(&handle, graph.get(), 0) != 0) handle = nullptr;
  return {handle, driver().destroy_instance};
}

}  // namespace plait::backend::cuda
