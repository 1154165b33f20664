// The whole pipeline, from a graph to code in this process.

#include "driver/compile.hpp"

#include <map>
#include <optional>
#include <utility>

#include "backend/gpu/source.hpp"
#include "base/float_mode.hpp"
#include "base/out_of_memory.hpp"
#include "driver/cache/entry.hpp"
#include "driver/cache/folder.hpp"
#include "driver/cache/kernels.hpp"
#include "driver/cache/key.hpp"
#include "driver/debug.hpp"
#include "driver/kv_cache/loops.hpp"
#include "driver/kv_cache/old_spelling.hpp"
#include "driver/run/program.hpp"
#include "driver/weights/fold_weights.hpp"
#include "formats/mapped_pages.hpp"
#include "optimize/cpu/pack_operands.hpp"
#include "optimize/decompose.hpp"
#include "optimize/gpu/shape_for_gpu.hpp"
#include "optimize/lower_to_primitives.hpp"
#include "optimize/optimize.hpp"
#include "optimize/simplify/merge_common_subexpressions.hpp"
#include "optimize/simplify/move_invariants.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {
namespace {

/// The schedules of `target`, as code for this machine.
Target runnable_here(Target target) {
  const Target& host = backend::host_target();
  target.triple = host.triple;
  target.cpu = host.cpu;
  target.features = host.features;
  target.tune = host.tune;
  target.gpu = std::nullopt;
  return target;
}

/// `schedule` is that of `f`.
Compiled generate_code(const ir::Function& f, schedule::Schedule schedule, const Target& target,
                       bool use_cache) {
  GpuCompiled gpu = target.gpu ? compile_kernels(f, schedule, *target.gpu) : GpuCompiled{};
  backend::ObjectCode code =
      cache::generate_objects(std::exchange(schedule.program, {}), target, use_cache);
  return {f.parameters(), types_of(f.results()), std::move(schedule), std::move(code),
          std::move(gpu)};
}

/// Gives back the pages of a model's files after each kernel, so that the weights are never
/// resident both as they are stored and as they are packed.
std::vector<Array> evaluate_constants(ir::Function f, const Options& options) {
  const Target target = runnable_here(options.target);
  if (options.target.gpu) f = optimize::pack_operands(f, target);
  Compiled compiled =
      generate_code(f, schedule::schedule(f, {target, options.fuse}), target, options.cache);
  std::map<const std::byte*, std::span<const std::byte>> files;
  for (const Array& constant : compiled.schedule.constants) {
    const std::span file = mapped_file_at(constant.data());
    files.emplace(file.data(), file);
  }
  const auto release_files = [&] {
    for (const auto& [start, file] : files) release_pages(file);
  };
  return Program(std::move(compiled), release_files).run({}, 0);
}

ir::Function run_passes(ir::Function f, const std::vector<Pass>& passes,
                        rewrite::Control& control) {
  for (const Pass& pass : passes) {
    f = pass(f, control);
    verify(f);
  }
  return f;
}

}  // namespace

ir::Function prepare(const ir::Function& f, const Options& options) {
  const DefaultFloatMode mode;
  Stopwatch stopwatch;
  verify(f);
  rewrite::Control control = options.control;
  ir::Function g = raise_cache_updates(run_passes(f, options.early_passes, control));
  if (options.optimize) g = optimize::optimize(g, options.target, control);
  g = optimize::lower_to_primitives(run_passes(g, options.late_passes, control));
  g = optimize::decompose(g, options.target);
  if (options.optimize) g = with_spare_room_in_loops(g);
  if (options.optimize)
    g = optimize::choose_algorithms(g, options.target, options.precise || options.compact, control);
  g = options.target.gpu ? optimize::shape_for_gpu(g)
                         : optimize::pack_operands(g, options.target, options.precise);
  if (options.optimize) g = optimize::merge_common_subexpressions(g, control);
  g = optimize::hoist_invariants(g);
  if (options.optimize) g = optimize::tidy_regions(g, control);
  g = optimize::remove_barriers(g);
  stopwatch.lap("optimize");
  g = fold_weights(
      g, [&](const ir::Function& constants) { return evaluate_constants(constants, options); },
      options.compact);
  stopwatch.lap("fold and pack weights");
  return g;
}

loop::Program lower(const ir::Function& f, const Options& options) {
  return schedule::schedule(prepare(f, options), {options.target, options.fuse, options.in_place})
      .program;
}

std::string code_text(const loop::Program& program, const Target& target) {
  return target.gpu ? backend::gpu::print_kernels(program, *target.gpu).image
                    : backend::generate_assembly(program, target);
}

Compiled compile_afresh(const ir::Function& f, const Options& options) {
  const ir::Function prepared = prepare(f, options);
  debug(Debug::graph, [&] { return to_string(prepared); });

  Stopwatch stopwatch;
  schedule::Schedule schedule =
      schedule::schedule(prepared, {options.target, options.fuse, options.in_place});
  stopwatch.lap("schedule");
  debug(Debug::loops, [&] { return to_string(schedule.program); });
  debug(Debug::assembly, [&] { return code_text(schedule.program, options.target); });

  Compiled compiled = generate_code(prepared, std::move(schedule), options.target, options.cache);
  stopwatch.lap("generate code");
  return compiled;
}

CompiledFunction::CompiledFunction(const ir::Function& f, const Options& options) {
  const DefaultFloatMode mode;
  compile_within_memory([&] {
    try {
      load(f, options);
    } catch (const runtime::GroupTooLarge& limit) {
      Options smaller = options;
      smaller.target.gpu->group_size = limit.group_size;
      *this = CompiledFunction(f, smaller);
    }
  });
}

void CompiledFunction::load(const ir::Function& f, const Options& options) {
  Stopwatch stopwatch;
  const bool may_cache = options.cache && !is_debugging(Debug::graph);
  const auto folder = may_cache ? cache::Folder::of_user() : std::nullopt;
  const auto key = folder ? cache::key_of(f, options) : std::nullopt;
  std::optional<Compiled> compiled;
  if (folder && key) {
    if (auto entry = folder->find(*key)) compiled = cache::decode(std::move(*entry));
    stopwatch.lap("look in the cache");
  }
  is_from_cache_ = compiled.has_value();
  if (!compiled) {
    compiled = compile_afresh(f, options);
    stopwatch = {};
    // The weights are views of files, which someone may have written to meanwhile.
    if (folder && key && key == cache::key_of(f, options)) {
      folder->store(*key, cache::encode(*compiled));
      stopwatch.lap("store in the cache");
    }
  }
  program_ = std::make_shared<const Program>(std::move(*compiled));
  stopwatch.lap("load code");
}

std::vector<Array> CompiledFunction::run(const std::vector<Array>& arguments, int threads,
                                         const RunOptions& options, Profile* profile) const {
  if (profile != nullptr || !is_debugging(Debug::timings))
    return program_->run(arguments, threads, options, profile);
  Profile timings;
  std::vector<Array> results = program_->run(arguments, threads, options, &timings);
  print_debug(to_string(timings));
  return results;
}

Needs CompiledFunction::needs(const std::vector<Array>& arguments, int threads) const {
  return program_->needs(arguments, threads);
}

Profile CompiledFunction::profile(const std::vector<Array>& arguments, int threads) const {
  Profile profile;
  program_->run(arguments, threads, {}, &profile);
  return profile;
}

}  // namespace plait::driver
