// An entry is its table of symbols, and then the fields of `Entry`.

#include "driver/cache/entry.hpp"

#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "sym/parse.hpp"

namespace plait::driver::cache {
namespace {

using schedule::Failure;

template <class T, class Kind>
concept Of = std::same_as<std::remove_const_t<T>, Kind>;
template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T>;

// What is stored of each struct. The structured bindings stop compiling when one gains a field, so
// none can be forgotten.

auto stored_fields(Of<Entry> auto& entry) {
  auto& [stages, lines] = entry;
  auto& [prepare, run, routes, facts] = stages;
  auto& [prepared, kept, unpackings] = routes;
  return std::tie(prepare, run, prepared, kept, unpackings, facts, lines);
}
auto stored_fields(Of<optimize::Unpacking> auto& unpacking) {
  auto& [weight, packed, steps] = unpacking;
  return std::tie(weight, packed, steps);
}
auto stored_fields(Of<optimize::UnpackStep> auto& step) {
  auto& [bit_places, flipped_bits, offset, extents, strides] = step;
  return std::tie(bit_places, flipped_bits, offset, extents, strides);
}
auto stored_fields(Of<ir::Fact> auto& fact) {
  auto& [position, question, answer] = fact;
  auto& [kind, width, axis] = question;
  return std::tie(position, kind, width, axis, answer);
}
auto stored_fields(Of<Compiled> auto& compiled) {
  auto& [parameters, result_types, schedule, code, gpu] = compiled;
  return std::tie(parameters, result_types, schedule, code.files, gpu);
}
auto stored_fields(Of<GpuCompiled> auto& gpu) {
  auto& [device, index, tf32, code, unread] = gpu;
  auto& [image, kernels, can_fail] = code;
  return std::tie(device, index, tf32, image, kernels, can_fail, unread);
}
auto stored_fields(Of<runtime::GpuKernel> auto& kernel) {
  auto& [name, group_size, buffers, integers] = kernel;
  return std::tie(name, group_size, buffers, integers);
}
auto stored_fields(Of<schedule::Schedule> auto& schedule) {
  auto& [loops, constants, bound_symbols, failures, sites, unread_from, natives, in_place, caches,
         footprint] = schedule;
  return std::tie(constants, bound_symbols, failures, sites, unread_from, in_place, caches,
                  footprint);
}
auto stored_fields(Of<schedule::Footprint> auto& footprint) {
  auto& [slot_bytes, threads, checks, obstacle] = footprint;
  return std::tie(slot_bytes, threads, checks, obstacle);
}
auto stored_fields(Of<schedule::Site> auto& site) {
  auto& [name, result, operations] = site;
  return std::tie(name, result, operations);
}
auto stored_fields(Of<schedule::InPlace> auto& pair) {
  auto& [parameter, result, needs_undo] = pair;
  return std::tie(parameter, result, needs_undo);
}
auto stored_fields(Of<schedule::Cache> auto& cache) {
  auto& [parameter, result, is_in_place, is_given_up, needs_undo, growing_axis] = cache;
  return std::tie(parameter, result, is_in_place, is_given_up, needs_undo, growing_axis);
}
auto stored_fields(Of<ir::Check> auto& check) {
  auto& [relation, left, right, subject] = check;
  return std::tie(relation, left, right, subject);
}
auto stored_fields(Of<ir::Type> auto& type) {
  auto& [dtype, shape] = type;
  return std::tie(dtype, shape);
}
auto stored_fields(Of<Failure> auto& failure) {
  auto& [cause, prefix] = failure;
  return std::tie(cause, prefix);
}
auto stored_fields(Of<Failure::OutOfBounds> auto& cause) { return std::tie(cause.symbol); }
auto stored_fields(Of<Failure::TooLarge> auto& cause) { return std::tie(cause.result); }
auto stored_fields(Of<Failure::BadIndex> auto& cause) {
  return std::tie(cause.extent, cause.is_unsigned);
}

template <class T>
concept Record = requires(T& value) { stored_fields(value); };

class EntryWriter {
 public:
  template <class... Items>
  void write(const Items&... items) {
    (put(items), ...);
  }

  /// In the order of their making, which decides the order of terms.
  [[nodiscard]] const std::set<sym::Symbol>& symbols() const { return symbols_; }
  static std::string identifier(const sym::Symbol& symbol) {
    return "s" + std::to_string(symbol.id());
  }

  std::string fields;

 private:
  void put(Number auto value) {
    fields.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
  void put(const Record auto& record) {
    std::apply([this](const auto&... all) { this->write(all...); }, stored_fields(record));
  }
  void put(const std::string& text) {
    put(text.size());
    fields += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::optional<T>& item) {
    put(item.has_value());
    if (item) put(*item);
  }
  template <class... Cases>
  void put(const std::variant<Cases...>& choice) {
    put(choice.index());
    std::visit([this](const auto& chosen) { this->write(chosen); }, choice);
  }
  void put(const sym::Symbol& symbol) {
    symbols_.insert(symbol);
    put(identifier(symbol));
  }
  void put(const sym::Expr& expr) {
    collect_symbols(expr, symbols_);
    put(to_string(expr, identifier));
  }
  void put(const ir::Value& parameter) { write(parameter.node->origin().label, parameter.type()); }
  void put(const Array& array) {
    write(array.dtype(), array.shape());
    if (array.size() > 0) fields.append(static_cast<const char*>(array.data()), array.bytes());
  }

  std::set<sym::Symbol> symbols_;
};

class EntryReader {
 public:
  explicit EntryReader(std::string_view bytes) : rest_(bytes) {
    for (auto count = next<std::size_t>(); count > 0; --count) {
      const auto identifier = next<std::string>();
      const auto name = next<std::string>();
      const sym::Bounds bounds = {next<std::int64_t>(), next<std::int64_t>()};
      symbols_.emplace(identifier, sym::Symbol::bounded(name, bounds, next<std::int64_t>()));
    }
  }

  template <class T>
  T next() {
    if constexpr (std::same_as<T, sym::Symbol>) {
      return symbols_.at(next<std::string>());
    } else if constexpr (std::same_as<T, Failure::OutOfBounds>) {
      return {next<sym::Symbol>()};
    } else {
      T value = {};
      get(value);
      return value;
    }
  }

 private:
  void get(Number auto& value) {
    take(sizeof(value)).copy(reinterpret_cast<char*>(&value), sizeof(value));
  }
  void get(Record auto& record) {
    std::apply([this](auto&... fields) { (this->get(fields), ...); }, stored_fields(record));
  }
  void get(std::string& text) { text = take(next<std::size_t>()); }
  template <class T>
  void get(std::optional<T>& item) {
    if (next<bool>()) item = next<T>();
  }
  template <class T>
  void get(std::vector<T>& items) {
    for (auto count = next<std::size_t>(); count > 0; --count) items.push_back(next<T>());
  }
  template <class... Cases>
  void get(std::variant<Cases...>& choice) {
    auto cases_to_skip = next<std::size_t>();
    ((cases_to_skip-- == 0 ? void(choice = next<Cases>()) : void()), ...);
  }
  void get(sym::Expr& expr) {
    expr = sym::parse(next<std::string>(),
                      [this](std::string_view name) { return symbols_.at(std::string(name)); });
  }
  void get(ir::Value& parameter) {
    auto label = next<std::string>();
    parameter = ir::parameter(std::move(label), next<ir::Type>());
  }
  void get(Array& array) {
    const auto dtype = next<DType>();
    const auto shape = next<std::vector<std::int64_t>>();
    const std::size_t bytes = Array::view(dtype, shape, nullptr).bytes();
    array = Array::view(dtype, shape, take(bytes).data()).copy();
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) fail("an entry of the cache ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view rest_;
  std::map<std::string, sym::Symbol> symbols_;
};

}  // namespace

std::string encode(const Entry& entry) {
  EntryWriter contents;
  contents.write(entry);
  EntryWriter table;
  table.write(contents.symbols().size());
  for (const sym::Symbol& symbol : contents.symbols()) {
    table.write(EntryWriter::identifier(symbol), symbol.name(), symbol.bounds().lowest,
                symbol.bounds().highest, symbol.likely());
  }
  return table.fields + contents.fields;
}

Entry decode(std::string_view bytes) { return EntryReader(bytes).next<Entry>(); }

}  // namespace plait::driver::cache
