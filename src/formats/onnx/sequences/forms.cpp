#include "formats/onnx/sequences/forms.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/sequences/tensor_list.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

using Form = Forms::Form;

Form form_of(const Item& item, const Boundary& boundary) {
  Form form = {static_cast<Form::Kind>(item.content.index()), {}, item.is_present.has_value()};
  if (const auto* tensor = item.as<Value>()) form.layouts = {layout_of(*tensor)};
  if (const auto* tensor_list = item.as<TensorList>()) form.layouts = {tensor_list->layout};
  if (const auto* list = item.as<Values>()) {
    std::ranges::transform(*list, std::back_inserter(form.layouts), layout_of);
  }
  for (Layout& layout : form.layouts) {
    for (std::optional<Expr>& extent : layout.extents) {
      if (extent && !boundary.is_outer(*extent)) extent.reset();
    }
  }
  return form;
}

Form common_form(Form a, const Form& b) {
  using enum Form::Kind;
  if (a.kind == nothing || b.kind == nothing) {
    Form form = a.kind == nothing ? b : a;
    form.is_optional = form.kind != nothing;
    return form;
  }
  if ((a.kind == tensor) != (b.kind == tensor)) fail("a value is both a tensor and a sequence");
  a.is_optional = a.is_optional || b.is_optional;
  if (a.kind == b.kind && a.layouts.size() == b.layouts.size()) {
    std::ranges::transform(a.layouts, b.layouts, a.layouts.begin(), common_layout);
    return a;
  }
  const std::vector<Layout> all = ir::joined(a.layouts, b.layouts);
  Layout layout = all.front();
  for (const Layout& other : all) layout = common_layout(layout, other);
  return {tensor_list, {layout}, a.is_optional};
}

bool packs_alike(const Form& a, const Form& b) {
  return a.kind == b.kind && a.is_optional == b.is_optional &&
         (a.kind != Form::Kind::tensor_list || a.layouts == b.layouts);
}

Values packed_content(const Item& item, const Form& form) {
  if (form.kind == Form::Kind::tensor_list) {
    return tensor_list_of(item.is_absent() ? Item(Values{}) : item, form.layouts.front()).parts;
  }
  if (const auto* tensor = item.as<Value>()) return {*tensor};
  if (const auto* list = item.as<Values>()) return *list;
  Values stand_ins;
  for (const Layout& layout : form.layouts) {
    ir::Type type = {layout.dtype};
    for (const std::optional<Expr>& extent : layout.extents) {
      type.shape.push_back(extent.value_or(0));
    }
    stand_ins.push_back(ir::zeros(type));
  }
  return stand_ins;
}

}  // namespace

bool Boundary::is_outer(const Expr& extent) const {
  std::set<ir::Symbol> symbols;
  collect_symbols(extent, symbols);
  return symbols.empty() || *symbols.rbegin() < mark_;
}

Values failed_branch(std::vector<ir::Type> types, const Boundary& boundary, std::string fault,
                     ir::Effects& effects) {
  const auto is_inner = [&](const Expr& extent) { return !boundary.is_outer(extent); };
  for (ir::Type& type : types) std::ranges::replace_if(type.shape, is_inner, 0);
  effects = {};
  return ir::failure(std::move(types), std::move(fault), effects);
}

bool Forms::admit(const Items& items, const Boundary& boundary) {
  bool has_changed = false;
  for (std::size_t i = 0; i < items.size(); ++i) {
    const Form found = form_of(items[i], boundary);
    if (i == forms_.size()) {
      forms_.push_back(found);
      continue;
    }
    const Form common = common_form(forms_[i], found);
    has_changed = has_changed || !packs_alike(common, forms_[i]);
    forms_[i] = common;
  }
  return has_changed;
}

Values Forms::pack(const Items& items) const {
  Values values;
  for (std::size_t i = 0; i < forms_.size(); ++i) {
    const Item& item = items[i];
    if (forms_[i].is_optional) {
      values.push_back(item.is_present.value_or(ir::scalar(DType::boolean, !item.is_absent())));
    }
    std::ranges::move(packed_content(item, forms_[i]), std::back_inserter(values));
  }
  return values;
}

Items Forms::unpack(const Values& values) const {
  auto next = values.begin();
  const auto take_values = [&](std::ptrdiff_t count) {
    next += count;
    return Values(next - count, next);
  };
  Items items;
  for (const auto& [kind, layouts, is_optional] : forms_) {
    Item& item = items.emplace_back();
    if (is_optional) item.is_present = *next++;
    if (kind == Form::Kind::tensor) item.content = *next++;
    if (kind == Form::Kind::list) item.content = take_values(std::ssize(layouts));
    if (kind == Form::Kind::tensor_list) {
      item.content = TensorList{layouts.front(), take_values(is_ragged(layouts.front()) ? 2 : 1)};
    }
  }
  return items;
}

}  // namespace plait::onnx
