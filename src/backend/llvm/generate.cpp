#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <functional>
#include <unordered_map>
#include <utility>

#include "backend/llvm/backend.hpp"
#include "backend/llvm/lower.hpp"
#include "backend/llvm/machine.hpp"
#include "backend/llvm/passes.hpp"
#include "backend/llvm/x86/generator.hpp"
#include "base/out_of_memory.hpp"
#include "loop/portable.hpp"
#include "platform/pages.hpp"
#include "runtime/cores.hpp"
#include "runtime/thread_pool.hpp"

namespace plait::backend {
namespace {

/// Schedules have vectorized and unrolled already; what is left is to tidy up their indices.
constexpr const char* routine_passes =
    "function(sroa<preserve-cfg>,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse)";

/// After this many, LLVM leaves megabytes of freed heap, which are worth giving back to the system.
/// After fewer, walking a large process's heap could take longer than compiling did.
constexpr std::size_t fewest_routines_to_trim = 8;

/// Sizes foretell the time only roughly, so a core that is done early should find a unit left. Each
/// costs about a tenth of this to start.
constexpr std::size_t size_of_a_unit = 1200;

/// What is compiled together: some kernels and helpers or, if there are none, the host.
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

/// Such code is branchy, and gains from all that LLVM does with control flow.
bool has_open_loop(const loop::Block& block) {
  return std::ranges::any_of(block, [](const loop::Instruction& instruction) {
    if (const auto* loop = std::get_if<loop::For>(&instruction.operation))
      return has_open_loop(loop->body);
    if (const auto* branch = std::get_if<loop::If>(&instruction.operation)) {
      return has_open_loop(branch->then_block) || has_open_loop(branch->else_block);
    }
    return std::holds_alternative<loop::While>(instruction.operation) ||
           std::holds_alternative<loop::Poll>(instruction.operation);
  });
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

/// All the routines, under names such as "max_pool.3". Kernels that differ only in their failures'
/// codes share one.
Order whole(const loop::Program& program) {
  Order order;
  std::unordered_map<std::string, std::string> symbols_by_text;
  for (const loop::Routine& routine : program.routines) {
    const auto position = static_cast<int>(order.symbols.size());
    std::string name = routine.name.empty() ? "routine" : routine.name;
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    order.symbols.push_back(name + "." + std::to_string(position));
    if (loop::first_failure(routine)) {
      const std::string text =
          portable_text(routine, [](int helper) { return std::to_string(helper); });
      const auto [entry, is_new] = symbols_by_text.try_emplace(text, order.symbols.back());
      order.symbols.back() = entry->second;
      if (!is_new) continue;
    }
    order.positions.push_back(position);
  }
  return order;
}

/// Compiles the routines of a program in units. An empty list of routines stands for the host.
class UnitCompiler {
 public:
  UnitCompiler(const loop::Program& program, const Target& target, const Order& order)
      : program_(program), target_(target), order_(order) {}

  /// A file from our own generator, and one from LLVM's for what that has left. The host has one.
  [[nodiscard]] std::vector<std::string> compile(const std::vector<int>& routines) const {
    // A library is compiled once, and ahead of time.
    if (!order_.prefix.empty() || !x86::can_generate_for(target_)) return {with_llvm(routines)};
    std::string notes;
    const auto note = [&](std::string_view symbol, std::string_view reason) {
      if (order_.form != LLVMAssemblyFile) return;
      notes += fmt::format("# {} is left to LLVM: {}\n", symbol, reason);
    };
    std::vector<int> left;
    std::vector<int> offered;
    for (const int position : routines) {
      const bool is_open = has_open_loop(program_.routines[position].body);
      (is_open ? left : offered).push_back(position);
      if (is_open) note(order_.symbols[position], "a loop that is not counted, or that polls");
    }
    if (offered.empty() && !left.empty()) return {notes + with_llvm(routines)};
    const auto [file, declined] = x86::generate(
        target_, [&](LLVMModuleRef module) { lower(offered, module); }, routines.empty(),
        order_.form);
    for (const auto& [symbol, reason] : declined) note(symbol, reason);
    for (const int position : offered) {
      if (declined.contains(order_.symbols[position])) left.push_back(position);
    }
    if (file.empty()) return {notes + with_llvm(routines)};
    if (left.empty()) return {file};
    return {file, notes + with_llvm(left)};
  }

 private:
  void lower(const std::vector<int>& routines, LLVMModuleRef module) const {
    static const bool verifies = std::getenv("PLAIT_VERIFY") != nullptr;
    if (routines.empty()) lower_host(program_, order_.symbols, target_, module);
    for (const int position : routines)
      lower_routine(program_, order_.symbols, position, target_, module);
    if (verifies) run_passes(module, "verify");
  }

  [[nodiscard]] std::string with_llvm(const std::vector<int>& routines) const {
    const Machine machine(target_,
                          routines.empty() ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault);
    const auto module = machine.new_module(order_.prefix);
    lower(routines, module.get());
    routines.empty() ? tidy_host(module.get()) : machine.run_passes(module.get(), routine_passes);
    return machine.emit(module.get(), order_.form);
  }

  const loop::Program& program_;
  const Target& target_;
  const Order& order_;
};

std::vector<std::string> generate(const loop::Program& program, const Target& target,
                                  const Order& order) {
  verify(program);  // LLVM would crash on what this rejects.
  const std::vector<Unit> units =
      program.is_for_gpu ? std::vector<Unit>(1) : divide(program, order.positions, order.cores);
  const UnitCompiler compiler(program, target, order);
  std::vector<std::vector<std::string>> made(units.size());
  std::vector<std::exception_ptr> errors(units.size());
  runtime::parallel_for(std::ssize(units), runtime::available_cores(), [&](std::int64_t unit, int) {
    try {
      made[unit] = compile_within_memory([&] { return compiler.compile(units[unit].routines); });
    } catch (...) {
      errors[unit] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  if (order.positions.size() >= fewest_routines_to_trim) platform::trim_heap();
  std::vector<std::string> files;
  for (std::vector<std::string>& some : made) std::ranges::move(some, std::back_inserter(files));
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
