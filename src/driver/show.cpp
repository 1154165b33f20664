#include <plait/show.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/compile.hpp"
#include "driver/expected_sizes.hpp"
#include "driver/kv_cache/remarks.hpp"
#include "driver/model.hpp"
#include "driver/options.hpp"
#include "driver/weights/weights.hpp"
#include "formats/dot/draw.hpp"
#include "formats/onnx/custom.hpp"
#include "ir/remarks.hpp"
#include "ops/all_reduce.hpp"
#include "ops/random.hpp"
#include "schedule/plan/plan.hpp"
#include "transform/call_keys.hpp"
#include "transform/places/partition.hpp"
#include "transform/places/places.hpp"

namespace plait {
namespace {

/// With the expected sizes. A model that draws random numbers takes the call's keys last.
Model as_compiled(const Model& model, const CompileOptions& options) {
  driver::require_expected_symbols(model.inputs(), options);
  Model::State state = model.state();
  state.graph = driver::with_expected_sizes(state.function(), options);
  if (transform::draws(state.function())) {
    state.graph = transform::with_keys_parameter(state.function());
    state.inputs.push_back({"call keys", DType::u64, {{2, "2"}}});
  }
  return Model(std::make_shared<const Model::State>(std::move(state)));
}

std::string optimized_json(const Model& model, const ir::Function& optimized) {
  return plait_file::to_json({.function = optimized,
                              .inputs = model.inputs(),
                              .outputs = model.outputs(),
                              .parameter_count = model.parameter_count(),
                              .metadata = model.metadata()});
}

std::string draw_kernels(const Model& model, const ir::Function& optimized,
                         const driver::Options& options) {
  const auto cut = [&](const ir::Function& region) {
    schedule::Plan plan = schedule::make_plan(region, {options.target, options.fuse});
    dot::Kernels kernels;
    for (schedule::Kernel& kernel : plan.fusion.kernels) {
      if (!is_control_flow(kernel.root.node->op())) kernels.push_back(std::move(kernel.nodes));
    }
    return kernels;
  };
  return dot::draw(optimized, model.inputs(), model.outputs(), cut);
}

std::string show_graph(const Model& model, Format format) {
  const ir::Function& function = model.state().function();
  switch (format) {
    case Format::text: return to_string(function);
    case Format::json: return to_json(driver::contents_of(model));
    default: return dot::draw(function, model.inputs(), model.outputs());
  }
}

std::string show_optimized(const Model& model, Format format, const driver::Options& options) {
  const ir::Function optimized = driver::optimized_graph(model.state().function(), options);
  return format == Format::json ? optimized_json(model, optimized)
                                : draw_kernels(model, optimized, options);
}

transform::Partition split(const ir::Function& f, const CompileOptions& options) {
  return transform::partition(f, {options.device, options.device_index},
                              transform::ranks_needed(f));
}

std::string text_at(Stage stage, const ir::Function& f, const driver::Options& options) {
  if (stage == Stage::optimized) return to_string(driver::optimized_graph(f, options));
  const loop::Program program = driver::lower(f, options);
  return stage == Stage::loops ? to_string(program) : driver::code_text(program, options.target);
}

}  // namespace

std::string show(const Model& model, Stage stage, Format format, const CompileOptions& options) {
  const driver::Options settings = driver::options_of(options);
  if (stage == Stage::graph) return show_graph(model, format);
  if (stage == Stage::remarks && format == Format::text) {
    return join(remarks(model, options), "", [](const std::string& line) { return line + "\n"; });
  }
  const Model keyed = as_compiled(model, options);
  const ir::Function& f = keyed.state().function();
  if (!transform::has_places(f)) {
    if (format == Format::text) return text_at(stage, f, settings);
    if (stage == Stage::optimized) return show_optimized(keyed, format, settings);
    fail("show: loops, assembly and remarks have no format but text");
  }
  if (format != Format::text) fail("show: the parts of a split model have no format but text");
  return to_string(split(f, options), [&](const transform::PlacedPart& part) {
    return text_at(stage, part.function,
                   driver::options_of(driver::options_at(part.place, options)));
  });
}

std::vector<std::string> unknown_ops(const Model& model) {
  const Model::State& state = model.state();
  std::set<std::pair<std::string, std::string>> found;
  if (state.graph) {
    any_node(*state.graph, [&](const ir::Node& node) {
      const auto* op = node.as<ir::Custom>();
      const bool is_own = ops::is_call_keys(node) || ops::is_all_reduce(node);
      if (op != nullptr && !op->native && !is_own) found.emplace(op->domain, op->kind);
      return false;
    });
  } else if (state.source) {
    found = onnx::opaque_ops(*state.source);
  }
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const auto& [domain, kind] : found) {
    names.push_back(domain.empty() ? kind : fmt::format("{} (domain {})", kind, domain));
  }
  return names;
}

std::vector<std::string> remarks(const Model& model, const CompileOptions& options) {
  if (!model.state().graph) return {};
  const ir::RemarkScope scope;
  const ir::Function f = as_compiled(model, options).state().function();
  if (transform::has_places(f)) {
    const transform::Partition partition = split(f, options);
    for (const transform::Action& action : partition.actions) {
      if (const auto* part = std::get_if<transform::PlacedPart>(&action)) {
        driver::lower(part->function, driver::options_of(driver::options_at(part->place, options)));
      }
    }
  } else {
    // Nothing tells how the model will be called, so its caches are judged at their best.
    const driver::SpareRoom kept = driver::with_all_caches_kept(f);
    driver::Options settings = driver::options_of(options);
    settings.in_place = kept.in_place;
    driver::lower(kept.function, settings);
  }
  return scope.lines();
}

}  // namespace plait
