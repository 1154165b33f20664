#pragma once

#include <map>
#include <string>
#include <type_traits>

#include "ir/flatten.hpp"
#include "ir/function.hpp"
#include "ir/node_table.hpp"

namespace plait::rewrite {

/// Writes a function as a key: two give the same one just if they have the same nodes in the same
/// order, up to the choice of symbols. `Sink` derives from this and decides the rest. It has
/// `add_node` for a node's op and origin, `add_subject` for a check's, `add_new` for a symbol when
/// it is first met, and an `add` for an array and for a native function.
template <class Sink>
class FunctionFlattener : public ir::Flattener<Sink> {
 public:
  using ir::Flattener<Sink>::add;
  using ir::Flattener<Sink>::add_all;

  void add(const ir::Function& f) {
    ir::NodeTable<int> numbers;
    const auto add_values = [&](const std::vector<ir::Value>& values) {
      add(values.size());
      for (const ir::Value& value : values) add_all(numbers[*value.node], value.index);
    };
    add_all(f.parameters().size(), f.nodes().size());
    for (int number = 0; const ir::NodePtr& node : f.nodes()) {
      numbers[*node] = number++;
      sink().add_node(*node);
      add_values(node->operands());
    }
    add_values(f.results());
    add(f.effects().checks);
  }
  void add(const ir::Region& region) {
    add(region != nullptr);
    if (region != nullptr) add(*region);
  }
  void add(const ir::Check& check) {
    add_all(check.relation, check.left, check.right);
    sink().add_subject(check.subject);
  }
  void add(const ir::Expr& expr) { add_all(expr.offset(), expr.terms()); }
  void add(const sym::Term& term) { add_all(term.coefficient, term.factors); }
  void add(const sym::Atom& atom) {
    add_all(atom.kind, atom.left, atom.right);
    if (atom.symbol) add(*atom.symbol);
  }
  void add(const sym::Symbol& symbol) {
    const auto [entry, is_new] = symbols_.emplace(symbol, symbols_.size());
    add(entry->second);
    if (is_new) sink().add_new(symbol);
  }
  void add(const std::string& text) {
    add(text.size());
    key += text;
  }
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_pointer_v<T>
  void add(T value) {
    key.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  void add_elements(const Array& array) {
    if (array.bytes() > 0) key.append(static_cast<const char*>(array.data()), array.bytes());
  }

  std::string key;

 private:
  FunctionFlattener() = default;
  friend Sink;

  Sink& sink() { return static_cast<Sink&>(*this); }

  std::map<sym::Symbol, std::size_t> symbols_;
};

}  // namespace plait::rewrite
