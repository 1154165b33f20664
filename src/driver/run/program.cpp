#include "driver/run/program.hpp"

#include <algorithm>
#include <bit>
#include <exception>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "driver/run/given_memory.hpp"
#include "ir/arguments.hpp"
#include "ir/custom.hpp"
#include "runtime/cores.hpp"

namespace plait::driver {
namespace {

/// `words` are the addresses of the node's operands and results, and then all their extents.
void call_with_words(const ir::Node& node, const std::int64_t* words, const GpuProgram* gpu) {
  const std::int64_t* extents = words + node.operands().size() + node.types().size();
  const auto views = [&](const std::vector<ir::Type>& types) {
    std::vector<Array> arrays;
    arrays.reserve(types.size());
    for (const ir::Type& type : types) {
      arrays.push_back(Array::view(type.dtype, {extents, extents + type.rank()},
                                   std::bit_cast<void*>(*words++)));
      extents += type.rank();
    }
    return arrays;
  };
  const std::vector<Array> operands = views(ir::types_of(node.operands()));
  std::vector<Array> results = views(node.types());
  gpu != nullptr ? gpu->call_native(node, operands, results)
                 : ir::call_native(node, operands, results);
}

}  // namespace

Program::Program(Compiled compiled)
    : parameters_(std::move(compiled.parameters)),
      parameter_symbols_(ir::Function(parameters_, {}).parameter_symbols()),
      result_types_(std::move(compiled.result_types)),
      schedule_(std::move(compiled.schedule)),
      code_(backend::load_code(compiled.code)),
      caller_(code_.entry),
      cores_(runtime::available_cores()),
      most_threads_(std::min(runtime::most_useful_threads(), int{schedule::max_threads})) {
  if (!is_gpu(compiled.gpu.device)) return;
  gpu_ = std::make_unique<const GpuProgram>(code_.entry, compiled.gpu, schedule_);
  schedule_.constants.clear();
}

Packed Program::on_device(Packed packed) const {
  if (!gpu_) return packed;
  for (Array& array : packed) array = gpu_->upload(array);
  return packed;
}

std::vector<Array> Program::run(const Packed& packed, const std::vector<Array>& arguments,
                                int threads, const RunOptions& options, Profile* profile,
                                const std::function<void(int site)>& before_launch) const {
  threads = usable(threads);
  const GivenMemory memory(options, arguments, result_types_.size(), schedule_.caches, !gpu_);
  sym::Values values = ir::bind_arguments(parameters_, arguments);
  std::vector<std::int64_t> integers;
  integers.reserve(parameter_symbols_.size() + 1);
  for (const sym::Symbol& symbol : parameter_symbols_) integers.push_back(values.at(symbol));
  integers.push_back(threads);

  std::vector<std::int64_t> bound(schedule_.bound_symbols.size());
  const auto call_native = [this](std::int32_t function, const std::int64_t* words) {
    call_with_words(*schedule_.natives[function], words, gpu_.get());
  };
  const runtime::CallOptions terms = {
      .threads = threads,
      .output_count = static_cast<int>(result_types_.size()),
      .time_launches = profile != nullptr,
      .call_native = call_native,
      .before_launch = before_launch,
      .memory = {memory.direct(), options.workspace, options.memory_limit, memory.offers()},
      .should_stop = &options.should_stop};
  runtime::CallResult call =
      gpu_ ? gpu_->call(packed, arguments, integers.data(), bound.data(), terms)
           : call_on_cpu(packed, arguments, integers.data(), bound.data(), terms);
  try {
    for (std::size_t i = 0; i < bound.size(); ++i) values[schedule_.bound_symbols[i]] = bound[i];
    std::vector<Array> results = results_of(call, arguments, values, terms.memory);
    if (profile != nullptr) *profile = describe(call, values);
    memory.deliver(results);
    return results;
  } catch (...) {
    call.undo_log.undo();
    throw;
  }
}

std::vector<Array> Program::results_of(const runtime::CallResult& call,
                                       const std::vector<Array>& arguments,
                                       const sym::Values& values,
                                       const runtime::MemoryTerms& memory) const {
  if (call.error) std::rethrow_exception(call.error);
  if (call.status == loop::out_of_memory) fail("out of memory: the inputs need more than there is");
  if (call.status != 0)
    throw Error(schedule_.failures.at(call.status - 1).message(values, call.value_at_fault()));

  std::vector<Array> results;
  results.reserve(result_types_.size());
  for (std::size_t i = 0; i < result_types_.size(); ++i) {
    const ir::Type& type = result_types_[i];
    results.push_back(Array::view(type.dtype, ir::evaluate(type.shape, values),
                                  call.outputs[i].get(), call.outputs[i]));
    if (!gpu_) continue;
    void* const room = given_room(memory, static_cast<int>(i), results[i].bytes());
    results[i] = GpuProgram::result(results[i], call.outputs[i], room);
  }
  for (const schedule::InPlace& pair : schedule_.in_place) {
    if (!gpu_) results[pair.result] = arguments[pair.parameter];
  }
  for (const schedule::Cache& cache : schedule_.caches) {
    if (gpu_ || !cache.is_given_up) continue;
    const Array& argument = arguments[cache.parameter];
    if (call.outputs[cache.result].get() == argument.data()) results[cache.result] = argument;
  }
  return results;
}

runtime::CallResult Program::call_on_cpu(const Packed& packed, const std::vector<Array>& arguments,
                                         const std::int64_t* integers, std::int64_t* bound,
                                         const runtime::CallOptions& options) const {
  std::vector<void*> buffers;
  buffers.reserve(arguments.size() + packed.size() + schedule_.constants.size() + 1);
  for (const auto* arrays : {&arguments, &packed, &schedule_.constants}) {
    for (const Array& array : *arrays) buffers.push_back(const_cast<void*>(array.data()));
  }
  buffers.push_back(bound);
  for (const schedule::InPlace& pair : schedule_.in_place)
    Mirror::keep_on_host(arguments[pair.parameter]);
  return caller_.call(buffers.data(), integers, options);
}

Needs Program::needs(const std::vector<Array>& arguments, int threads) const {
  const auto& [slot_bytes, thread_count, checks, obstacle] = schedule_.footprint;
  if (!obstacle.empty()) fail("a call's memory cannot be known beforehand: {}", obstacle);
  sym::Values values = ir::bind_arguments(parameters_, arguments);
  values[thread_count.symbol().value()] = usable(threads);
  for (const ir::Check& check : checks) {
    if (!check.holds(values)) throw Error(check.failure(values));
  }
  Needs needs;
  for (const ir::Type& type : result_types_)
    needs.output_shapes.push_back(ir::evaluate(type.shape, values));
  if (gpu_) return needs;
  for (const sym::Expr& bytes : slot_bytes) {
    needs.workspace_bytes += aligned_size(std::max<std::int64_t>(evaluate(bytes, values), 0));
  }
  return needs;
}

int Program::usable(int threads) const {
  return std::min(threads > 0 ? threads : cores_, most_threads_);
}

Profile Program::describe(const runtime::CallResult& call, const sym::Values& values) const {
  Profile profile = {.workspace_bytes = call.workspace_bytes};
  // Within a loop, extents are those of the last step; the iterations of a `while` are not known.
  const sym::Substitution known(values.begin(), values.end());
  std::map<int, KernelTime> sites;
  for (const runtime::LaunchTime& launch : call.launches) {
    const auto [entry, is_new] = sites.try_emplace(launch.site);
    if (is_new) {
      const schedule::Site& site = schedule_.sites.at(launch.site);
      ir::Type result = site.result;
      for (sym::Expr& extent : result.shape) extent = substitute(extent, known);
      entry->second = {.name = site.name,
                       .result = to_string(result),
                       .operations = substitute(site.operations, known).constant().value_or(0)};
    }
    KernelTime& time = profile.kernels.emplace_back(entry->second);
    time.start = launch.start;
    time.duration = launch.duration;
    time.tasks = launch.tasks;
  }
  return profile;
}

}  // namespace plait::driver
