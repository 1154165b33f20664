#include "tensor/keys.hpp"

#include "driver/run/drawing_runner.hpp"
#include "ir/build.hpp"
#include "tensor/transforms/trace.hpp"
#include "transform/call_keys.hpp"
#include "transform/places/places.hpp"

namespace plait::tensor {
namespace {

/// 2^64 over the golden ratio. Its multiples lie far apart, which leaves room for a count.
constexpr std::uint64_t golden_stride = 0x9E3779B97F4A7C15;

/// The keys of the model that is called after `count` others within the call that has `keys`.
Tensor keys_within(const Tensor& keys, std::uint64_t count, Where where) {
  const auto word = [](std::uint64_t bits) {
    return ir::constant(Scalar::from_bits(DType::u64, bits));
  };
  return make_tensor({keys}, {}, where, [&](const Values& x) {
    return (x[0] + word(1)) * word(golden_stride) + word(count);
  });
}

}  // namespace

void require_key(std::string_view op, const Tensor& key, Where where) {
  if (type_of(assigned(key, op, "the key", where)) == ir::Type{DType::u64, {}}) return;
  fail_at(where, "{}: the key must be a u64 scalar, from random_key() or derive_key(), not {} {}",
          op, to_string(key.dtype()), shape_text(key));
}

Tensor next_call_keys(std::string_view op, bool spans_ranks, Where where) {
  for (Tracer* tracer = Tracer::innermost(); tracer != nullptr; tracer = tracer->outer()) {
    if (tracer->runs() == Tracer::Runs::once) continue;
    if (tracer->runs() == Tracer::Runs::repeatedly) {
      fail_at(where,
              "{}: the model draws random numbers, which would repeat within this {}; give each "
              "call a key of its own: call(model, inputs, weights, key)",
              op, tracer->trace()->kind);
    }
    const auto [keys, count] = tracer->use_call_keys();
    return keys_within(keys, count, where);
  }
  static driver::CallCount calls = 0;
  return own(driver::new_call_keys(calls++, spans_ranks));
}

std::vector<Tensor> record_model_call(const ir::Function& f, Cells operands,
                                      const std::optional<Tensor>& key, std::vector<Names> names,
                                      Where where) {
  if (key) require_key("call", *key, where);
  if (!transform::draws(f)) return record_call(f, std::move(operands), std::move(names), where);
  operands.push_back(
      cell_of(key ? *key : next_call_keys("call", transform::ranks_needed(f) > 0, where)));
  return record_call(key ? transform::with_key_parameter(f) : transform::with_keys_parameter(f),
                     std::move(operands), std::move(names), where);
}

}  // namespace plait::tensor
