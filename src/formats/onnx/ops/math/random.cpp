// Ops that draw random numbers. A node's numbers depend on its key and their positions alone, and
// the key on its seed, its place in the model, the steps of the loops around it, and the call.

#include "ops/random.hpp"

#include <bit>

#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

using ir::no_seed;

Value key_for(Call& call, std::int64_t seed) {
  const bool has_seed = seed != no_seed;
  const Value own = derive_key(ir::constant(ir::random_key(seed)), call.draw_number(has_seed));
  return key_for_this_call(own, has_seed);
}

/// The seed is a float in every op but Dropout.
Value key_of(Call& call) {
  return key_for(call, call.has("seed") ? std::bit_cast<std::int64_t>(call.real("seed")) : no_seed);
}

DType drawn_dtype(Call& call, DType fallback) {
  return call.has("dtype") ? to_dtype(call.integer("dtype")) : fallback;
}

using Distribution = Value (*)(Call&, const ir::Type&);

Value draw_normal(Call& call, const ir::Type& type) {
  return widen(normal(key_of(call), type)) * call.real("scale", 1) + call.real("mean", 0);
}

Value draw_uniform(Call& call, const ir::Type& type) {
  const Value share = widen(uniform(key_of(call), type));
  // The width of the range may overflow where its ends do not.
  return share * call.real("high", 1) + (1 - share) * call.real("low", 0);
}

template <Distribution draw>
Value draw_for_shape(Call& call) {
  const DType dtype = drawn_dtype(call, DType::f32);
  return cast(draw(call, {dtype, ir::to_shape(call.integers("shape"))}), dtype);
}

template <Distribution draw>
Value draw_like_input(Call& call) {
  const Value& x = call.input(0);
  const DType dtype = drawn_dtype(call, x.dtype());
  return cast(draw(call, {dtype, x.shape()}), dtype);
}

Value bernoulli(Call& call) {
  const Value chance = widen(call.float_input(0));
  return cast(uniform(key_of(call), chance.type()) < chance,
              drawn_dtype(call, call.input(0).dtype()));
}

/// A sample's class is the number of running sums that a uniform share of the total has passed.
Value multinomial(Call& call) {
  const Value logits = cast(call.float_input(0), DType::f64);
  require_rank(logits, 2, 2);
  call.require(Relation::less_equal, 1, logits.shape()[1], "the number of classes");
  const Value weights = exp(logits - reduce(BinaryOp::max, logits, {1}, true));
  const Value sums = unsqueeze(cumulate(BinaryOp::add, weights, 1), {1});
  const Shape samples = {logits.shape()[0], call.integer("sample_size", 1), 1};
  const Value share =
      uniform(key_of(call), {DType::f64, samples}) * reduce(BinaryOp::max, sums, {2}, true);
  const Value has_passed = compare(CompareOp::less_equal, sums, share);
  return reduce(BinaryOp::add, cast(has_passed, drawn_dtype(call, DType::i32)), {2});
}

Values dropout(Call& call) {
  const Value& x = call.input(0);
  call.ignore("ratio");  // Before opset 12 there is no training mode.
  call.ignore("seed");
  const Value stated = call.optional_input(1).value_or(ir::scalar(DType::f32, 0.5));
  const Value training = call.optional_input(2).value_or(ir::scalar(DType::boolean, 0));
  if (call.known_extent(training) == 0) {
    return {x, ir::full(x.shape(), traits(call.opset() < 10 ? x.dtype() : DType::boolean).one)};
  }
  const Value wide = widen(call.float_input(0));
  const Value ratio = select(single(training), cast(single(stated), wide.dtype()), like(wide, 0));
  const Value key = key_for(call, call.integer("seed", no_seed));
  const Value is_kept = ~(uniform(key, wide.type()) < ratio);
  return {cast(wide * select(is_kept, 1 / (1 - ratio), like(wide, 0)), x.dtype()), is_kept};
}

}  // namespace

OpRows random_ops() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", draw_for_shape<draw_normal>},
      {"RandomNormalLike", draw_like_input<draw_normal>},
      {"RandomUniform", draw_for_shape<draw_uniform>},
      {"RandomUniformLike", draw_like_input<draw_uniform>},
  };
}

}  // namespace plait::onnx
