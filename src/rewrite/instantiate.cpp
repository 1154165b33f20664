#include "rewrite/instantiate.hpp"

#include <unordered_map>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"

namespace plait::rewrite {
namespace {

using ir::Value;
using Values = std::vector<Value>;

class Copier {
 public:
  explicit Copier(sym::Substitution substitution) : substitution_(std::move(substitution)) {}

  Values copy(const ir::Function& f, const Values& arguments, ir::Effects& effects) const {
    std::unordered_map<const ir::Node*, ir::NodePtr> copies;
    std::unordered_map<const ir::Node*, const Value*> given;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      given.emplace(f.parameters()[i].node.get(), &arguments[i]);
    }
    const auto copies_of = [&](Values values) {
      for (Value& value : values) {
        const ir::Node* node = value.node.get();
        value = value.as<ir::Parameter>() != nullptr ? *given.at(node)
                                                     : Value{copies.at(node), value.index};
      }
      return values;
    };
    for (const ir::NodePtr& node : f.nodes()) {
      if (node->as<ir::Parameter>() != nullptr) continue;
      copies.emplace(node.get(),
                     std::make_shared<const ir::Node>(changed(node->op()),
                                                      copies_of(node->operands()), node->origin()));
    }
    for (const ir::NodePtr& binder : f.effects().binders) {
      effects.binders.push_back(copies.at(binder.get()));
    }
    for (const ir::Check& check : f.effects().checks) {
      const ir::Check copy = {check.relation, changed(check.left), changed(check.right),
                              check.subject};
      if (copy.is_refuted()) throw Error(copy.failure());
      if (!copy.is_proved()) effects.checks.push_back(copy);
    }
    return copies_of(f.results());
  }

  template <class T>
  [[nodiscard]] T changed(T attribute) const {
    if (!substitution_.empty()) change(attribute);
    return attribute;
  }

 private:
  void change(ir::Op& op) const {
    const auto change_fields = [&](auto... fields) { (change(fields.value), ...); };
    std::visit([&](auto& attributes) { attributes.fields(attributes, change_fields); }, op);
    const bool may_be_skipped = is_control_flow(op);
    op = ir::with_regions(std::move(op), [&](const ir::Region& region) {
      return copy_region(*region, may_be_skipped);
    });
  }
  void change(ir::Expr& expr) const { expr = sym::substitute(expr, substitution_); }
  void change(ir::Symbol& symbol) const {
    symbol = changed(ir::Expr(symbol)).symbol().value_or(symbol);
  }
  void change(ir::Type& type) const { change(type.shape); }
  void change(ir::WindowAxis& axis) const {
    for (ir::Expr* expr : {&axis.kernel, &axis.stride, &axis.before, &axis.after, &axis.dilation}) {
      change(*expr);
    }
  }
  template <class T>
  void change(std::optional<T>& value) const {
    if (value) change(*value);
  }
  template <class T>
  void change(std::vector<T>& items) const {
    for (T& item : items) change(item);
  }
  /// The attributes that have no symbols of their own.
  template <class T>
    requires std::is_scalar_v<T> || std::is_same_v<T, std::string> || std::is_same_v<T, Array> ||
             std::is_same_v<T, ir::Attribute>
  void change(T& /*attribute*/) const {}
  template <class T>
  void change(std::shared_ptr<T>& /*shared*/) const {}

  /// A region that cannot fit the new extents is an error only if it runs.
  [[nodiscard]] ir::Region copy_region(const ir::Function& region, bool may_be_skipped) const {
    Values parameters;
    for (const Value& parameter : region.parameters()) {
      const ir::OriginScope scope(parameter.node->origin());
      parameters.push_back(ir::make(ir::Parameter{changed(parameter.type())}));
    }
    try {
      ir::Effects effects;
      Values results = copy(region, parameters, effects);
      return std::make_shared<const ir::Function>(parameters, results, std::move(effects));
    } catch (const Error& error) {
      if (!may_be_skipped) throw;
      sym::Substitution emptied = substitution_;
      for (const ir::Symbol& symbol : inner_symbols(region)) emptied[symbol] = 0;
      ir::Effects effects;
      Values results = ir::failure(Copier(emptied).changed(ir::types_of(region.results())),
                                   error.what(), effects);
      return std::make_shared<const ir::Function>(parameters, results, std::move(effects));
    }
  }

  sym::Substitution substitution_;
};

std::string subject_of(const ir::Function& f, std::size_t position) {
  const std::string& label = f.parameters()[position].node->origin().label;
  return message_prefix(ir::OriginScope::current()) +
         (label.empty() ? fmt::format("input {}", position) : fmt::format("input \"{}\"", label));
}

[[noreturn]] void reject(const ir::Function& f, std::size_t position, const ir::Type& expected,
                         const ir::Type& found) {
  fail("{}: expected {}, but got {}", subject_of(f, position), to_string(expected),
       to_string(found));
}

sym::Substitution bind_symbols(const ir::Function& f, const Values& arguments) {
  sym::Substitution substitution;
  for (const ir::NodePtr& binder : f.effects().binders) {
    for (const ir::Symbol& old : symbols_bound_by(*binder)) {
      substitution.emplace(old, ir::Symbol::bounded(old.name(), old.bounds(), old.likely()));
    }
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const ir::Type& type = f.parameters()[i].type();
    if (arguments[i].dtype() != type.dtype || arguments[i].rank() != type.rank()) {
      reject(f, i, type, arguments[i].type());
    }
    for (int axis = 0; axis < type.rank(); ++axis) {
      const std::optional<ir::Symbol> symbol = type.shape[axis].symbol();
      if (symbol) substitution.emplace(*symbol, arguments[i].shape()[axis]);
    }
  }
  std::erase_if(substitution, [](const auto& entry) { return entry.second == entry.first; });
  return substitution;
}

}  // namespace

Values splice(const ir::Function& f, const Values& arguments, ir::Effects& effects) {
  return Copier({}).copy(f, arguments, effects);
}

Values splice(const ir::Function& f, const Values& arguments, sym::Substitution substitution,
              ir::Effects& effects) {
  return Copier(std::move(substitution)).copy(f, arguments, effects);
}

ir::Op substitute(ir::Op op, sym::Substitution substitution) {
  return Copier(std::move(substitution)).changed(std::move(op));
}

Values instantiate(const ir::Function& f, const Values& arguments, ir::Effects& effects) {
  if (arguments.size() != f.parameters().size()) {
    fail("{}expected {} inputs, but got {}", message_prefix(ir::OriginScope::current()),
         f.parameters().size(), arguments.size());
  }
  const Copier copier(bind_symbols(f, arguments));
  Values fitted = arguments;
  for (std::size_t i = 0; i < fitted.size(); ++i) {
    const ir::Type expected = copier.changed(f.parameters()[i].type());
    if (expected == fitted[i].type()) continue;
    for (int axis = 0; axis < expected.rank(); ++axis) {
      const ir::Check check = {ir::Check::Relation::equal, fitted[i].shape()[axis],
                               expected.shape[axis],
                               fmt::format("{}: axis {}", subject_of(f, i), axis)};
      if (check.is_refuted()) reject(f, i, expected, fitted[i].type());
      if (!check.is_proved()) effects.checks.push_back(check);
    }
    fitted[i] = ir::reshape(fitted[i], expected.shape);
  }
  return copier.copy(f, fitted, effects);
}

}  // namespace plait::rewrite
