// Ahead-of-time compilation: the same pipeline as for this process, ending in two files.

#include <plait/standalone.hpp>

#include <algorithm>

#include "backend/llvm/library.hpp"
#include "backend/llvm/portable_target.hpp"
#include "base/error.hpp"
#include "driver/compile.hpp"
#include "driver/expected_sizes.hpp"
#include "driver/model.hpp"
#include "embedded/pool_aarch64.ll.hpp"
#include "embedded/pool_x86_64.ll.hpp"
#include "formats/atomic_file.hpp"
#include "standalone/header.hpp"
#include "standalone/measure.hpp"
#include "sym/parse.hpp"
#include "transform/call_keys.hpp"
#include "transform/places/places.hpp"

namespace plait {
namespace standalone {
namespace {

/// Each has scratch memory in the workspace, whose size is given without knowing the pool.
constexpr int default_most_threads = 16;

void require_usable_name(const std::string& name) {
  if (!sym::is_identifier(name + "_run") || name.empty() || name.starts_with('_')) {
    fail("the name \"{}\" is not a C identifier that starts with a letter", name);
  }
}

void require_exportable(const schedule::Schedule& schedule) {
  if (!schedule.natives.empty()) {
    const ir::Node& node = *schedule.natives.front();
    fail("{}{}: a library cannot hold a custom op's C function", message_prefix(node.origin()),
         name_of(node.op()));
  }
  if (!schedule.footprint.obstacle.empty()) {
    fail("the model's memory cannot be known before it runs: {}", schedule.footprint.obstacle);
  }
}

backend::LibraryParts compile_parts(const ir::Function& f, const driver::Options& options) {
  const ir::Function prepared = driver::optimized_graph(f, options);
  schedule::Schedule schedule =
      schedule::schedule(prepared, {.target = options.target, .fast = options.fast});
  require_exportable(schedule);
  backend::LibraryParts parts = {.constants = schedule.constants,
                                 .inputs = f.parameters().size(),
                                 .dims = f.parameter_symbols().size(),
                                 .bound_symbols = schedule.bound_symbols.size(),
                                 .measure = write_measure(prepared, schedule),
                                 .slots = schedule.footprint.slot_bytes.size()};
  parts.program = std::move(schedule.program);
  for (const ir::Value& result : f.results()) parts.output_ranks.push_back(result.rank());
  for (const schedule::Failure& failure : schedule.failures)
    parts.messages.push_back(failure.message({}));
  return parts;
}

Interface interface_of(const Model& model, const backend::LibraryParts& parts,
                       const Target& target) {
  Interface interface = {.name = parts.name,
                         .inputs = model.inputs(),
                         .outputs = model.outputs(),
                         .target = fmt::format("{} ({})", target.triple, target.tune),
                         .most_threads = parts.most_threads,
                         .takes_key = transform::draws(model.state().function())};
  for (const sym::Symbol& symbol : model.state().function().parameter_symbols()) {
    interface.dims.push_back(symbol.name());
  }
  return interface;
}

void write_files(const std::filesystem::path& folder, const std::string& name,
                 const std::string& header, const std::string& library) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) fail("{}: cannot make the folder: {}", folder.string(), error.message());
  AtomicFile header_file(folder / (name + ".h"));
  AtomicFile library_file(folder / ("lib" + name + ".a"));
  header_file.write(std::as_bytes(std::span(header)));
  library_file.write(std::as_bytes(std::span(library)));
  // Neither replaces an old file until both have found room.
  header_file.flush();
  library_file.commit();
  header_file.commit();
}

}  // namespace
}  // namespace standalone

void compile_standalone(const Model& model, const std::filesystem::path& folder,
                        const std::string& name, const StandaloneOptions& options) {
  standalone::require_usable_name(name);
  if (options.compile.device != Device::cpu) fail("a standalone library is for the CPU alone");
  driver::require_expected_symbols(model.inputs(), options.compile);
  ir::Function f = driver::with_expected_sizes(model.state().function(), options.compile);
  if (transform::draws(f)) f = transform::with_key_parameter(f);
  if (transform::has_places(f)) fail("a standalone library cannot be split between places");
  driver::Options settings = driver::options_of(options.compile);
  settings.target = backend::portable_target(options.target, options.cpu);
  settings.compact = options.compact;

  backend::LibraryParts parts = standalone::compile_parts(f, settings);
  parts.name = name;
  const bool for_arm = settings.target.triple.starts_with("aarch64");
  parts.pool = for_arm ? embedded::pool_aarch64_ll : embedded::pool_x86_64_ll;
  const int threads = options.compile.threads;
  parts.most_threads =
      threads > 0 ? std::min(threads, schedule::max_threads) : standalone::default_most_threads;
  standalone::write_files(folder, name,
                          header_text(standalone::interface_of(model, parts, settings.target)),
                          generate_library(parts, settings.target));
}

}  // namespace plait
