#pragma once

// How compiled code and the runtime call each other. Compiled code embeds no address: all that it
// needs comes through these arguments.

#include <compare>
#include <cstdint>

namespace plait::runtime {

struct Services;

/// Runs one task. `arguments` has a word for each of the launch's buffers, then for each of its
/// integers. Gives 0, or the status of a failure. Of the services it may only `poll` and `report`.
using Kernel = std::int32_t (*)(const std::int64_t* arguments, std::int64_t task,
                                std::int64_t worker, Services* services);

/// The services of the runtime. Each takes the table itself, which may be part of a larger object.
/// None of them throws.
struct Services {
  /// Gives 0, or the lowest status among the tasks that failed.
  std::int32_t (*launch)(Services* self, Kernel kernel, const std::int64_t* arguments,
                         std::int64_t tasks, std::int32_t site);
  /// `arguments` are as for a kernel, and so is the result.
  std::int32_t (*call_native)(Services* self, std::int32_t function, const std::int64_t* arguments,
                              std::int32_t site);
  /// As `Allocate` and `Reserve` of the loop IR. They give null if there is no memory.
  void* (*allocate)(Services* self, std::int64_t bytes, std::int32_t output);
  void* (*reserve)(Services* self, std::int64_t bytes, std::int64_t slot, std::int64_t kept);
  /// Gives 0 to go on, or the status to end with. Only the calling thread may ask.
  std::int32_t (*poll)(Services* self);

  // Only code for a GPU has these, and it has no `launch`. Its buffers are the GPU's addresses. The
  // work may wait in a queue, so a kernel's failure shows in a later `fetch`, or when the call
  // ends.

  std::int32_t (*enqueue)(Services* self, std::int32_t routine, const std::int64_t* arguments,
                          std::int64_t groups, std::int32_t site);
  std::int32_t (*copy)(Services* self, std::int64_t to, std::int64_t from, std::int64_t bytes);
  std::int32_t (*fetch)(Services* self, void* to, std::int64_t from, std::int64_t bytes);

  /// Tells the value at fault, just before a kernel fails with `status`. Any thread may. A
  /// standalone library has no such service, as its messages are fixed texts.
  void (*report)(Services* self, std::int32_t status, std::int64_t value);
  /// As `Journal` of the loop IR; null if there is no memory. A standalone library has none either,
  /// as its outputs never have an input's memory.
  void* (*journal)(Services* self, void* table, std::int64_t runs, std::int64_t run_bytes);
};

/// What `report` is told. A GPU's kernels write it to memory instead.
struct FailureReport {
  std::int32_t status = 0;
  std::int64_t value = 0;

  auto operator<=>(const FailureReport&) const = default;
};

/// The arguments of a batch of f32 matrix products that a GPU's library computes. The result is
/// dense and row-major. Places within a buffer are in elements.
struct BlasProduct {
  struct Operand {
    std::int64_t start;
    std::int64_t is_column_major;
    /// Between rows, or between columns.
    std::int64_t stride;
    std::int64_t batch_stride;
  };

  std::int64_t left_buffer;
  std::int64_t right_buffer;
  std::int64_t result_buffer;
  Operand left;
  Operand right;
  std::int64_t result_start;
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// The host routine. Gives 0, or the status of a failure.
using Entry = std::int32_t (*)(void* const* buffers, const std::int64_t* integers,
                               Services* services);

}  // namespace plait::runtime
