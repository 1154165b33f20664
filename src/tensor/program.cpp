#include "tensor/program.hpp"

#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "driver/options.hpp"
#include "tensor/structure.hpp"

namespace plait {
namespace {

/// The limits of the cache: enough for the distinct reads of any loop, and little to leave behind.
/// The bytes are those of the keys and of the frozen weights.
constexpr std::size_t cached_programs = 256;
constexpr std::size_t cached_bytes = std::size_t{1} << 30;

struct Settings {
  std::mutex mutex;
  CompileOptions options;
  std::atomic<std::int64_t> compilations = 0;
};

Settings& settings() {
  static Settings settings;
  return settings;
}

int thread_count() {
  const std::lock_guard lock(settings().mutex);
  return settings().options.threads;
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
  explicit Entry(tensor::Structure of_function) : structure(std::move(of_function)) {}

  const tensor::Structure structure;
  /// Held while compiling, so that threads that want the same program wait for one.
  std::mutex mutex;
  std::optional<tensor::Program> program;
};

/// Forgets the entries that were used longest ago.
class Cache {
 public:
  std::shared_ptr<Entry> find_or_add(tensor::Structure structure) {
    const std::lock_guard lock(mutex_);
    if (const auto found = index_.find(structure.key); found != index_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return entries_.front();
    }
    bytes_ += structure.bytes();
    entries_.push_front(std::make_shared<Entry>(std::move(structure)));
    index_.emplace(entries_.front()->structure.key, entries_.begin());
    while (entries_.size() > cached_programs || (bytes_ > cached_bytes && entries_.size() > 1)) {
      bytes_ -= entries_.back()->structure.bytes();
      index_.erase(entries_.back()->structure.key);
      entries_.pop_back();
    }
    return entries_.front();
  }

 private:
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::mutex mutex_;
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator> index_;
  std::size_t bytes_ = 0;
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

namespace tensor {

Program::Program(const ir::Function& f, const CompileOptions& options,
                 std::vector<driver::InPlace> in_place) {
  const Compiling compiling;
  runner_ = driver::make_runner(f, options, std::move(in_place));
  ++settings().compilations;
}

std::vector<Array> Program::run(const std::vector<Array>& arguments) const {
  return runner_->run(arguments, thread_count(), {}, nullptr);
}

std::string key_of(const CompileOptions& options) {
  detail::Leaves key;
  key.add(options.device)
      .add(options.device_index)
      .add(options.tf32)
      .add(options.precise)
      .add(options.disabled_rules)
      .add(options.max_rewrites);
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
