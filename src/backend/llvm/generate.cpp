#include <malloc.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <functional>
#include <utility>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/lower.hpp"
#include "backend/llvm/machine.hpp"
#include "base/out_of_memory.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::backend {
namespace {

/// Schedules have vectorized and unrolled already; what is left is to tidy up their indices.
constexpr const char* routine_passes =
    "function(sroa<preserve-cfg>,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse)";
/// The host is long and each of its instructions runs about once, so it gets the least effort.
constexpr const char* host_passes = "function(mem2reg,early-cse)";

/// After this many, LLVM leaves megabytes of freed heap, which are worth giving back to the system.
/// After fewer, walking a large process's heap could take longer than compiling did.
constexpr std::size_t fewest_routines_to_trim = 8;

/// Sizes foretell the time only roughly, so a core that is done early should find a unit left. Each
/// costs about a tenth of this to start.
constexpr std::size_t size_of_a_unit = 1200;

/// What becomes one object file: some kernels and helpers or, if there are none, the host.
struct Unit {
  std::vector<int> routines;
  std::size_t size = 0;
};

std::size_t size_of(const loop::Block& block) {
  // A loop takes as long to compile as about this many plain instructions.
  constexpr std::size_t loop_size = 20;
  std::size_t size = block.size();
  for (const loop::Instruction& instruction : block) {
    if (const auto* loop = std::get_if<loop::For>(&instruction.operation)) {
      size += loop_size + size_of(loop->body);
    } else if (const auto* open_loop = std::get_if<loop::While>(&instruction.operation)) {
      size += loop_size + size_of(open_loop->body);
    } else if (const auto* branch = std::get_if<loop::If>(&instruction.operation)) {
      size += size_of(branch->then_block) + size_of(branch->else_block);
    }
  }
  return size;
}

/// Units of about one size for so many `cores`, and then the host's.
std::vector<Unit> divide(const loop::Program& program, const std::vector<int>& positions,
                         std::size_t cores) {
  std::vector<std::pair<std::size_t, int>> by_size;
  by_size.reserve(positions.size());
  for (const int position : positions) {
    by_size.emplace_back(1 + size_of(program.routines[position].body), position);
  }
  std::ranges::sort(by_size, std::greater());
  std::size_t total = 0;
  for (const auto& [size, position] : by_size) total += size;
  const std::size_t count = cores == 1 ? 1 : std::max(cores, total / size_of_a_unit);
  std::vector<Unit> units(std::min(count, by_size.size()));
  for (const auto& [size, position] : by_size) {
    Unit& smallest = *std::ranges::min_element(units, {}, &Unit::size);
    smallest.routines.push_back(position);
    smallest.size += size;
  }
  for (Unit& unit : units) std::ranges::sort(unit.routines);
  units.emplace_back();
  return units;
}

/// What is asked of the code generator.
struct Order {
  std::vector<std::string> symbols;
  std::vector<int> positions;
  std::string prefix = {};
  std::size_t cores = runtime::available_cores();
  LLVMCodeGenFileType form = LLVMObjectFile;
};

/// All the routines, under names such as "max_pool.3".
Order whole(const loop::Program& program) {
  Order order;
  for (const loop::Routine& routine : program.routines) {
    std::string name = routine.name.empty() ? "routine" : routine.name;
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    order.positions.push_back(static_cast<int>(order.positions.size()));
    order.symbols.push_back(name + "." + std::to_string(order.positions.back()));
  }
  return order;
}

std::string compile(const loop::Program& program, const Unit& unit, const Target& target,
                    const Order& order) {
  static const bool verifies = std::getenv("PLAIT_VERIFY") != nullptr;
  const bool is_host = unit.routines.empty();
  const Machine machine(target, is_host ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault);
  const auto module = machine.new_module(order.prefix);
  if (is_host) lower_host(program, order.symbols, target, module.get());
  for (const int position : unit.routines) {
    lower_routine(program, order.symbols, position, target, module.get());
  }
  if (verifies) machine.run_passes(module.get(), "verify");
  machine.run_passes(module.get(), is_host ? host_passes : routine_passes);
  return machine.emit(module.get(), order.form);
}

std::vector<std::string> generate(const loop::Program& program, const Target& target,
                                  const Order& order) {
  verify(program);  // LLVM would crash on what this rejects.
  const std::vector<Unit> units =
      program.is_for_gpu ? std::vector<Unit>(1) : divide(program, order.positions, order.cores);
  std::vector<std::string> files(units.size());
  std::vector<std::exception_ptr> errors(units.size());
  runtime::parallel_for(std::ssize(units), runtime::available_cores(), [&](std::int64_t unit, int) {
    try {
      files[unit] =
          compile_within_memory([&] { return compile(program, units[unit], target, order); });
    } catch (...) {
      errors[unit] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  if (order.positions.size() >= fewest_routines_to_trim) malloc_trim(0);
  return files;
}

}  // namespace

ObjectCode generate_objects(const loop::Program& program, const Target& target,
                            const std::string& prefix) {
  Order order = whole(program);
  order.prefix = prefix;
  return {generate(program, target, order)};
}

ObjectCode generate_some_objects(const loop::Program& program, const Target& target,
                                 const std::vector<std::string>& symbols,
                                 const std::vector<int>& positions) {
  return {generate(program, target, {symbols, positions})};
}

std::string generate_assembly(const loop::Program& program, const Target& target) {
  Order order = whole(program);
  order.cores = 1;
  order.form = LLVMAssemblyFile;
  std::string text;
  for (const std::string& file : generate(program, target, order)) text += file;
  return text;
}

}  // namespace plait::backend
