// Scaled dot-product attention. The composite takes [batch..., position, width].

#include "ops/attention.hpp"

#include "ir/composite.hpp"
#include "tensor/ops/site.hpp"

namespace plait {
namespace {

using namespace tensor;

/// The operands of one call. The mask, if there is one, is the fourth.
struct Attention {
  Site site;
  Input query;
  Input key;
  Input value;
  const AttentionOptions& options;

  Attention(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& given,
            Where where)
      : site{"attention", where},
        query{"the query", q},
        key{"the key", k},
        value{"the value", v},
        options(given) {
    site.require_one_kind({query, key, value});
    site.require_float(query);
    site.require_one_dtype(query, key);
    site.require_one_dtype(query, value);
    if (!options.mask) return;
    site.require_one_kind({query, mask()});
    // The usual advice is to cast to the query's dtype, which would add 0 or 1 and hide nothing.
    if (is_integer(options.mask->dtype())) {
      site.fail("{} is {}; pass bools that are true for the visible keys, such as mask != 0",
                mask().text(), to_string(options.mask->dtype()));
    }
    if (options.mask->dtype() != DType::boolean) site.require_one_dtype(query, mask());
  }

  [[nodiscard]] Input mask() const { return {"the mask", *options.mask}; }

  [[nodiscard]] std::vector<Tensor> operands() const {
    std::vector<Tensor> tensors = {query.tensor, key.tensor, value.tensor};
    if (options.mask) tensors.push_back(*options.mask);
    return tensors;
  }

  [[nodiscard]] Value build(const Values& v) const {
    ops::AttentionOptions settings = {.scale = options.scale, .causal = options.causal};
    if (options.mask) settings.mask = v[3];
    return ops::attention(v[0], v[1], v[2], settings);
  }
};

/// The parts that the named axes play.
struct Roles {
  Axis queries;
  Axis keys;
  Axis width;
  Names batch;
  /// Of the value.
  Names features;
};

Roles roles_of(const Attention& call, Axis queries, Axis keys, Axis width) {
  const Site& site = call.site;
  const auto others = [&](const Input& x, const Names& own) {
    return ir::pick(x.names(), ir::other_axes(x.tensor.rank(), site.positions(x.tensor, own)));
  };
  const Names batch = united(others(call.query, {queries, width}), others(call.key, {keys, width}));
  const Names of_value = others(call.value, {keys});
  if (find_name(batch, keys) || find_name(batch, queries) || find_name(of_value, queries)) {
    site.fail("axis \"{}\" belongs to {} alone, and axis \"{}\" to {} and {}", queries.name(),
              call.query.text(), keys.name(), call.key.text(), call.value.text());
  }
  return {queries, keys, width, batch, without(of_value, batch)};
}

/// `mask` as [batch..., queries, keys].
Value line_up_mask(const Attention& call, const Roles& roles, Value mask) {
  const Input input = call.mask();
  const Names known = ir::joined(roles.batch, {roles.queries, roles.keys});
  if (const Names strange = without(input.names(), known); !strange.empty()) {
    call.site.fail("axis \"{}\" of {} is not among the axes of the scores, {}", strange[0].name(),
                   input.text(), names_text(known));
  }
  mask = call.site.agree(call.key, input, mask);
  mask = call.site.agree(call.query, input, mask, {roles.keys});
  const Axis rows = roles.queries == roles.keys ? fresh_axis("queries", known) : roles.queries;
  return line_up(mask, input.names(), ir::joined(roles.batch, {rows, roles.keys}));
}

/// Throws if a positional mask is known not to end in [queries, keys], where each may be 1.
void require_mask_fits(const Attention& call) {
  const Input mask = call.mask();
  const auto fits = [&](int from_end, const Input& x) {
    if (mask.tensor.rank() < from_end) return true;
    const auto given = mask.extent(mask.tensor.rank() - from_end).constant();
    const auto wanted = x.extent(x.tensor.rank() - 2).constant();
    return !given || !wanted || *given == 1 || *given == *wanted;
  };
  if (fits(2, call.query) && fits(1, call.key)) return;
  call.site.mismatch(
      "{} must broadcast to [..., queries, keys], for {} and {}; a padding mask has an axis of 1 "
      "for the queries",
      mask.text(), call.query.text(), call.key.text());
}

/// [batch..., queries, features...].
Value attend_by_name(const Attention& call, const Roles& roles, Values v) {
  const Site& site = call.site;
  const auto with_batch = [&](const Names& names) { return ir::joined(roles.batch, names); };
  v[1] = site.agree(call.query, call.key, v[1], {roles.keys});
  v[2] = site.agree(call.key, call.value, v[2], {roles.width});
  v[2] = site.agree(call.query, call.value, v[2], {roles.keys, roles.width});
  v[0] = line_up(v[0], call.query.names(), with_batch({roles.queries, roles.width}));
  v[1] = line_up(v[1], call.key.names(), with_batch({roles.keys, roles.width}));
  v[2] = line_up(v[2], call.value.names(), with_batch(ir::joined({roles.keys}, roles.features)));
  if (call.options.mask) v[3] = line_up_mask(call, roles, v[3]);

  const int last = std::ssize(roles.batch) + 1;
  const ir::Shape features = ir::pick(v[2].shape(), ir::axis_range(last, v[2].rank()));
  v[2] = reshape(v[2], spliced(v[2].shape(), last, std::ssize(features), {product(features)}));
  const Value mixed = call.build(v);
  return reshape(mixed, spliced(mixed.shape(), last, 1, features));
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, Axis queries,
                 Axis keys, Axis width, const AttentionOptions& options, Where where) {
  const Attention call(query, key, value, options, where);
  const Roles roles = roles_of(call, queries, keys, width);
  const int place = call.site.position(query, width);
  const Names names = united(spliced(query.axes(), place, 1, roles.features), roles.batch);
  const Names computed = ir::joined(ir::joined(roles.batch, {queries}), roles.features);
  return make_tensor(call.operands(), names, where, [&](const Values& v) {
    return line_up(attend_by_name(call, roles, v), computed, names);
  });
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options, Where where) {
  const Attention call(query, key, value, options, where);
  for (const Input& x : {call.query, call.key, call.value}) {
    if (!x.names().empty()) {
      call.site.fail("{} is named: give the axes of the queries, the keys and the width", x.text());
    }
    if (x.tensor.rank() < 2) call.site.fail("{} must have two axes or more", x.text());
  }
  if (options.mask) require_mask_fits(call);
  return make_tensor(call.operands(), {}, where, [&](Values v) {
    v[1] = call.site.agree(call.query, query.rank() - 1, call.key, key.rank() - 1, v[1]);
    v[2] = call.site.agree(call.key, key.rank() - 2, call.value, value.rank() - 2, v[2]);
    return call.build(v);
  });
}

}  // namespace plait
