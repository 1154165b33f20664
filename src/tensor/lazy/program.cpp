#include "tensor/lazy/program.hpp"

#include <plait/bindings.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "driver/options.hpp"
#include "tensor/lazy/recent.hpp"
#include "tensor/structure.hpp"
#include "transform/places/places.hpp"

namespace plait {
namespace {

struct Settings {
  std::mutex mutex;
  CompileOptions options;
  std::atomic<std::int64_t> compilations = 0;
  std::atomic<std::function<bool()> (*)()> make_stop = nullptr;
};

Settings& settings() {
  static Settings settings;
  return settings;
}

int thread_count() {
  const std::lock_guard lock(settings().mutex);
  return settings().options.threads;
}

/// The interpreter cannot stop, and other ranks would wait for ever for one that did.
bool may_stop(const ir::Function& f, const CompileOptions& options,
              const std::vector<driver::InPlace>& in_place) {
  return in_place.empty() && options.device != Device::reference && !transform::has_places(f) &&
         !transform::involves_ranks(f);
}

/// While it lives, the reads of this thread come from a user's rule. They are compiled without the
/// passes, whose rule might otherwise ask for the very read that it is rewriting.
class Compiling {
 public:
  Compiling() { ++depth(); }
  Compiling(const Compiling&) = delete;
  Compiling& operator=(const Compiling&) = delete;
  ~Compiling() { --depth(); }

  static int& depth() {
    thread_local int depth = 0;
    return depth;
  }
};

struct Entry {
  explicit Entry(tensor::Pinned of_function) : pinned(std::move(of_function)) {}

  const tensor::Pinned pinned;
  /// Held while compiling, so that threads that want the same program wait for one.
  std::mutex mutex;
  std::optional<tensor::Program> program;
};

class Cache {
 public:
  std::shared_ptr<Entry> find_or_add(tensor::Structure structure) {
    const std::size_t bytes = structure.pinned.bytes();
    auto entry = std::make_shared<Entry>(std::move(structure.pinned));
    const std::lock_guard lock(mutex_);
    return entries_.add(std::move(structure.key), std::move(entry), bytes);
  }

 private:
  std::mutex mutex_;
  tensor::Recent<Entry> entries_;
};

}  // namespace

void set_tensor_options(const CompileOptions& options) {
  driver::require_valid(options);
  const std::lock_guard lock(settings().mutex);
  settings().options = options;
}

CompileOptions tensor_options() {
  const std::lock_guard lock(settings().mutex);
  CompileOptions options = settings().options;
  if (Compiling::depth() > 0) {
    options.passes = options.late_passes = {};
    options.disabled_rules = {};
  }
  return options;
}

std::int64_t compilation_count() { return settings().compilations; }

void detail::set_stop_maker(std::function<bool()> (*make)()) { settings().make_stop = make; }

namespace tensor {

Program::Program(const ir::Function& f, const CompileOptions& options,
                 std::vector<driver::InPlace> in_place)
    : may_stop_(may_stop(f, options, in_place)) {
  const Compiling compiling;
  runner_ = driver::make_runner(f, options, std::move(in_place));
  ++settings().compilations;
}

std::vector<Array> Program::run(const std::vector<Array>& arguments) const {
  RunOptions options;
  if (const auto make = settings().make_stop.load(); make != nullptr && may_stop_) {
    options.should_stop = make();
  }
  return runner_->run(arguments, thread_count(), options, nullptr);
}

Preparer::Preparer(const ir::Function& f, const CompileOptions& options, std::vector<int> weights,
                   std::vector<driver::InPlace> in_place)
    : may_stop_(may_stop(f, options, in_place)) {
  const Compiling compiling;
  prepare_ = driver::make_preparer(f, options, std::move(weights), std::move(in_place));
  ++settings().compilations;
}

Program Preparer::prepare(const std::vector<Array>& arguments) const {
  return {prepare_(arguments, thread_count()), may_stop_};
}

std::string key_of(const CompileOptions& options) {
  detail::Leaves key;
  key.add(options.device)
      .add(options.device_index)
      .add(options.tf32)
      .add(options.precise)
      .add(options.fast)
      .add(options.disabled_rules)
      .add(options.max_rewrites);
  key.add(options.expected_sizes.size());
  for (const auto& [name, size] : options.expected_sizes) key.add(name).add(size);
  for (const auto* passes : {&options.passes, &options.late_passes}) {
    key.add(passes->size());
    for (const graph::Pass& pass : *passes) key.add(pass.state().id);
  }
  return key.structure();
}

std::shared_ptr<const Program> cached_program(const ir::Function& f) {
  // Never destroyed: its code must not be unloaded after the statics of the back end are gone.
  static Cache* const cache = std::make_unique<Cache>().release();
  const CompileOptions options = tensor_options();
  Structure structure = structure_of(f);
  structure.key += key_of(options);
  const std::shared_ptr<Entry> entry = cache->find_or_add(std::move(structure));
  const std::lock_guard lock(entry->mutex);
  if (!entry->program) entry->program.emplace(f, options);
  return {entry, &*entry->program};
}

}  // namespace tensor
}  // namespace plait
