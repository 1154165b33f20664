#include <algorithm>

#include "mock.hpp"

namespace mock_cuda {
namespace {

using Long = std::int64_t;

/// Column-major, before it is transposed.
struct Matrices {
  const float* start;
  bool is_transposed;
  Long stride;
  Long batch_stride;

  [[nodiscard]] const float* at(Long batch, Long row, Long column) const {
    return start + batch * batch_stride +
           (is_transposed ? row * stride + column : column * stride + row);
  }

  [[nodiscard]] bool holds(Long batch, Long rows, Long columns) const {
    if (stride < std::max<Long>(is_transposed ? columns : rows, 1)) return false;
    return batch * rows * columns == 0 ||
           is_device_memory(start,
                            (at(batch - 1, rows - 1, columns - 1) + 1 - start) * sizeof(float));
  }
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

MOCK_API Status cublasGetProperty(int, int* major_version) { return *major_version = 13, ok; }
MOCK_API Status cublasCreate_v2(void** handle) { return *handle = &counts(), ok; }
MOCK_API Status cublasSetStream_v2(void*, void* stream) {
  return stream != nullptr ? ok : invalid_value;
}
MOCK_API Status cublasSetWorkspace_v2(void*, void* start, std::size_t bytes) {
  return is_device_memory(start, bytes) ? ok : invalid_value;
}

MOCK_API Status cublasGemmStridedBatchedEx_64(void*, int transposes_a, int transposes_b, Long m,
                                              Long n, Long k, const float* alpha, const float* a,
                                              int a_type, Long lda, Long a_stride, const float* b,
                                              int b_type, Long ldb, Long b_stride,
                                              const float* beta, float* c, int c_type, Long ldc,
                                              Long c_stride, Long batch, int compute, int) {
  const Matrices left = {a, transposes_a != 0, lda, a_stride};
  const Matrices right = {b, transposes_b != 0, ldb, b_stride};
  const Matrices result = {c, false, ldc, c_stride};
  if (!left.holds(batch, m, k) || !right.holds(batch, k, n) || !result.holds(batch, m, n) ||
      *alpha != 1 || *beta != 0 || (a_type | b_type | c_type) != 0 ||
      (compute != 68 && compute != 77)) {
    return invalid_value;
  }
  ++counts()[compute == 77 ? "TF32 products" : "f32 products"];
  return enqueue([=] {
    for (Long place = 0; place < batch * n * m; ++place) {
      const Long which = place / (n * m);
      const Long column = place / m % n;
      double sum = 0;
      for (Long i = 0; i < k; ++i)
        sum += *left.at(which, place % m, i) * *right.at(which, i, column);
      c[result.at(which, place % m, column) - c] = static_cast<float>(sum);
    }
    return ok;
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace mock_cuda
