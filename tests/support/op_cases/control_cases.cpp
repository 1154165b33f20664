#include "ir/control/control.hpp"
#include "ops/layers/activation.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;
using Values = std::vector<Value>;

Value is_less(const Value& a, const Value& b) { return compare(CompareOp::less, a, b); }
Value count_of(std::int64_t n) { return scalar(DType::i64, static_cast<double>(n)); }
Value exceeds(const Expr& size, std::int64_t n) { return is_less(count_of(n), from_extent(size)); }
Value total_of(const Value& x) { return reduce(BinaryOp::add, x, axis_range(0, x.rank())); }

void add_results(TrialBuilder& t, const Values& results) {
  for (const Value& result : results) t.result(result);
}

/// Runs `step` `count` times, as a While.
Values counted(const Expr& count, const Values& initial, const StepBuilder& step,
               Effects& effects) {
  const auto with_counter = [&](const Values& carried, Effects& inner) {
    const Value next = carried[1] + count_of(1);
    return joined({is_less(next, from_extent(count)), next}, step(rest_of(carried, 2), inner));
  };
  return rest_of(while_loop(joined({exceeds(count, 0), count_of(0)}, initial), std::nullopt,
                            with_counter, effects),
                 2);
}

/// Results that are computed, captured, constant and repeated.
void branches(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), t.size(1)});
  const Value weights = t.weights(dtype, {t.size(1), 20});
  const Value fixed = t.weights(dtype, {3});
  const auto yes = [&](Effects&) {
    const Value y = matmul(x, weights);
    return Values{y, x, fixed, y};
  };
  const auto no = [&](Effects&) {
    return Values{matmul(x + x, weights), x * x, fixed + fixed, zeros({dtype, {t.size(0), 20}})};
  };
  add_results(t, cond(exceeds(t.size(0), 1), yes, no, t.effects()));
}

/// Neither the check nor the index of the branch that is not taken may fail.
void untaken_branches(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0)});
  const auto fourth = [&](Effects&) { return Values{take(x, count_of(3), 0)}; };
  const auto never = [&](Effects& effects) { return failure({{dtype, {}}}, "taken", effects); };
  const auto sum = [&](Effects&) { return Values{total_of(x)}; };
  add_results(t, cond(exceeds(t.size(0), 3), fourth, sum, t.effects()));
  add_results(t, cond(exceeds(t.size(0), 99), never, sum, t.effects()));
  if (t.size(0).constant()) return;
  const auto tail = [&](Effects&) { return Values{total_of(slice(x, 0, 2, 2))}; };
  add_results(t, cond(exceeds(t.size(0), 3), tail, sum, t.effects()));
}

void branches_of_other_extents(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), 3});
  const auto twice = [&](Effects&) { return Values{concat({x, -x}, 0), concat({x, x}, 0)}; };
  const auto from_data = [&](Effects& effects) {
    const Symbol rows = Symbol::extent("rows");
    effects.binders.push_back(make_node(ToExtent{rows}, {from_extent(t.size(1))}));
    const Value y = positions({rows, 3}, 0, dtype);
    return Values{y, y + y};
  };
  for (const Value& condition : {exceeds(t.size(1), 2), exceeds(0, 2)}) {
    const Values chosen = cond(condition, twice, from_data, t.effects());
    add_results(t, {chosen[0], chosen[0] * chosen[1], total_of(chosen[1])});
  }
}

/// Carried values that swap, stay, repeat, and are read across their own writes.
void simultaneous_updates(TrialBuilder& t, DType dtype) {
  const auto square = [&] { return t.input(dtype, {t.size(1), t.size(1)}); };
  const auto step = [&](const Values& x, Effects&) {
    const Value turned = permute(x[2], {1, 0});
    return Values{x[1], x[0] + x[1], turned, x[3], turned, x[5] + x[3] + x[4]};
  };
  add_results(t, counted(t.size(0), {square(), square(), square(), square(), square(), square()},
                         step, t.effects()));
}

void scalar_loops(TrialBuilder& t, DType dtype) {
  const Value table = t.input(dtype, {t.size(0) + 1});
  const auto step = [&](const Values& x, Effects& effects) {
    const Value entry = take(table, x[2], 0);
    const Values next = cond(
        is_less(entry, x[0]), [&](Effects&) { return Values{x[0] - entry}; },
        [&](Effects& inner) {
          return counted(
              2, {x[0]}, [&](const Values& y, Effects&) { return Values{y[0] + entry}; }, inner);
        },
        effects);
    return Values{x[1], next[0], x[2] + count_of(1)};
  };
  add_results(t, counted(t.size(0), {t.input(dtype, {}), t.input(dtype, {}), count_of(0)}, step,
                         t.effects()));
  for (const bool reverse : {false, true}) {
    const auto add = [&](const Values& x, Effects&) {
      return Values{x[0] + x[1] * cast(x[2], dtype), x[0]};
    };
    add_results(t, scan({t.input(dtype, {1})},
                        {{t.input(dtype, {t.size(0), 1}), iota(t.size(0))}, t.size(0), reverse},
                        add, t.effects()));
  }
}

void bounded_loops(TrialBuilder& t, DType dtype) {
  const auto step = [&](const Values& x, Effects&) { return Values{x[0], x[1] + x[1]}; };
  for (const Shape& shape : {Shape{}, Shape{t.size(1)}}) {
    t.result(while_loop({exceeds(t.size(1), 0), t.input(dtype, shape)}, t.size(0) - 1, step,
                        t.effects())[1]);
  }
}

/// Values that grow at their end, in their middle and at their start, and that shrink.
void changing_extents(TrialBuilder& t, DType dtype) {
  const Value row = t.input(dtype, {1, 3});
  const auto step = [&](const Values& x, Effects&) {
    const Value fresh =
        row + total_of(x[1]) * like(row, 0) + cast(from_extent(x[0].shape()[0]), dtype);
    return Values{concat({x[0], fresh}, 0), concat({x[1], permute(fresh, {1, 0})}, 1),
                  concat({fresh, x[2]}, 0), slice(x[3], 0, 0, floor_div(x[3].shape()[0], 2))};
  };
  const Values last = counted(t.size(0),
                              {t.input(dtype, {t.size(1), 3}), t.input(dtype, {3, t.size(1)}),
                               zeros({dtype, {0, 3}}), t.input(dtype, {21})},
                              step, t.effects());
  add_results(t, joined(last, {matmul(last[0], last[1])}));

  const auto grow = [&](const Values& x, Effects&) {
    return Values{concat({x[0], x[1]}, 0), total_of(x[0])};
  };
  add_results(t, scan({t.input(dtype, {t.size(1)})}, {{t.input(dtype, {t.size(0), 2})}, t.size(0)},
                      grow, t.effects()));
}

void recurrences(TrialBuilder& t, DType dtype) {
  const Value inputs = t.input(dtype, {t.size(0), t.size(1), 20});
  for (const bool reverse : {false, true}) {
    const Value weights = reverse ? t.input(dtype, {20, 20}) : t.weights(dtype, {20, 20});
    const auto step = [&](const Values& x, Effects&) {
      const Value sums = matmul(x[0], permute(weights, {1, 0})) + x[1];
      const Value next = binary(BinaryOp::min, ops::relu(sums), like(sums, 3));
      return Values{next, next, x[0]};
    };
    add_results(t, scan({t.input(dtype, {t.size(1), 20})}, {{inputs}, t.size(0), reverse}, step,
                        t.effects()));
  }
}

void nested_loops(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), t.size(1), 5});
  const Value offset = t.input(dtype, {5});
  const auto outer = [&](const Values& plane, Effects& effects) {
    const auto inner = [&](const Values& row, Effects& innermost) {
      const Values next = cond(
          is_less(total_of(row[1]), like(x, 0)), [&](Effects&) { return Values{row[0] + offset}; },
          [&](Effects&) { return Values{row[0] - row[1]}; }, innermost);
      return Values{next[0], next[0] * row[1]};
    };
    const Values rows = scan({plane[0]}, {{plane[2]}, t.size(1)}, inner, effects);
    const auto repeat = [&](const Values& list, Effects&) {
      return Values{concat({list[0], rows[0]}, 0)};
    };
    return Values{rows[0], counted(t.size(1), {plane[1]}, repeat, effects)[0], rows[1]};
  };
  add_results(t, scan({offset, offset}, {{x}, t.size(0)}, outer, t.effects()));
}

/// A C function that reverses its operand's elements and counts them, alone and in a loop.
void native_calls(TrialBuilder& t, DType dtype) {
  const auto native = std::make_shared<const Native>([](const auto& operands, auto& results) {
    const Array& x = operands[0];
    for (std::int64_t i = 0; i < x.size(); ++i)
      set_element(results[0], i, element(x, x.size() - 1 - i));
    set_element(results[1], 0, Scalar::from_integer(DType::i64, x.shape().back()));
  });
  const auto call = [&](const Value& x) {
    return results_of(make_node(Custom{"reverse", {x.type(), {DType::i64, {}}}, native}, {x}));
  };
  const Value x = t.input(dtype, {t.size(0), t.size(1)});
  add_results(t, call(permute(x, {1, 0})));
  const auto step = [&](const Values& y, Effects&) { return Values{call(y[0] + x)[0]}; };
  add_results(t, counted(t.size(0), {x}, step, t.effects()));
}

}  // namespace

std::vector<OpCase> control_cases() {
  const std::vector<DType> dtypes = {DType::f32, DType::i32};
  const std::vector<Sizes> sizes = {{5, 3}, {1, 1}, {0, 2}, {2, 0}, {4, 17}};
  return {
      {"branches", dtypes, sizes, branches},
      {"untaken_branches", dtypes, sizes, untaken_branches},
      {"branches_of_other_extents", only_f32(), sizes, branches_of_other_extents},
      {"simultaneous_updates", dtypes, sizes, simultaneous_updates},
      {"scalar_loops", {DType::f32, DType::f16, DType::i64}, sizes, scalar_loops},
      {"bounded_loops", dtypes, sizes, bounded_loops},
      {"changing_extents", only_f32(), joined(sizes, {{40, 1}}), changing_extents},
      {"recurrences", only_f32(), sizes, recurrences},
      {"nested_loops", only_f32(), sizes, nested_loops},
      {"native_calls", dtypes, sizes, native_calls},
  };
}

}  // namespace plait::test
