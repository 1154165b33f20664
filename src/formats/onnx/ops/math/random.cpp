// Ops that draw random numbers. A node's numbers depend on its key and their positions alone, and
// the key on its seed, its place in the model, the steps of the loops around it, and the call.

#include "ops/random.hpp"

#include <bit>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/math/distributions.hpp"

namespace plait::onnx {
namespace {

using ops::no_seed;

Value key_for(Call& call, std::int64_t seed) {
  const bool has_seed = seed != no_seed;
  const Value own =
      ops::derive_key(ir::constant(ops::random_key(seed)), call.draw_number(has_seed));
  return ops::key_for_this_call(own, has_seed);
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
  return ops::normal_with(key_of(call), type, call.real("mean", 0), call.real("scale", 1));
}

Value draw_uniform(Call& call, const ir::Type& type) {
  return ops::uniform_between(key_of(call), type, call.real("low", 0), call.real("high", 1));
}

template <Distribution draw>
Value draw_for_shape(Call& call) {
  return draw(call, {drawn_dtype(call, DType::f32), ir::to_shape(call.integers("shape"))});
}

template <Distribution draw>
Value draw_like_input(Call& call) {
  const Value& x = call.input(0);
  return draw(call, {drawn_dtype(call, x.dtype()), x.shape()});
}

Value bernoulli(Call& call) {
  const Value& chance = call.float_input(0);
  return cast(ops::bernoulli(key_of(call), chance), drawn_dtype(call, chance.dtype()));
}

Value multinomial(Call& call) {
  return ops::categorical(call, key_of(call), call.float_input(0), call.integer("sample_size", 1),
                          drawn_dtype(call, DType::i32));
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
  const DType wide = widened(call.float_input(0).dtype());
  const Value rate = select(single(training), cast(single(stated), wide), ir::scalar(wide, 0));
  const auto [y, is_kept] = ops::dropout(key_for(call, call.integer("seed", no_seed)), x, rate);
  return {y, is_kept};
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
