#include "driver/run/compiled_function.hpp"

#include <utility>

#include "base/float_mode.hpp"
#include "base/out_of_memory.hpp"
#include "driver/cache/lookup.hpp"
#include "driver/debug.hpp"
#include "driver/weights/packing_queue.hpp"

namespace plait::driver {
namespace {

/// A step's weights are packed ahead only if there is room for that.
Compilation compile_to_fit(const ir::Function& f, Options options) {
  try {
    return compile_afresh(f, options);
  } catch (const TooLittleRoom& shortage) {
    if (shortage.packed_bytes == 0) throw;
  }
  options.step->packing = optimize::Packing::in_each_call;
  return compile_afresh(f, options);
}

}  // namespace

CompiledFunction::CompiledFunction(const ir::Function& f, const Options& options)
    : CompiledFunction(UnpreparedFunction(f, options).prepare({}, 0)) {}

std::vector<Array> CompiledFunction::run(const std::vector<Array>& arguments, int threads,
                                         const RunOptions& options, Profile* profile) const {
  if (profile != nullptr || !is_debugging(Debug::timings))
    return program_->run(*packed_, arguments, threads, options, profile);
  Profile timings;
  std::vector<Array> results = program_->run(*packed_, arguments, threads, options, &timings);
  print_debug(to_string(timings));
  return results;
}

Needs CompiledFunction::needs(const std::vector<Array>& arguments, int threads) const {
  return program_->needs(arguments, threads);
}

Profile CompiledFunction::profile(const std::vector<Array>& arguments, int threads) const {
  Profile profile;
  program_->run(*packed_, arguments, threads, {}, &profile);
  return profile;
}

UnpreparedFunction::UnpreparedFunction(const ir::Function& f, const Options& options) {
  const DefaultFloatMode mode;
  compile_within_memory([&] {
    try {
      load(f, options);
    } catch (const runtime::GroupTooLarge& limit) {
      Options smaller = options;
      smaller.target.gpu->group_size = limit.group_size;
      *this = UnpreparedFunction(f, smaller);
    }
  });
}

void UnpreparedFunction::load(const ir::Function& f, const Options& options) {
  Stopwatch stopwatch;
  const optimize::StoredWeights stored(f);
  const bool may_cache = options.cache && !is_debugging(Debug::graph);
  const auto folder = may_cache ? cache::Folder::of_user() : std::nullopt;
  const auto key = folder ? cache::key_of(f, stored, options) : std::nullopt;
  stopwatch.lap("find the key");

  weights_ = stored.values();
  const auto compile = [&] {
    Compilation made = compile_to_fit(f, options);
    weights_ = std::move(made.weights);  // The user's passes may have changed them.
    return std::move(made.stages);
  };
  cache::Found found = folder && key ? cache::find_or_compile(*folder, *key, weights_, compile)
                                     : cache::Found{compile()};
  is_from_cache_ = found.is_from_cache;

  stopwatch = {};
  auto& [prepare, run, routes, facts] = found.stages;
  packer_ = std::make_shared<const Packer>(std::move(prepare), std::move(routes),
                                           options.step.has_value());
  program_ = std::make_shared<const Program>(std::move(run));
  stopwatch.lap("load code");
}

CompiledFunction UnpreparedFunction::prepare(const std::vector<Array>& arguments, int threads,
                                             PackingQueue* queue) const {
  PackingQueue at_once;
  CompiledFunction function;
  function.program_ = program_;
  function.packed_ = (queue != nullptr ? *queue : at_once)
                         .add(program_, packer_, ir::joined(weights_, arguments), threads);
  function.is_from_cache_ = is_from_cache_;
  at_once.pack_all();
  return function;
}

}  // namespace plait::driver
