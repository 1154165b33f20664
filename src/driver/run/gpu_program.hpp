#pragma once

#include <memory>
#include <vector>

#include "ir/function.hpp"
#include "runtime/gpu_call.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

/// What a function that is compiled for a GPU has besides its host routine.
struct GpuCompiled {
  /// The CPU, if it is not.
  Device device = Device::cpu;
  int index = 0;
  bool tf32 = false;
  runtime::GpuCode code;
  /// The parameters of which only the extents are used.
  std::vector<int> unread;
};

/// `schedule` is that of `f`.
GpuCompiled compile_kernels(const ir::Function& f, const schedule::Schedule& schedule,
                            const GpuTarget& target);

/// Kernels and constants on a GPU, and the moving of arrays to and from it.
class GpuProgram {
 public:
  GpuProgram(runtime::Entry entry, const GpuCompiled& compiled, const schedule::Schedule& schedule);

  /// An array whose elements lie on the GPU alone.
  [[nodiscard]] Array upload(const Array& array) const;

  /// `bound` is the room for the symbols that the host binds. The results in place have outputs
  /// too.
  runtime::CallResult call(const std::vector<Array>& packed, const std::vector<Array>& arguments,
                           const std::int64_t* integers, std::int64_t* bound,
                           const runtime::CallOptions& options) const;
  /// One of those outputs, as an array of the type of `like`: in `room`, unless that is null.
  static Array result(const Array& like, const std::shared_ptr<void>& output, void* room);
  /// The data of `operands` and `results` are the GPU's addresses.
  void call_native(const ir::Node& node, const std::vector<Array>& operands,
                   const std::vector<Array>& results) const;

 private:
  using Memory = std::shared_ptr<runtime::GpuMemory>;

  runtime::Gpu& gpu_;
  runtime::GpuCaller caller_;
  /// They go before the caller does, which gives their memory back to the driver.
  std::vector<Memory> constants_;
  std::vector<int> unread_;
  std::vector<schedule::InPlace> in_place_;
  std::vector<schedule::Cache> given_up_;
};

}  // namespace plait::driver
