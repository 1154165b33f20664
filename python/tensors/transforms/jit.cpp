// The calls of a jitted function.
//
// The library hands an argument's memory to the result at the same position. So the tensors that
// are given up go first among the arguments, and their successors first among the results.

#include <algorithm>
#include <array>
#include <numeric>

#include "tensors/transforms/call.hpp"

namespace plait::python {
namespace {

/// Some times the signatures that the library keeps. A setting that is forgotten is traced again.
constexpr std::size_t most_known_settings = 4096;

/// Whether `next` has the type of `state`, or is that with another extent on one dynamic axis.
bool may_succeed(const Tensor& state, const Tensor& next) {
  if (next.state() == nullptr || state.dtype() != next.dtype() || state.rank() != next.rank() ||
      state.axes() != next.axes()) {
    return false;
  }
  const Shape before = state.shape();
  const Shape after = next.shape();
  int changes = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i] != after[i]) changes += before[i].extent.is_dynamic() ? 1 : 2;
  }
  return changes <= 1;
}

/// Finds the result that takes over from each tensor that is given up.
class Successors {
 public:
  explicit Successors(NamedTensors results)
      : results_(std::move(results)), is_taken_(results_.size()) {}

  /// A position for each tensor of one argument, or none. A subtree of the same paths and types
  /// comes first; failing that, each tensor gets the first free result of its type.
  std::vector<std::optional<std::size_t>> take(std::span<const NamedTensors::value_type> state) {
    std::size_t first = 0;
    while (first < results_.size() && !has_subtree_at(first, state)) ++first;
    if (first == results_.size()) first = 0;
    std::vector<std::optional<std::size_t>> positions;
    for (const auto& [path, x] : state) {
      std::size_t i = first;
      while (i < results_.size() && !fits(i, x)) ++i;
      positions.push_back(i < results_.size() ? std::optional(i) : std::nullopt);
      if (i < results_.size()) is_taken_[i] = true;
    }
    return positions;
  }

 private:
  [[nodiscard]] bool fits(std::size_t position, const Tensor& x) const {
    return !is_taken_[position] && may_succeed(x, results_[position].second);
  }

  [[nodiscard]] bool has_subtree_at(std::size_t first,
                                    std::span<const NamedTensors::value_type> state) const {
    if (first + state.size() > results_.size()) return false;
    std::optional<std::string> root;
    for (std::size_t i = 0; i < state.size(); ++i) {
      const auto& [path, x] = state[i];
      const std::string tail = path.substr(std::min(path.find('.'), path.size()));
      std::string found = "." + results_[first + i].first;
      if (!found.ends_with(tail) || !fits(first + i, x)) return false;
      found.resize(found.size() - tail.size());
      if (root.value_or(found) != found) return false;
      root = found;
    }
    return true;
  }

  NamedTensors results_;
  std::vector<bool> is_taken_;
};

struct JitResult {
  /// A setting in it may refer to the jitted function, so that function lists it, for the garbage
  /// collector to see.
  std::shared_ptr<const Skeleton> skeleton;
  /// Where each of its tensors is among those that the library gives.
  std::vector<std::size_t> positions;
};

/// The traces and programs of one function.
struct Programs {
  detail::JitCache cache;
  /// Of its results. Like all of Python's objects, they are freed only with the GIL.
  std::vector<std::weak_ptr<const Skeleton>> skeletons = {};

  std::shared_ptr<const Skeleton> keep(Skeleton skeleton) {
    std::erase_if(skeletons, [](const auto& entry) { return entry.expired(); });
    auto kept = std::make_shared<const Skeleton>(std::move(skeleton));
    skeletons.push_back(kept);
    return kept;
  }
};

int traverse_programs(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (!nb::inst_ready(self)) return 0;
  for (const auto& entry : nb::inst_ptr<Programs>(self)->skeletons) {
    const std::shared_ptr<const Skeleton> skeleton = entry.lock();
    if (skeleton == nullptr) continue;
    for (const Skeleton::Node& node : skeleton->nodes) {
      for (const nb::object* held : {&node.value, &node.keys, &node.prototype})
        Py_VISIT(held->ptr());
    }
  }
  return 0;
}

class JitCall final : public TreeCall {
 public:
  /// The first `given_up` of the `values` are given up.
  JitCall(nb::handle f, nb::handle values, std::size_t given_up, nb::dict& known,
          Programs& programs)
      : TreeCall(f, values), programs_(programs) {
    if (given_up > 0) {
      state_ends_ = values_.skeleton.ends();
      state_ends_.resize(given_up);
    }
    ends = {state_size(), values_.tensors.size()};
    arguments.add(values_.skeleton.structure(known)).add(given_up);
    take_state();
  }
  JitCall(const JitCall&) = delete;
  JitCall& operator=(const JitCall&) = delete;
  ~JitCall() override { return_state(); }

  Tensors invoke(Tensors tensors) override {
    const nb::gil_scoped_acquire locked;
    // The function may also have captured what it is given.
    return_state();
    Tree tree = apply(tensors);
    take_state();

    constexpr std::size_t unplaced = SIZE_MAX;
    std::vector<std::size_t> positions(tree.tensors.size(), unplaced);
    Tensors results;
    for (const std::optional<std::size_t> next : find_successors(tensors, tree)) {
      if (next) positions[*next] = results.size();
      // One without a successor is its own, which keeps the later ones in their places.
      results.push_back(next ? tree.tensors[*next] : tensors[results.size()]);
    }
    for (std::size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] != unplaced) continue;
      positions[i] = results.size();
      results.push_back(tree.tensors[i]);
    }
    result = share_with_library(
        JitResult{programs_.keep(std::move(tree.skeleton)), std::move(positions)});
    return results;
  }

  [[nodiscard]] nb::object rebuild(Tensors results) const {
    const auto& [skeleton, positions] = *static_cast<const JitResult*>(result.get());
    if (state_size() == 0) return skeleton->rebuild(results);
    Tensors ordered;
    ordered.reserve(positions.size());
    for (const std::size_t position : positions) ordered.push_back(std::move(results[position]));
    return skeleton->rebuild(ordered);
  }

 private:
  [[nodiscard]] std::size_t state_size() const {
    return state_ends_.empty() ? 0 : state_ends_.back();
  }

  [[nodiscard]] std::vector<std::optional<std::size_t>> find_successors(const Tensors& parameters,
                                                                        const Tree& results) const {
    std::vector<std::optional<std::size_t>> all;
    if (state_size() == 0) return all;
    NamedTensors state = values_.named_tensors();
    for (std::size_t i = 0; i < state.size(); ++i) state[i].second = parameters[i];
    Successors successors(results.named_tensors());
    for (const std::size_t end : state_ends_) {
      const auto found = successors.take(std::span(state).first(end).subspan(all.size()));
      all.insert(all.end(), found.begin(), found.end());
    }
    while (!all.empty() && !all.back()) all.pop_back();
    return all;
  }

  /// Empties Python's objects, so that the library finds this call to be the only owner.
  void take_state() {
    for (std::size_t i = 0; i < state_size(); ++i) {
      if (values_.holders[i].is_valid()) *nb::inst_ptr<Tensor>(values_.holders[i]) = {};
    }
  }

  /// The library has emptied those that it has overwritten.
  void return_state() {
    for (std::size_t i = 0; i < state_size(); ++i) {
      if (!values_.holders[i].is_valid() || values_.tensors[i].state() == nullptr) continue;
      *nb::inst_ptr<Tensor>(values_.holders[i]) = values_.tensors[i];
    }
  }

  Programs& programs_;
  /// For each argument that is given up, the number of tensors up to its end.
  std::vector<std::size_t> state_ends_;
};

/// The arguments as a `TreeCall` takes them, with those first whose position or keyword is in
/// `give_up`; and the number of those.
std::pair<nb::object, std::size_t> state_first(const nb::tuple& positional,
                                               const nb::dict& keywords, const nb::tuple& give_up) {
  if (give_up.empty()) return {all_arguments(positional, keywords), 0};
  nb::dict rest;
  for (const nb::handle value : positional) rest[nb::int_(rest.size())] = value;
  rest.update(keywords);
  nb::dict all;
  for (const nb::handle key : give_up) {
    if (rest.contains(key)) all[key] = rest[key];
  }
  const std::size_t count = all.size();
  all.update(rest);
  return {all, count};
}

Hinted<"Any"> run_jit(Programs& programs, const Hinted<"Callable[..., Any]">& f,
                      const Hinted<"dict[Any, int]">& settings,
                      const Hinted<"tuple[int | str, ...]">& give_up,
                      const Hinted<"tuple[Any, ...]">& positional,
                      const Hinted<"dict[str, Any]">& keywords) {
  auto known = nb::cast<nb::dict>(settings);
  if (known.size() > most_known_settings) known.clear();
  const auto [values, given_up] = state_first(
      nb::cast<nb::tuple>(positional), nb::cast<nb::dict>(keywords), nb::cast<nb::tuple>(give_up));
  JitCall call(f, values, given_up, known, programs);
  return call.rebuild(without_gil([&] { return programs.cache.run(call, {true, false}); }));
}

}  // namespace

void define_jit(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse_programs)}, {0, nullptr}}};
  nb::class_<Programs>(module, "_Programs", nb::type_slots(slots.data()),
                       "The traces and programs of one function.")
      .def(
          "__init__",
          [](Programs* place, std::vector<Axis> dynamic) {
            std::construct_at(place, Programs{{std::move(dynamic), Where()}});
          },
          "dynamic"_a)
      .def("run", run_jit);
}

}  // namespace plait::python
