#include "backend/cuda/device.hpp"

#include <array>

#include "backend/cuda/compiler.hpp"
#include "backend/cuda/cuda.hpp"
#include "backend/cuda/module.hpp"
#include "base/error.hpp"

namespace plait::backend::cuda {
namespace {

using runtime::GpuAddress;

/// What cuBLAS wants on the newest GPUs. With its own it would allocate within a graph.
constexpr std::size_t blas_workspace_bytes = std::size_t{32} << 20;

DeviceInfo info_of(int index) {
  std::array<char, 256> name = {};
  Size bytes = 0;
  require_described(driver().get_name(name.data(), name.size() - 1, device_at(index)));
  require_described(driver().get_memory(&bytes, device_at(index)));
  return {name.data(), static_cast<std::int64_t>(bytes)};
}

/// Without it, Plait's own kernels do all products.
bool has_cublas_for(int capability) {
  try {
    int major = 0;
    cublas().get_property(major_version_property, &major);
    return major < newest_major_version || capability >= least_capability_of_newest;
  } catch (const Error&) {
    return false;
  }
}

GpuTarget target_of(int index) {
  return {.device = Device::cuda,
          .index = index,
          .name = info_of(index).name,
          .toolchain = fmt::format("sm_{}, {}", capability_of(index), compiler_version()),
          .compute_units = attribute_of(index, multiprocessors),
          .has_blas = has_cublas_for(capability_of(index))};
}

}  // namespace

/// If the context cannot be had, the calls within the turn fail.
CudaGpu::Turn::Turn(CudaGpu& gpu)
    : lock_(gpu.lock()), has_context_(driver().push_context(gpu.context_) == 0) {}

CudaGpu::Turn::~Turn() {
  Handle context = nullptr;
  if (has_context_) driver().pop_context(&context);
}

CudaGpu::CudaGpu(int index) : Gpu(target_of(index)), capability_(capability_of(index)) {
  require(driver().retain_context(&context_, device_at(index)), "make a context");
  const Turn turn(*this);
  require(driver().create_stream(&stream_, non_blocking_stream), "make a stream");
}

std::string CudaGpu::compile(const std::string& source) const {
  return compile_source(source, capability_);
}

std::unique_ptr<runtime::GpuModule> CudaGpu::load(const runtime::GpuCode& code, bool tf32) {
  return std::make_unique<CudaModule>(*this, code, tf32);
}

/// The driver is done with pageable memory on return, but not with what the user has pinned.
void CudaGpu::write(GpuAddress to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  require(staging_.serves(bytes) ? staging_.write(to, from, bytes, stream_)
                                 : driver().write(to, from, bytes, stream_),
          "take an array");
  finish();
}

void CudaGpu::read(void* to, GpuAddress from, std::size_t bytes) {
  if (bytes == 0) return;
  const Turn turn(*this);
  require(staging_.serves(bytes) ? staging_.read(to, from, bytes, stream_)
                                 : driver().read(to, from, bytes, stream_),
          "give an array");
  finish();
}

void CudaGpu::finish() {
  const Turn turn(*this);
  require(driver().synchronize(stream_), "finish its work");
}

void CudaGpu::require(int status, const char* action) const {
  if (status != 0) check(status, title(), action);
}

/// cuBLAS sees each matrix transposed, so it multiplies the right one by the left.
void CudaGpu::multiply(const runtime::BlasProduct& product, bool tf32) {
  if (blas_ == nullptr) start_blas();
  constexpr float one = 1;
  constexpr float zero = 0;
  const auto at = [](GpuAddress buffer, std::int64_t start) {
    return buffer + start * static_cast<std::int64_t>(sizeof(float));
  };
  const runtime::BlasProduct::Operand& a = product.right;
  const runtime::BlasProduct::Operand& b = product.left;
  require_of_blas(
      cublas().multiply(blas_, static_cast<int>(a.is_column_major),
                        static_cast<int>(b.is_column_major), product.columns, product.rows,
                        product.depth, &one, at(product.right_buffer, a.start), real_f32, a.stride,
                        a.batch_stride, at(product.left_buffer, b.start), real_f32, b.stride,
                        b.batch_stride, &zero, at(product.result_buffer, product.result_start),
                        real_f32, product.columns, product.rows * product.columns, product.batch,
                        tf32 ? compute_tf32 : compute_f32, default_algorithm),
      "multiply");
}

std::optional<GpuAddress> CudaGpu::try_allocate(std::size_t bytes) {
  const Turn turn(*this);
  Pointer address = 0;
  const int status = driver().allocate(&address, bytes);
  if (status == out_of_memory) return std::nullopt;
  require(status, "allocate");
  return address;
}

void CudaGpu::deallocate(GpuAddress address) {
  const Turn turn(*this);
  driver().synchronize(stream_);
  driver().deallocate(address);
  ++deallocations_;
}

void CudaGpu::start_blas() {
  blas_workspace_ = allocate(blas_workspace_bytes);
  Handle handle = nullptr;
  require_of_blas(cublas().create(&handle), "start");
  require_of_blas(cublas().set_stream(handle, stream_), "start");
  require_of_blas(cublas().set_workspace(handle, blas_workspace_->address(), blas_workspace_bytes),
                  "start");
  blas_ = handle;
}

void CudaGpu::require_of_blas(int status, const char* action) const {
  if (status != 0) fail("cuBLAS cannot {} on {}: error {}", action, title(), status);
}

std::vector<DeviceInfo> list_devices() {
  const int count = device_count();
  if (count == 0) fail("NVIDIA's driver sees no GPU");
  nvrtc();
  std::vector<DeviceInfo> infos(count);
  for (int index = 0; index < count; ++index) infos[index] = info_of(index);
  return infos;
}

std::unique_ptr<runtime::Gpu> open_device(int index) { return std::make_unique<CudaGpu>(index); }

}  // namespace plait::backend::cuda
