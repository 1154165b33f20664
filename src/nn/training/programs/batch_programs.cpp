#include "nn/training/programs/batch_programs.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/scalar.hpp"
#include "ir/build.hpp"
#include "nn/training/programs/program_memory.hpp"
#include "platform/pages.hpp"
#include "transform/call_keys.hpp"

namespace plait::training {
namespace {

bool have_same_ranks(const std::vector<Shapes>& all) {
  const auto rank = [](const auto& shape) { return shape.size(); };
  return std::ranges::all_of(all, [&](const Shapes& shapes) {
    return std::ranges::equal(shapes, all.front(), {}, rank, rank);
  });
}

/// The model's own name for an extent, by which the user may expect a size of it.
std::string symbol_name(const Model& model, std::size_t array, std::size_t axis) {
  if (axis == 0) return "batch";
  const std::vector<Port>& inputs = model.inputs();
  const bool is_named = array < inputs.size() && axis < inputs[array].shape.size();
  return is_named ? inputs[array].shape[axis].text : "extent";
}

/// Parameters that take each of `all`. Extents that are equal in every batch share a symbol.
BatchParameters parameters_for(const Task& task, const std::vector<Shapes>& all) {
  std::map<std::vector<std::int64_t>, ir::Expr> symbols;
  const auto extent_of = [&](std::size_t array, std::size_t axis) -> ir::Expr {
    std::vector<std::int64_t> sizes;
    sizes.reserve(all.size());
    for (const Shapes& shapes : all) sizes.push_back(shapes[array][axis]);
    const auto [lowest, highest] = std::ranges::minmax(sizes);
    if (lowest == highest) return lowest;
    const auto [found, is_new] = symbols.try_emplace(sizes);
    if (is_new) {
      found->second = ir::Symbol::bounded(symbol_name(task.model, array, axis),
                                          {std::min<std::int64_t>(lowest, 1), highest}, sizes[0]);
    }
    return found->second;
  };
  const auto parameter = [&](std::size_t array, const std::string& name, DType dtype) {
    ir::Type type = {dtype};
    for (std::size_t axis = 0; axis < all.front()[array].size(); ++axis) {
      type.shape.push_back(extent_of(array, axis));
    }
    return ir::parameter(name, type);
  };
  std::vector<ir::Value> inputs;
  for (const Port& input : task.model.inputs()) {
    inputs.push_back(parameter(inputs.size(), input.name, input.dtype));
  }
  return {inputs, parameter(inputs.size(), "labels", task.objective.label_dtype),
          ir::parameter("share", {DType::f64}), ir::parameter("weight", {DType::f64})};
}

}  // namespace

LazyProgram::LazyProgram(ir::Function function, std::size_t in_place, CompileOptions options,
                         std::shared_ptr<ProgramMemory> memory)
    : function_(std::move(function)),
      in_place_(in_place),
      options_(std::move(options)),
      memory_(std::move(memory)) {
  memory_->expect_program();
}

std::vector<Array> LazyProgram::run(const std::vector<Array>& arguments) {
  if (!runner_) {
    std::vector<driver::InPlace> pairs(in_place_);
    for (int i = 0; i < std::ssize(pairs); ++i) pairs[i] = {i, i};
    runner_ = memory_->compile(function_, options_, std::move(pairs));
    // A large graph, and what compiling it has left in the heap, come to tens of megabytes.
    function_ = {{}, {}};
    platform::trim_heap();
  }
  return memory_->run(*runner_, arguments, options_.threads);
}

BatchPrograms::BatchPrograms(const Task& task, const std::vector<Shapes>& shapes,
                             const Trace& trace, std::size_t in_place,
                             const CompileOptions& options) {
  const auto add = [&](const std::vector<Shapes>& served) {
    const ir::Function f = trace(parameters_for(task, served));
    const bool draws = transform::draws(f);
    variants_.push_back(
        {{draws ? transform::with_key_parameter(f) : f, in_place, options, task.memory},
         draws,
         served.size() == 1 ? served.front() : Shapes()});
  };
  if (!task.needs_exact_sizes && have_same_ranks(shapes)) {
    try {
      add(shapes);
      return;
    } catch (const Error&) {
      // An op or its derivative may need an extent to be known. Any other error comes again.
      if (shapes.size() == 1) throw;
    }
  }
  for (const Shapes& exact : shapes) add({exact});
}

std::vector<Array> BatchPrograms::run(std::vector<Array> arguments, const Batch& batch) {
  Variant& variant = *std::ranges::find_if(variants_, [&](const Variant& other) {
    return other.shapes.empty() || other.shapes == shapes_of(batch.arrays);
  });
  arguments.insert(arguments.end(), batch.arrays.begin(), batch.arrays.end());
  arguments.push_back(f64_argument(batch.share));
  arguments.push_back(f64_argument(batch.weight));
  if (variant.draws) arguments.push_back(to_array(Scalar::from_bits(DType::u64, batch.key)));
  return variant.program.run(arguments);
}

Array f64_argument(double value) { return to_array(Scalar::from_double(DType::f64, value)); }

}  // namespace plait::training
