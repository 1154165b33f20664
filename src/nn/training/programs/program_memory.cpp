#include "nn/training/programs/program_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "driver/weights/weights.hpp"
#include "platform/machine.hpp"
#include "runtime/cores.hpp"
#include "schedule/plan/memory_plan.hpp"
#include "schedule/plan/offsets.hpp"
#include "transform/places/places.hpp"

namespace plait::training {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;
/// So that bytes do not overflow. No machine has as much.
constexpr std::int64_t most_mebibytes = std::int64_t{1} << 32;

/// What the process takes beside tensors: Plait and LLVM, the graphs, and the step's code.
constexpr std::int64_t program_bytes = 160 * mebibyte;
/// The same, less what is in memory before the step is compiled.
constexpr std::int64_t compiling_bytes = 96 * mebibyte;

/// A single program keeps a smaller workspace itself, which spares each step asking for its size.
constexpr std::size_t least_lent_bytes = 32 * mebibyte;

std::int64_t largest_bytes(const ir::Type& type) {
  return schedule::at_largest(schedule::exact_bytes(type));
}

/// Far more than a workspace for `f` takes: as if nothing were fused, and nothing freed.
double bytes_of_all_values(const ir::Function& f) {
  double bytes = 0;
  any_node(f, [&](const ir::Node& node) {
    for (const ir::Type& type : node.types()) bytes += static_cast<double>(largest_bytes(type));
    return false;
  });
  return bytes;
}

/// The ranks that `mpirun` has started on this machine.
std::int64_t local_ranks() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const char* text = std::getenv(name)) return std::max(std::strtol(text, nullptr, 10), 1L);
  }
  return 1;
}

/// With the `workspace` that there is already. Absent if it is ample. The room is part of the disk
/// cache's key, so it has only a few digits.
std::optional<std::int64_t> room_on_this_machine(const ir::Function& step, std::int64_t workspace) {
  constexpr int significant_bits = 4;
  const std::optional<std::int64_t> free = platform::free_memory();
  if (!free) return std::nullopt;
  const std::int64_t room = *free / local_ranks() + workspace;
  if (static_cast<double>(room - compiling_bytes) >= 2 * bytes_of_all_values(step)) {
    return std::nullopt;
  }
  const int width = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(room)));
  const int shift = std::max(width - significant_bits, 0);
  return room >> shift << shift;
}

/// The last scalar float among the results.
int position_of_loss(const ir::Function& f) {
  int position = static_cast<int>(f.results().size()) - 1;
  const auto is_loss = [](const ir::Value& x) { return x.rank() == 0 && is_float(x.dtype()); };
  while (position > 0 && !is_loss(f.results()[position])) --position;
  return position;
}

/// Absent if data decide it.
std::optional<std::size_t> workspace_needed(const driver::Runner& runner,
                                            const std::vector<Array>& arguments, int threads) {
  try {
    return runner.needs(arguments, threads).workspace_bytes;
  } catch (const Error&) {
    return std::nullopt;  // If the arguments are at fault, the call says so.
  }
}

}  // namespace

ProgramMemory::ProgramMemory(std::optional<std::int64_t> mib, const Task& task, std::size_t moments)
    : mib_(mib) {
  std::size_t bytes = 0;
  std::set<const void*> seen;
  for (const Weight& weight : driver::weights_of(task.model)) {
    if (seen.insert(weight.value.data()).second) bytes += weight.value.bytes();
  }
  // A program that only sums gradients does not take the moments.
  const std::size_t idle_copies = task.accumulates ? moments : 0;
  for (const Weight& weight : task.weights.trained) {
    bytes += idle_copies * weight.value.size() * byte_size(widened(weight.value.dtype()));
  }
  held_bytes_ = static_cast<std::int64_t>(bytes);
}

driver::RunnerPtr ProgramMemory::compile(const ir::Function& step, const CompileOptions& options,
                                         std::vector<driver::InPlace> in_place) {
  if (mib_ && (transform::has_places(step) || options.device == Device::reference)) {
    fail("the memory cannot be limited {}", options.device == Device::reference
                                                ? "in the reference interpreter"
                                                : "for a model that is split between places");
  }
  std::int64_t held = held_bytes_;
  for (const ir::Value& x : step.parameters()) held += largest_bytes(x.type());

  const bool is_on_gpu = is_gpu(options.device);
  driver::StepMemory memory = {.loss = position_of_loss(step)};
  if (mib_) {
    memory.room = std::min(*mib_, most_mebibytes) * mebibyte - held;
  } else if (!is_on_gpu) {
    memory.room = room_on_this_machine(step, static_cast<std::int64_t>(workspace_bytes_));
  }
  if (memory.room && !is_on_gpu) {
    memory.spare = mib_ ? program_bytes : compiling_bytes;
    const int most = std::min(runtime::most_useful_threads(), int{schedule::max_threads});
    memory.threads =
        std::min(options.threads > 0 ? options.threads : runtime::available_cores(), most);
  }
  // Only the first program's packed weights have been allowed for.
  if (memory.room && has_compiled_) memory.packing = optimize::Packing::in_each_call;
  try {
    driver::RunnerPtr runner = driver::make_step_runner(step, options, std::move(in_place), memory);
    has_compiled_ = true;
    return runner;
  } catch (const driver::TooLittleRoom& shortage) {
    const auto up = [](std::int64_t bytes) { return (bytes + mebibyte - 1) / mebibyte; };
    fail(
        "a step needs {} MiB even if it recomputes all that it can, but {} {} MiB; {} MiB of that "
        "are the weights, the optimizer's state and the batch, and the rest shrinks with the batch "
        "and the length",
        up(held + shortage.bytes), mib_ ? "its memory is limited to" : "the machine has only",
        (held + memory.room.value()) / mebibyte, up(held));
  }
}

std::vector<Array> ProgramMemory::run(const driver::Runner& runner,
                                      const std::vector<Array>& arguments, int threads) {
  RunOptions options;
  const std::size_t bytes = lends_ ? workspace_needed(runner, arguments, threads).value_or(0) : 0;
  lends_ = lends_ && (expected_ > 1 || bytes >= least_lent_bytes);
  if (lends_ && bytes > 0) {
    if (bytes > workspace_bytes_) {
      free_workspace();
      workspace_ = allocate_bytes(bytes);
      workspace_bytes_ = bytes;
    }
    options.workspace = {static_cast<std::byte*>(workspace_.get()), workspace_bytes_};
  }
  return runner.run(arguments, threads, options, nullptr);
}

void ProgramMemory::free_workspace() {
  workspace_ = nullptr;
  workspace_bytes_ = 0;
}

}  // namespace plait::training
