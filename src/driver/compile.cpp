// The whole pipeline, from a graph to object code.

#include "driver/compile.hpp"

#include <utility>

#include "backend/gpu/source.hpp"
#include "base/float_mode.hpp"
#include "driver/cache/kernels.hpp"
#include "driver/debug.hpp"
#include "driver/kv_cache/loops.hpp"
#include "driver/kv_cache/old_spelling.hpp"
#include "driver/weights/packer.hpp"
#include "ir/build.hpp"
#include "optimize/cpu/pack_operands.hpp"
#include "optimize/decompose.hpp"
#include "optimize/gpu/shape_for_gpu.hpp"
#include "optimize/lower_to_primitives.hpp"
#include "optimize/optimize.hpp"
#include "optimize/simplify/merge_common_subexpressions.hpp"
#include "optimize/simplify/move_invariants.hpp"
#include "optimize/weights/lift_weights.hpp"
#include "rewrite/instantiate.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {
namespace {

struct Optimized {
  optimize::Stages stages;
  std::vector<Array> weights;
  std::vector<ir::Fact> facts;
};

ir::Function run_passes(ir::Function f, const std::vector<Pass>& passes,
                        rewrite::Control& control) {
  for (const Pass& pass : passes) {
    f = pass(f, control);
    verify(f);
  }
  return f;
}

/// Puts `g` in the forms that kernels take.
ir::Function shape_for_kernels(ir::Function g, const Options& options, optimize::Widening widening,
                               rewrite::Control& control) {
  g = optimize::lower_to_primitives(g, options.target);
  g = optimize::decompose(g);
  if (options.optimize) g = with_spare_room_in_loops(g);
  const bool precise = options.precise || options.compact;
  if (options.optimize) {
    g = optimize::choose_algorithms(g, {options.target, precise, options.fast}, control);
  }
  g = options.target.gpu ? optimize::shape_for_gpu(g)
                         : optimize::pack_operands(g, {options.target, precise, options.fast});
  if (options.optimize) g = optimize::merge_common_subexpressions(g, control);
  g = optimize::hoist_invariants(g, widening);
  if (options.optimize) g = optimize::tidy_regions(g, control);
  g = optimize::remove_barriers(g);
  return g;
}

Optimized optimize_and_split(const ir::Function& f, const Options& options) {
  const DefaultFloatMode mode;
  Stopwatch stopwatch;
  verify(f);
  rewrite::Control control = options.control;
  const auto simplify = [&](const ir::Function& given) {
    const ir::Function g = raise_cache_updates(given);
    return options.optimize ? optimize::optimize(g, options.target, control) : g;
  };
  // The user's passes see weights as constants, so those are lifted after the last of them. Without
  // any, nothing may come before the lifting: the cache numbers the weights as they are in `f`.
  const bool has_late_passes = !options.late_passes.empty();
  ir::Function g = run_passes(f, options.early_passes, control);
  if (has_late_passes) g = run_passes(simplify(g), options.late_passes, control);

  const optimize::StoredWeights weights(g);
  const ir::FactScope questions(weights.values());
  g = optimize::lift_weights(g, weights, options.weight_parameters);
  if (!has_late_passes) g = simplify(g);
  const auto widening = options.target.gpu ? optimize::Widening::by_all_readers
                                           : optimize::Widening::by_simple_readers;
  g = shape_for_kernels(g, options, widening, control);
  const auto packing = options.step ? options.step->packing : optimize::Packing::ahead;
  optimize::Stages stages = optimize::split_stages(
      g, {static_cast<int>(weights.values().size()), widening, options.compact, packing});
  stopwatch.lap("optimize");
  return {std::move(stages), weights.values(), questions.facts()};
}

/// `schedule` is that of `f`, whose parameters from `inputs` on are packed weights.
Compiled generate_code(const ir::Function& f, std::size_t inputs, schedule::Schedule schedule,
                       const Target& target, bool use_cache) {
  GpuCompiled gpu = target.gpu ? compile_kernels(f, schedule, *target.gpu) : GpuCompiled{};
  backend::ObjectCode code =
      cache::generate_objects(std::exchange(schedule.program, {}), target, use_cache);
  // They may be views of a model's file, or of the user's memory.
  for (Array& constant : schedule.constants) constant = constant.copy();
  return {ir::first_of(f.parameters(), inputs), types_of(f.results()), std::move(schedule),
          std::move(code), std::move(gpu)};
}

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

/// Weights are packed by this machine's CPU, wherever they are to be used.
std::optional<Compiled> compile_prepare(ir::Function f, const Options& options) {
  if (f.results().empty()) return std::nullopt;
  Stopwatch stopwatch;
  const Target target = runnable_here(options.target);
  if (options.target.gpu) f = optimize::pack_operands(f, {target});
  schedule::Schedule schedule = schedule::schedule(f, {target, options.fuse});
  stopwatch.lap("schedule the packing");
  debug(Debug::loops, [&] { return to_string(schedule.program); });
  Compiled compiled =
      generate_code(f, f.parameters().size(), std::move(schedule), target, options.cache);
  stopwatch.lap("compile the packing");
  return compiled;
}

schedule::Schedule schedule_run(const optimize::Stages& stages, const Options& options) {
  const schedule::Options settings = {options.target, options.fuse, options.in_place, options.fast};
  return options.step ? schedule_step(stages, settings, *options.step)
                      : schedule::schedule(stages.run, settings);
}

Compiled compile_run(const optimize::Stages& stages, std::size_t inputs, const Options& options) {
  const ir::Function& run = stages.run;
  debug(Debug::graph, [&] { return to_string(run); });
  Stopwatch stopwatch;
  schedule::Schedule schedule = schedule_run(stages, options);
  stopwatch.lap("schedule");
  debug(Debug::loops, [&] { return to_string(schedule.program); });
  debug(Debug::assembly, [&] { return code_text(schedule.program, options.target); });

  Compiled compiled =
      generate_code(run, inputs, std::move(schedule), options.target, options.cache);
  stopwatch.lap("generate code");
  return compiled;
}

}  // namespace

Compilation compile_afresh(const ir::Function& f, const Options& options) {
  auto [stages, weights, facts] = optimize_and_split(f, options);
  return {{compile_prepare(stages.prepare, options),
           compile_run(stages, f.parameters().size(), options), std::move(stages.routes),
           std::move(facts)},
          std::move(weights)};
}

ir::Function optimized_graph(const ir::Function& f, const Options& options) {
  const auto [stages, weights, facts] = optimize_and_split(f, options);
  const Packer packer(compile_prepare(stages.prepare, options), stages.routes);
  const std::vector<ir::Value>& parameters = stages.run.parameters();
  std::vector<ir::Value> inputs = ir::first_of(parameters, f.parameters().size());
  std::vector<ir::Value> arguments = inputs;
  for (const Array& packed : packer.pack(weights, 0)) {
    const ir::OriginScope scope(parameters[arguments.size()].node->origin());
    arguments.push_back(ir::constant(packed));
  }
  ir::Effects effects;
  std::vector<ir::Value> results = rewrite::splice(stages.run, arguments, effects);
  return {std::move(inputs), std::move(results), std::move(effects)};
}

loop::Program lower(const ir::Function& f, const Options& options) {
  return schedule_run(optimize_and_split(f, options).stages, options).program;
}

std::string code_text(const loop::Program& program, const Target& target) {
  return target.gpu ? backend::gpu::print_kernels(program, *target.gpu).image
                    : backend::generate_assembly(program, target);
}

}  // namespace plait::driver
