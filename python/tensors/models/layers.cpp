// What the layers of plait.nn do. Each is a dataclass with the fields of its C++ struct, which is
// put together anew for each call.

#include <plait/nn.hpp>

#include <string_view>

#include "tensors/convert.hpp"

namespace plait::python {
namespace {

using Layer = Hinted<"object">;
using Key = const Tensor&;

template <class T>
concept HasFields = requires(T value) { value.plait_fields(); };

/// Calls `visit` with the name and the place of each member that `PLAIT_FIELDS` lists.
template <HasFields T, class Visit>
void visit_fields(T& value, const Visit& visit) {
  std::string_view names = T::plait_field_names();
  const auto next_name = [&] {
    names.remove_prefix(names.find_first_not_of(", "));
    std::string name(names.substr(0, names.find(',')));
    names.remove_prefix(name.size());
    return name;
  };
  std::apply([&](auto&... field) { (visit(next_name(), field), ...); }, value.plait_fields());
}

template <class T>
void read_into(T& place, const std::string& name, nb::handle value) {
  if constexpr (std::is_same_v<T, Sizes>) {
    const std::optional<Size> single = parse<Size>(value);
    single ? void(place = *single) : read_into(place.values, name, value);
  } else if constexpr (HasFields<T>) {
    visit_fields(place, [&](const std::string& field, auto& member) {
      read_into(member, field, nb::getattr(value, field.c_str()));
    });
  } else if constexpr (std::is_same_v<T, Tensor>) {
    place = require_tensor("the layer's " + name, value);
  } else if constexpr (requires { place.has_value(); }) {
    if (!value.is_none()) read_into(place.emplace(), name, value);
  } else if (!nb::try_cast(value, place)) {
    fail_type("the layer's " + name + " cannot be " + nb::repr(value).c_str());
  }
}

template <class T>
T struct_of(nb::handle value) {
  T result;
  read_into(result, "state", value);
  return result;
}

template <HasFields T>
void write_fields(nb::handle object, T value);

/// An instance of a class of plait.nn, made without its `__init__`.
template <class T>
nb::object instance_of(const char* name, const T& value) {
  const nb::object type = nb::module_::import_("plait.nn").attr(name);
  nb::object object = type.attr("__new__")(type);
  write_fields(object, value);
  return object;
}

nb::object object_of(const nn::Linear& value) { return instance_of("Linear", value); }
nb::object object_of(const ConvOptions& value) { return instance_of("ConvOptions", value); }
nb::object object_of(const nn::LSTM::State& value) { return instance_of("LSTMState", value); }
nb::object object_of(const Sizes& sizes) { return nb::tuple(nb::cast(sizes.values)); }
template <class T>
nb::object object_of(const T& value) {
  return nb::cast(value, nb::rv_policy::copy);
}

template <HasFields T>
void write_fields(nb::handle object, T value) {
  visit_fields(value, [&](const std::string& name, const auto& member) {
    nb::setattr(object, name.c_str(), object_of(member));
  });
}

nn::Bias bias_if(bool wanted) { return wanted ? nn::Bias::yes : nn::Bias::no; }

template <class T>
void define_call(nb::module_& module, const std::string& name) {
  module.def(name.c_str(),
             [](const Layer& layer, const Tensor& x) { return struct_of<T>(layer)(x); });
}

template <class T>
void define_norm(nb::module_& module, const std::string& name) {
  module.def(("init_" + name).c_str(),
             [](const Layer& layer, const Dim& features) { write_fields(layer, T(features)); });
  define_call<T>(module, name);
}

/// For a layer that maps some features to others.
template <class T>
void define_init(nb::module_& module, const std::string& name) {
  module.def(("init_" + name).c_str(),
             [](const Layer& layer, Key key, const Dim& from, const Dim& to, bool bias) {
               write_fields(layer, T(key, from, to, bias_if(bias)));
             });
}

template <class T>
void define_recurrent(nb::module_& module, const std::string& name) {
  using State = typename T::State;
  define_init<T>(module, name);
  module.def(
      name.c_str(),
      [](const Layer& layer, const Tensor& x, const AxisRef& time, const Layer& initial,
         const std::optional<Tensor>& lengths, bool reverse) -> Hinted<"tuple[Any, Any]"> {
        const auto [outputs, last] = struct_of<T>(layer)(
            x, time, {struct_of<std::optional<State>>(initial), lengths, reverse});
        return nb::make_tuple(object_of(outputs), object_of(last));
      },
      "layer"_a, "x"_a, "time"_a, "initial"_a.none(), "lengths"_a.none(), "reverse"_a);
  module.def(
      (name + "_step").c_str(),
      [](const Layer& layer, const Tensor& x, const Layer& state) -> Hinted<"Any"> {
        return object_of(struct_of<T>(layer).step(x, struct_of<std::optional<State>>(state)));
      },
      "layer"_a, "x"_a, "state"_a.none());
}

Tensor train_batch_norm(const Layer& layer, const Tensor& x) {
  auto norm = struct_of<nn::BatchNorm>(layer);
  Tensor y = norm.train(x);
  layer.attr("running_mean") = object_of(norm.running_mean);
  layer.attr("running_var") = object_of(norm.running_var);
  return y;
}

Tensor attend(const Layer& layer, const Tensor& x, const AxisRef& time,
              const std::optional<Tensor>& memory, const AxisRef& memory_time, bool causal,
              const std::optional<Tensor>& mask, std::optional<double> scale) {
  const auto heads = struct_of<nn::MultiHeadAttention>(layer);
  const AttentionOptions options = {causal, mask, scale};
  return memory ? heads(x, time, *memory, memory_time, options) : heads(x, time, options);
}

}  // namespace

void define_layers(nb::module_& module) {
  define_init<nn::Linear>(module, "linear");
  define_call<nn::Linear>(module, "linear");
  module.def("init_conv", [](const Layer& layer, Key key, const Shape& kernel, const Dim& from,
                             const Dim& to, const Layer& options, bool bias) {
    write_fields(layer,
                 nn::Conv(key, kernel, from, to, struct_of<ConvOptions>(options), bias_if(bias)));
  });
  define_call<nn::Conv>(module, "conv");
  module.def("init_embedding",
             [](const Layer& layer, Key key, const Dim& entries, const Dim& features) {
               write_fields(layer, nn::Embedding(key, entries, features));
             });
  define_call<nn::Embedding>(module, "embedding");

  define_norm<nn::LayerNorm>(module, "layer_norm");
  define_norm<nn::RMSNorm>(module, "rms_norm");
  define_norm<nn::BatchNorm>(module, "batch_norm");
  module.def("train_batch_norm", train_batch_norm);
  module.def(
      "dropout",
      [](double rate, const Tensor& x, const std::optional<Tensor>& key) {
        return nn::Dropout{rate}(x, key);
      },
      "rate"_a, "x"_a, "key"_a.none());

  module.def("init_attention",
             [](const Layer& layer, Key key, const Dim& features, std::int64_t heads, bool bias) {
               write_fields(layer, nn::MultiHeadAttention(key, features, heads, bias_if(bias)));
             });
  module.def("attention", attend, "layer"_a, "x"_a, "time"_a, "memory"_a.none(), "memory_time"_a,
             "causal"_a, "mask"_a.none(), "scale"_a.none());

  define_recurrent<nn::RNN>(module, "rnn");
  define_recurrent<nn::GRU>(module, "gru");
  define_recurrent<nn::LSTM>(module, "lstm");
}

}  // namespace plait::python
