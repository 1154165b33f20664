#pragma once

// How the templates of transforms.hpp reach the library. Nothing here is for direct use.

#include <plait/axis.hpp>
#include <plait/device.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait::detail {

using Tensors = std::vector<Tensor>;

/// A function with its arguments, seen as one from a list of tensors to a list of tensors.
class PLAIT_API FlatCall {
 public:
  FlatCall() = default;
  FlatCall(const FlatCall&) = delete;
  FlatCall& operator=(const FlatCall&) = delete;
  virtual ~FlatCall() = default;

  /// Runs the function on arguments that hold `tensors`, and sets `result`.
  virtual Tensors invoke(Tensors tensors) = 0;

  /// The tensors of the arguments. A path starts with the argument's position.
  [[nodiscard]] virtual NamedTensors named_arguments() const = 0;
  /// Throws, in the name of `transform`, if an argument holds a tensor with no value.
  void require_assigned(std::string_view transform, Where where) const;

  Leaves arguments;
  /// For each argument, the number of tensors up to its end.
  std::vector<std::size_t> ends;
  /// Differs between calls whose arguments differ in type.
  const void* type = nullptr;
  /// The function's result, less its tensors.
  std::shared_ptr<const void> result;
};

template <class F, class... Args>
class Call final : public FlatCall {
 public:
  using Result = std::decay_t<std::invoke_result_t<const F&, std::decay_t<const Args>...>>;

  explicit Call(const F& f, const Args&... values) : f_(f), values_(values...) {
    (ends.push_back(arguments.add(values).pointers().size()), ...);
    type = &type_tag;
  }

  Tensors invoke(Tensors tensors) override {
    const auto tree =
        std::make_shared<Result>(std::apply(f_, unflatten(Copies(values_), std::move(tensors))));
    Leaves leaves;
    Tensors results = leaves.add(*tree).tensors();
    leaves.clear();
    result = tree;
    return results;
  }

  [[nodiscard]] NamedTensors named_arguments() const override {
    return flatten_named(Copies(values_));
  }

  [[nodiscard]] Result rebuild(Tensors tensors) const {
    return unflatten(*static_cast<const Result*>(result.get()), std::move(tensors));
  }

 private:
  using Copies = std::tuple<std::decay_t<const Args>...>;

  static inline char type_tag = 0;

  const F& f_;
  std::tuple<const Args&...> values_;
};

/// A reference to a derivative rule over lists of tensors.
class FlatRule {
 public:
  template <class F>
  explicit FlatRule(const F& f)
      : rule_(&f),
        invoke_([](const void* rule, const Tensors& x, const Tensors& y, const Tensors& change) {
          return (*static_cast<const F*>(rule))(x, y, change);
        }) {}

  Tensors operator()(const Tensors& x, const Tensors& y, const Tensors& change) const {
    return invoke_(rule_, x, y, change);
  }

 private:
  const void* rule_;
  Tensors (*invoke_)(const void*, const Tensors&, const Tensors&, const Tensors&);
};

/// Whether a forwarded argument may be left without its tensors.
template <class Arg>
constexpr bool is_expiring = !std::is_reference_v<Arg> && !std::is_const_v<Arg>;

/// The traces and programs of one function. Copies share them.
class PLAIT_API JitCache {
 public:
  JitCache(std::vector<Axis> dynamic, Where where);

  /// `expiring` has an entry for each argument.
  Tensors run(FlatCall& call, std::initializer_list<bool> expiring) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

class PLAIT_API Pullback {
 public:
  Pullback(FlatCall& call, Where where);

  [[nodiscard]] const Tensors& values() const;
  Tensors operator()(const Tensors& cotangents) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

PLAIT_API std::pair<Tensors, Tensors> jvp(FlatCall& call, const Tensors& tangents, Where where);
PLAIT_API std::pair<Tensors, Tensors> value_and_grad(FlatCall& call, Where where);
PLAIT_API Tensors vmap(FlatCall& call, Axis axis, Where where);
PLAIT_API Tensors custom_jvp(FlatCall& call, FlatRule rule, Where where);
PLAIT_API Tensors custom_vjp(FlatCall& call, FlatRule rule, Where where);
PLAIT_API Tensors call_at(FlatCall& call, const Place& place, Where where);
PLAIT_API Size count_operations(FlatCall& call);

}  // namespace plait::detail
