#include "support/random_graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <unordered_set>

#include "ir/control/control.hpp"
#include "ops/detach.hpp"
#include "ops/layers/activation.hpp"
#include "reference/interpreter.hpp"
#include "support/random_choices.hpp"
#include "transform/autodiff/differentiate.hpp"

namespace plait::test {
namespace {

using namespace ir;

constexpr int deepest_nesting = 2;

bool has_gradients(std::uint64_t seed) { return seed % 3 == 2; }

class Generator : RandomChoices {
 public:
  Generator(std::uint64_t seed, CFunctions c_functions)
      : RandomChoices(seed),
        is_long_(seed < 300 || seed % 100 < 12),
        is_differentiated_(has_gradients(seed)),
        calls_out_(c_functions == CFunctions::some && !is_differentiated_) {}

  Trial generate() {
    values_.push_back(leaf(any_dtype(), any_shape()));
    for (const std::size_t count = is_long_ ? 6 + below(14) : 3 + below(7);
         values_.size() < count;) {
      const Bounded next = any_op(recent());
      if (fits(next) && next.value != values_.back().value) values_.push_back(next);
    }
    add_results();
    return is_differentiated_ ? with_gradients(trial_.finish()) : trial_.finish();
  }

 private:
  Bounded any_op(const Bounded& x) {
    static constexpr std::array any_rank = {&Generator::map, &Generator::combine,
                                            &Generator::combine, &Generator::expand};
    static constexpr std::array with_axes = {
        &Generator::transpose, &Generator::transpose, &Generator::regroup, &Generator::cut,
        &Generator::surround,  &Generator::join,      &Generator::look_up, &Generator::collapse,
        &Generator::normalize, &Generator::multiply,  &Generator::multiply};
    if (x.bound > std::sqrt(exact_limit)) return wrap(x);
    if (depth_ < deepest_nesting && one_in(12)) return control(x);
    static constexpr std::array rarer = {
        &Generator::convolve,   &Generator::convolve,    &Generator::gather_windows,
        &Generator::write_into, &Generator::accumulate,  &Generator::order,
        &Generator::number,     &Generator::cut_by_data, &Generator::call_out};
    if (x.value.rank() > 0 && one_in(4)) return (this->*one_of(rarer))(x);
    const auto op = x.value.rank() == 0 || one_in(3) ? one_of(any_rank) : one_of(with_axes);
    return (this->*op)(x);
  }

  /// All that nothing uses, and a few that are used too.
  void add_results() {
    std::vector<Value> all;
    all.reserve(values_.size());
    for (const Bounded& x : values_) all.push_back(x.value);
    const Function whole({}, all, trial_.effects());
    std::unordered_set<Value> used;
    for (const NodePtr& node : whole.nodes()) {
      used.insert(node->operands().begin(), node->operands().end());
    }
    for (const Value& value : all) {
      if (used.insert(value).second || one_in(8)) trial_.result(value);
    }
  }

  /// Also gives the gradient for each float input, from a cotangent for each float result. These
  /// are whole or halved, but may outgrow what f32 holds exactly.
  static Trial with_gradients(Trial trial) {
    const Function& f = trial.function;
    std::vector<Value> inputs = f.parameters();
    std::erase_if(inputs, [](const Value& x) { return !is_float(x.dtype()); });
    std::vector<int> outputs;
    std::vector<Value> cotangents;
    for (int i = 0; i < std::ssize(f.results()); ++i) {
      const Value& result = f.results()[i];
      if (!is_float(result.dtype())) continue;
      const Value places = reshape(iota(result.type().elements()), result.shape());
      outputs.push_back(i);
      cotangents.push_back(
          cast(binary(BinaryOp::rem, places, like(places, 5)) - like(places, 2), result.dtype()));
    }
    trial.function = transform::pull_back(f, inputs, outputs, cotangents);
    trial.tolerances.resize(trial.function.results().size(), {.of_largest = 1e-6});
    return trial;
  }

  // Elementwise.

  /// The remainder by 16, which makes a large value small again without hiding a change in it.
  static Bounded wrap(const Bounded& x) {
    const Value sixteen = scalar(x.value.dtype(), 16);
    return {x.value - unary(UnaryOp::floor, x.value / sixteen) * sixteen, 16};
  }

  Bounded map(const Bounded& x) {
    const Value& v = x.value;
    switch (below(7)) {
      case 5:
        return {bitcast(bitcast(v, byte_size(v.dtype()) == 4 ? DType::u32 : DType::u64), v.dtype()),
                x.bound};
      case 0: return {-v, x.bound};
      case 1: return {ops::relu(v), x.bound};
      case 2: return {cast(v, any_dtype()), x.bound};
      case 3: return {v + scalar(v.dtype(), 2), x.bound + 2};
      case 4: return {unary(UnaryOp::floor, unary(UnaryOp::sqrt, unary(UnaryOp::abs, v))), x.bound};
      default: {
        // No power of e up to the third is near a tie.
        const Value capped = binary(BinaryOp::min, v, scalar(v.dtype(), 3));
        return {unary(UnaryOp::round, unary(UnaryOp::exp, capped)), 20};
      }
    }
  }

  Bounded combine(const Bounded& x) {
    Bounded a = x;
    Bounded b = partner(x);
    if (one_in(2)) std::swap(a, b);
    switch (below(5)) {
      case 0: return {a.value + b.value, a.bound + b.bound};
      case 1: return {a.value - b.value, a.bound + b.bound};
      case 2: return {a.value * b.value, a.bound * b.bound};
      case 3: return {binary(BinaryOp::max, a.value, b.value), std::max(a.bound, b.bound)};
      default: {
        const Value less = compare(CompareOp::less, a.value, b.value);
        return {select(less, b.value, -a.value), std::max(a.bound, b.bound)};
      }
    }
  }

  /// A value that broadcasts to the shape of `x`.
  Bounded partner(const Bounded& x) {
    const Shape& shape = x.value.shape();
    const auto stretches = [](const Expr& from, const Expr& to) { return from == to || from == 1; };
    const auto found = existing(x.value.dtype(), [&](const Shape& other) {
      return other.size() <= shape.size() &&
             std::equal(other.rbegin(), other.rend(), shape.rbegin(), stretches);
    });
    if (found && (found->value != x.value || one_in(4))) return *found;
    Shape smaller = pick(shape, axis_range(below(x.value.rank() + 1) / 2, x.value.rank()));
    for (Expr& extent : smaller) extent = one_in(3) ? 1 : extent;
    return leaf(x.value.dtype(), smaller);
  }

  /// Adds each element's position along an axis, and takes the extent away.
  Bounded number(const Bounded& x) {
    const int axis = below(x.value.rank());
    const Expr extent = x.value.shape()[axis];
    const Value offsets = positions(x.value.shape(), axis, DType::i64) - from_extent(extent);
    return {x.value + cast(offsets, x.value.dtype()),
            x.bound + static_cast<double>(elements({extent}))};
  }

  /// A C function that reverses the elements.
  Bounded call_out(const Bounded& x) {
    if (!calls_out_) return map(x);
    const auto native = std::make_shared<const Native>([](const auto& operands, auto& results) {
      const std::int64_t size = operands[0].size();
      for (std::int64_t i = 0; i < size; ++i)
        set_element(results[0], i, element(operands[0], size - 1 - i));
    });
    return {make(Custom{"reverse", {x.value.type()}, native}, {x.value}), x.bound};
  }

  // Movement.

  Bounded expand(const Bounded& x) {
    const int axis = below(x.value.rank() + 1);
    const Value thin = unsqueeze(x.value, {axis});
    Shape shape = thin.shape();
    shape[axis] = any_extent();
    return {broadcast_to(thin, shape), x.bound};
  }

  Bounded transpose(const Bounded& x) {
    return {permute(x.value, any_order(x.value.rank())), x.bound};
  }

  /// Merges two axes, swaps their extents, or splits one.
  Bounded regroup(const Bounded& x) {
    Shape shape = x.value.shape();
    const auto axis = shape.begin() + below(x.value.rank());
    const int factor = 2 + below(2);
    if (mod(*axis, factor) == 0) {
      *axis = floor_div(*axis, factor);
      shape.insert(axis + below(2), factor);
    } else if (axis != shape.begin() && one_in(3)) {
      std::iter_swap(axis, axis - 1);
    } else if (axis != shape.begin()) {
      *axis = *axis * *(axis - 1);
      shape.erase(axis - 1);
    }
    return {reshape(x.value, shape), x.bound};
  }

  Bounded cut(const Bounded& x) {
    const int axis = below(x.value.rank());
    const Expr extent = x.value.shape()[axis];
    const int skipped = below(2);
    const int step = 1 + below(3);
    const Expr count = ceil_div(max(extent - skipped, 0), step);
    if (one_in(3)) return {slice(x.value, axis, extent - 1 - skipped, count, -step), x.bound};
    return {slice(x.value, axis, skipped, count, step), x.bound};
  }

  Bounded surround(const Bounded& x) {
    Shape before;
    Shape after;
    for (int axis = 0; axis < x.value.rank(); ++axis) {
      const int first = one_in(2) ? 0 : below(4) - 1;
      before.emplace_back(first);
      after.emplace_back(std::max(below(3) - 1, -first));
    }
    const Value fill = scalar(x.value.dtype(), below(3));
    return {pad(x.value, before, after, fill), std::max(x.bound, 2.0)};
  }

  Bounded join(const Bounded& x) {
    const int axis = below(x.value.rank());
    const AxisList others = other_axes(x.value.rank(), {axis});
    Shape shape = x.value.shape();
    shape[axis] = any_extent();
    const auto found = existing(x.value.dtype(), [&](const Shape& other) {
      return other.size() == shape.size() && pick(other, others) == pick(shape, others);
    });
    const Bounded y = found ? *found : leaf(x.value.dtype(), shape);
    return {concat({y.value, x.value}, axis), std::max(x.bound, y.bound)};
  }

  Bounded look_up(const Bounded& x) {
    const int axis = below(x.value.rank());
    const Expr extent = x.value.shape()[axis];
    if (!prove_less(0, extent) || !is_given(extent)) return surround(x);
    const Value indices = trial_.input(DType::i32, {any_extent()}, integers(-extent, extent - 1));
    return {take(x.value, indices, axis), x.bound};
  }

  Bounded write_into(const Bounded& x) {
    const int axis = below(x.value.rank());
    Shape shape = x.value.shape();
    const Expr extent = std::exchange(shape[axis], any_extent());
    if (!prove_less(0, extent) || !is_given(extent)) return surround(x);
    if (one_in(3)) {
      shape[axis] = min(shape[axis], extent);
      const Value starts = trial_.input(DType::i64, {}, integers(-extent, extent));
      const bool is_circular = one_in(3);
      const UpdateSlice op = {axis, extent, is_circular, !is_circular && one_in(2)};
      return {make(op, {x.value, leaf(x.value.dtype(), shape).value, starts}),
              x.bound + leaf_bound};
    }
    const Value line = trial_.input(DType::i64, {shape[axis]}, integers(-extent, extent - 1));
    const Value indices = broadcast_to(unsqueeze(line, other_axes(x.value.rank(), {axis})), shape);
    std::optional<BinaryOp> kind;
    if (!one_in(3)) kind = is_differentiated_ || one_in(2) ? BinaryOp::add : BinaryOp::max;
    return {make(Scatter{axis, kind}, {x.value, indices, leaf(x.value.dtype(), shape).value}),
            x.bound + leaf_bound * static_cast<double>(elements({shape[axis]}))};
  }

  /// The least or the greatest elements along an axis, in order.
  Bounded order(const Bounded& x) {
    const int axis = below(x.value.rank());
    const Expr extent = x.value.shape()[axis];
    const Value places =
        make(Sort{axis, one_in(2) ? extent : min(extent, 2), one_in(2)}, {x.value});
    return {make(Gather{axis}, {x.value, places}), x.bound};
  }

  /// As many positions of an axis as the sum of the elements says.
  Bounded cut_by_data(const Bounded& x) {
    constexpr int most = 15;
    const int axis = below(x.value.rank());
    const Value sum =
        reduce(BinaryOp::add, cast(x.value, DType::i64), axis_range(0, x.value.rank()));
    const Symbol count = Symbol::bounded("count", {0, most});
    effects_->binders.push_back(
        make_node(ToExtent{count}, {binary(BinaryOp::bit_and, sum, like(sum, most))}));
    largest_[count] = most;
    return {slice(x.value, axis, 0, min(count, x.value.shape()[axis])), x.bound};
  }

  // Ops that combine many elements.

  Bounded accumulate(const Bounded& x) {
    const int axis = below(x.value.rank());
    if (!is_differentiated_ && one_in(3))
      return {cumulate(BinaryOp::max, x.value, axis, one_in(2)), x.bound};
    return {cumulate(BinaryOp::add, x.value, axis, one_in(2)),
            x.bound * static_cast<double>(elements({x.value.shape()[axis]}))};
  }

  /// `x` as [batch, spatial..., channels].
  static Value as_images(const Value& x) {
    return x.rank() > 2 ? x : unsqueeze(x, x.rank() == 2 ? AxisList{0} : AxisList{0, 2});
  }

  /// Padded so that even an empty axis has room for it.
  Window any_window(const Value& images, double& taps) {
    Window window;
    for (const Expr& extent : pick(images.shape(), axis_range(1, images.rank() - 1))) {
      const int kernel = 1 + below(3);
      const int dilation = one_in(4) ? 2 : 1;
      const int before = below(2);
      const std::int64_t lacking =
          dilation * (kernel - 1) + 1 - before - std::max<std::int64_t>(extent.bounds().lowest, 0);
      window.push_back(
          {kernel, 1 + below(2), before, std::max<std::int64_t>(lacking, below(2)), dilation});
      taps *= kernel;
    }
    return window;
  }

  Bounded convolve(const Bounded& x) {
    const Value images = as_images(x.value);
    const Expr channels = images.shape().back();
    double terms = 1;
    const Window window = any_window(images, terms);
    const std::int64_t groups =
        one_in(3) ? std::max<std::int64_t>(channels.constant().value_or(1), 1) : 1;
    Shape shape;
    for (const WindowAxis& axis : window) shape.push_back(axis.kernel);
    shape.push_back(floor_div(channels, groups));
    shape.push_back(groups > 1 ? Expr(groups * (1 + below(2))) : any_extent());
    if (elements(shape) > 4 * most_graph_elements) return map(x);
    terms *= static_cast<double>(elements({floor_div(channels, groups)}));
    return {make(Conv{window, groups}, {images, leaf(images.dtype(), shape).value}),
            x.bound * leaf_bound * terms};
  }

  Bounded gather_windows(const Bounded& x) {
    const Value images = as_images(x.value);
    double taps = 1;
    const Window window = any_window(images, taps);
    if (one_in(2)) return {make(Pool{BinaryOp::add, window}, {images}), x.bound * taps};
    const Value largest = make(Pool{BinaryOp::max, window}, {images});
    return {binary(BinaryOp::max, largest, like(largest, -x.bound - 1)), x.bound + 1};
  }

  Bounded reduction(const Bounded& x, bool keep_axes) {
    AxisList axes = any_order(x.value.rank());
    axes.resize(one_in(2) ? 1 : 1 + below(x.value.rank()));
    if (one_in(3)) axes = {x.value.rank() - 1};
    const Shape shape = pick(x.value.shape(), axes);
    if (!one_in(3)) {
      const auto terms = static_cast<double>(elements(shape));
      return {reduce(BinaryOp::add, x.value, axes, keep_axes), x.bound * terms};
    }
    // Ties share a gradient in fractions, which no dtype holds exactly.
    const Value largest =
        reduce(BinaryOp::max, is_differentiated_ ? ops::detach(x.value) : x.value, axes, keep_axes);
    if (prove_less(0, product(shape))) return {largest, x.bound};
    return {binary(BinaryOp::max, largest, scalar(x.value.dtype(), -x.bound)), x.bound};
  }

  Bounded collapse(const Bounded& x) { return reduction(x, one_in(2)); }

  /// The shape of a softmax or a norm: a reduction that meets its own input again.
  Bounded normalize(const Bounded& x) {
    const Bounded reduced = reduction(x, true);
    return {x.value - reduced.value, x.bound + reduced.bound};
  }

  Bounded multiply(const Bounded& x) {
    AxisList paired = any_order(x.value.rank());
    paired.resize(1 + below(std::min(x.value.rank(), 3)));
    const Shape extents = pick(x.value.shape(), paired);
    const auto found = existing(x.value.dtype(), [&](const Shape& other) {
      return places_of(extents, other).size() == extents.size();
    });
    Shape shape = joined(extents, {any_extent()});
    shape = pick(shape, any_order(static_cast<int>(shape.size())));
    const Bounded y = found && one_in(2) ? *found : leaf(x.value.dtype(), shape);
    const AxisList places = places_of(extents, y.value.shape());

    const int count = static_cast<int>(paired.size());
    const int batches = below(count);
    const AxisList batch = axis_range(0, batches);
    const AxisList sum = axis_range(batches, count);
    const Contract op = {pick(paired, batch), pick(places, batch), pick(paired, sum),
                         pick(places, sum)};
    const auto terms = static_cast<double>(elements(pick(extents, sum)));
    return {make(op, {x.value, y.value}), x.bound * y.bound * terms};
  }

  /// A different axis of `shape` for each of `extents` that it has.
  static AxisList places_of(const Shape& extents, const Shape& shape) {
    AxisList places;
    for (const Expr& extent : extents) {
      const AxisList free = other_axes(static_cast<int>(shape.size()), places);
      const auto found = std::ranges::find(free, extent, [&](int axis) { return shape[axis]; });
      if (found != free.end()) places.push_back(*found);
    }
    return places;
  }

  // Control flow.

  Bounded control(const Bounded& x) {
    ++depth_;
    const Bounded result = x.value.rank() > 0 && one_in(2) ? sweep(x)
                           : one_in(2)                     ? choose(x)
                                                           : iterate(x);
    --depth_;
    return result;
  }

  /// A few ops on `x`, which bind their symbols in `effects`.
  Bounded chain(Bounded x, Effects& effects) {
    Effects* outer = std::exchange(effects_, &effects);
    for (int count = 1 + below(3); count > 0; --count) {
      const Bounded next = any_op(x);
      if (fits(next)) x = next;
    }
    effects_ = outer;
    return x;
  }

  /// The sum of a chain, made small again, on top of `x`.
  Bounded stirred(const Bounded& x, Effects& effects) {
    const Value terms = cast(wrap(chain(x, effects)).value, x.value.dtype());
    return wrap({x.value + reduce(BinaryOp::add, terms, axis_range(0, terms.rank()))});
  }

  Bounded choose(const Bounded& x) {
    const Value sum = reduce(BinaryOp::add, wrap(x).value, axis_range(0, x.value.rank()));
    const Value condition = compare(CompareOp::less, wrap({sum}).value, like(sum, 8));
    Bounded yes;
    const auto chained = [&](Effects& effects) {
      yes = chain(x, effects);
      return std::vector{reshape(cast(yes.value, x.value.dtype()), {yes.value.type().elements()})};
    };
    const auto flat = [&](Effects&) {
      return std::vector{reshape(x.value, {x.value.type().elements()})};
    };
    const Value chosen = cond(condition, chained, flat, *effects_).front();
    if (const auto symbol = chosen.shape()[0].symbol(); symbol && !largest_.contains(*symbol)) {
      largest_[*symbol] = std::max(elements(yes.value.shape()), elements(x.value.shape()));
    }
    return {chosen, std::max(x.bound, yes.bound)};
  }

  Bounded iterate(const Bounded& x) {
    const Bounded start = wrap(x);
    const auto step = [&](const std::vector<Value>& carried, Effects& effects) {
      return std::vector{carried[0], stirred({carried[1], start.bound}, effects).value};
    };
    const Expr trips = one_in(2) ? min(trial_.size(0), 3) : below(4);
    return {while_loop({scalar(DType::boolean, 1), start.value}, trips, step, *effects_,
                       Extents::fixed)[1],
            start.bound};
  }

  Bounded sweep(const Bounded& x) {
    const Bounded rows = wrap(x);
    const auto step = [&](const std::vector<Value>& values, Effects& effects) {
      const Value next = stirred({values[0] + values[1], 2 * rows.bound}, effects).value;
      return std::vector{next, one_in(2) ? next : values[0]};
    };
    const Value first = zeros({x.value.dtype(), rest_of(x.value.shape(), 1)});
    return {scan({first}, {{rows.value}, x.value.shape()[0], one_in(2)}, step, *effects_,
                 Extents::fixed)[below(2)],
            rows.bound};
  }

  /// Compiling takes nearly all the time, so most programs of a long run are short.
  bool is_long_;
  bool is_differentiated_;
  bool calls_out_;
  Effects* effects_ = &trial_.effects();
  int depth_ = 0;
};

/// The generator bounds values as it goes, but not gradients, which a loop can make grow without
/// end.
/// Values on the way count too, since a large one that cancels has swallowed small ones.
bool stays_exact(const Trial& trial) {
  const Function& f = trial.function;
  std::vector<Value> floats;
  for (const NodePtr& node : f.nodes()) {
    std::ranges::copy_if(results_of(node), std::back_inserter(floats),
                         [](const Value& x) { return is_float(x.dtype()); });
  }
  for (const sym::Values& sizes : trial.runs) {
    for (const Array& array :
         reference::interpret({f.parameters(), floats, f.effects()}, trial.arguments(sizes))) {
      for (std::int64_t i = 0; i < array.size(); ++i) {
        // Minus infinity is the maximum of no elements.
        const double value = element(array, i).to_double();
        if (value != -std::numeric_limits<double>::infinity() && !(std::abs(value) <= exact_limit))
          return false;
      }
    }
  }
  return true;
}

}  // namespace

Trial random_graph(std::uint64_t seed, CFunctions c_functions) {
  // The step keeps the remainders that decide a program's kind.
  for (constexpr std::uint64_t step = 300'000'000;; seed += step) {
    Trial trial = Generator(seed, c_functions).generate();
    if (!has_gradients(seed) || stays_exact(trial)) return trial;
  }
}

int seed_count(int usual) {
  const char* text = std::getenv("PLAIT_TEST_SEEDS");
  return text == nullptr ? usual : std::stoi(text);
}

}  // namespace plait::test
