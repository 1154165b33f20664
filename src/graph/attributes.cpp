#include "graph/attributes.hpp"

#include <algorithm>
#include <array>

#include "base/overloaded.hpp"
#include "graph/handles.hpp"
#include "tensor/make.hpp"

namespace plait::graph {
namespace {

constexpr auto attribute_kinds = std::to_array<std::string_view>(
    {"an integer", "a real", "a text", "a size", "a list of integers", "a list of reals",
     "a list of texts", "a list of sizes", "a dtype", "an array"});
static_assert(attribute_kinds.size() == std::variant_size_v<Attribute>);

Attribute numbers_in(const Array& array) {
  const std::size_t rank = array.shape().size();
  const auto one_or_all = [&](auto list) { return rank == 0 ? Attribute(list[0]) : list; };
  if (rank > 1) return array;
  if (array.dtype() == DType::i64) return one_or_all(array.to_vector<std::int64_t>());
  if (array.dtype() == DType::f64) return one_or_all(array.to_vector<double>());
  if (array.dtype() != DType::f32) return array;
  const std::vector<float> narrow = array.to_vector<float>();
  return one_or_all(std::vector<double>(narrow.begin(), narrow.end()));
}

/// Turns each type of field into attributes.
struct FieldReader {
  Attributes attributes;

  void add(const char* name, std::integral auto value) {
    attributes.set(name, static_cast<std::int64_t>(value));
  }
  void add(const char* name, const ir::AxisList& axes) {
    attributes.set(name, std::vector<std::int64_t>(axes.begin(), axes.end()));
  }
  void add(const char* name, const ir::Expr& value) {
    attributes.set(name, tensor::to_size(value));
  }
  void add(const char* name, const ir::Shape& values) { attributes.set(name, sizes_of(values)); }
  void add(const char* name, const std::vector<ir::Symbol>& symbols) {
    if (!symbols.empty()) add(name, ir::Shape(symbols.begin(), symbols.end()));
  }
  void add(const char* name, DType dtype) { attributes.set(name, dtype); }
  void add(const char* name, const Array& array) { attributes.set(name, array); }
  template <class Kind>
    requires std::is_enum_v<Kind>
  void add(const char* name, Kind kind) {
    attributes.set(name, std::string(to_string(kind)));
  }
  template <class T>
  void add(const char* name, const std::optional<T>& value) {
    if (value) add(name, *value);
  }

  /// The lists have the names of `ConvOptions`.
  void add(const char* /*name*/, const ir::Window& window) {
    const auto add_list = [&](const char* name, ir::Expr ir::WindowAxis::* member) {
      ir::Shape list;
      list.reserve(window.size());
      for (const ir::WindowAxis& axis : window) list.push_back(axis.*member);
      add(name, list);
    };
    add_list("kernel", &ir::WindowAxis::kernel);
    add_list("stride", &ir::WindowAxis::stride);
    add_list("padding", &ir::WindowAxis::before);
    add_list("padding_after", &ir::WindowAxis::after);
    add_list("dilation", &ir::WindowAxis::dilation);
  }

  // A composite's kind, types and regions have queries of their own.
  void add(std::string_view name, const std::string& text) {
    if (name != "kind") attributes.set(std::string(name), text);
  }
  void add(const char* /*name*/, const ir::Type& /*type*/) {}
  void add(const char* /*name*/, const std::vector<ir::Type>& /*types*/) {}
  void add(const char* /*name*/, const ir::Region& /*region*/) {}
};

}  // namespace

const Attribute& Attributes::find(std::string_view name, const Attribute& like) const {
  const auto found = items_.find(name);
  if (found == items_.end()) fail("there is no attribute \"{}\"", name);
  if (found->second.index() != like.index()) {
    fail("the attribute \"{}\" is {}, not {}", name, attribute_kinds.at(found->second.index()),
         attribute_kinds.at(like.index()));
  }
  return found->second;
}

Attributes attributes_of(const ir::Op& op) {
  const auto read = Overloaded{
      [](const ir::Custom& custom) { return attributes_of(custom.attributes); },
      [](const auto& other) {
        FieldReader reader;
        other.fields(other, [&](auto... fields) { (reader.add(fields.name, fields.value), ...); });
        return reader.attributes;
      },
  };
  return std::visit(read, op);
}

Attributes attributes_of(const ir::Attributes& settings) {
  const auto convert = Overloaded{
      [](const Array& array) { return numbers_in(array); },
      [](const auto& texts) { return Attribute(texts); },
  };
  Attributes attributes;
  for (const auto& [name, value] : settings) attributes.set(name, std::visit(convert, value));
  return attributes;
}

ir::Attributes settings_of(const Attributes& attributes) {
  using Setting = decltype(ir::Attribute::value);
  ir::Attributes settings;
  for (const auto& item : attributes) {
    const auto convert = [&]<class T>(const T& value) -> Setting {
      if constexpr (std::is_arithmetic_v<T>) {
        return Array::from<T>({value}, {});
      } else if constexpr (std::is_same_v<T, std::vector<std::int64_t>> ||
                           std::is_same_v<T, std::vector<double>>) {
        return Array::from(value, {std::ssize(value)});
      } else if constexpr (std::is_convertible_v<T, Setting>) {
        return value;
      } else {
        fail("the attribute \"{}\" is {}, which a C function cannot take", item.first,
             attribute_kinds.at(item.second.index()));
      }
    };
    settings.push_back({item.first, std::visit(convert, item.second)});
  }
  return settings;
}

}  // namespace plait::graph
