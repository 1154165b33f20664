#pragma once

#include "backend/cuda/api.hpp"
#include "backend/cuda/staging.hpp"
#include "runtime/abi.hpp"
#include "runtime/gpu.hpp"

namespace plait::backend::cuda {

/// It uses the device's primary context, as other libraries in the process do, and a stream of its
/// own.
class CudaGpu : public runtime::Gpu {
 public:
  /// While it lives, this thread has the GPU locked and its context current.
  class Turn {
   public:
    explicit Turn(CudaGpu& gpu);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    std::unique_lock<std::recursive_mutex> lock_;
    bool has_context_;
  };

  explicit CudaGpu(int index);

  [[nodiscard]] std::string compile(const std::string& source) const override;
  std::unique_ptr<runtime::GpuModule> load(const runtime::GpuCode& code, bool tf32) override;
  void write(runtime::GpuAddress to, const void* from, std::size_t bytes) override;
  void read(void* to, runtime::GpuAddress from, std::size_t bytes) override;
  void finish() override;

  void require(int status, const char* action) const;
  [[nodiscard]] Handle stream() const { return stream_; }
  /// Within a turn.
  [[nodiscard]] std::int64_t deallocations() const { return deallocations_; }
  /// Within a turn. The first one must not be captured.
  void multiply(const runtime::BlasProduct& product, bool tf32);

 private:
  std::optional<runtime::GpuAddress> try_allocate(std::size_t bytes) override;
  void deallocate(runtime::GpuAddress address) override;
  void start_blas();
  void require_of_blas(int status, const char* action) const;

  int capability_;
  Handle context_ = nullptr;
  Handle stream_ = nullptr;
  Staging staging_;
  std::int64_t deallocations_ = 0;
  Handle blas_ = nullptr;
  std::shared_ptr<runtime::GpuMemory> blas_workspace_;
};

}  // namespace plait::backend::cuda
