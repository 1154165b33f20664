#include "tensors/transforms/call.hpp"

namespace plait::python {

TreeCall::TreeCall(nb::handle f, nb::handle values) : f_(f), values_(values) {
  arguments.add(values_.tensors);
}

Tree TreeCall::apply(const Tensors& tensors) const {
  const nb::object values = values_.skeleton.rebuild(tensors);
  if (PyTuple_Check(values.ptr())) return Tree(f_(*values));
  auto keywords = nb::borrow<nb::dict>(values);
  nb::list positional;
  for (int i = 0; keywords.contains(i); ++i) positional.append(keywords.attr("pop")(i));
  return Tree(f_(*positional, **keywords));
}

Tensors TreeCall::invoke(Tensors tensors) {
  const nb::gil_scoped_acquire locked;
  Tree tree = apply(tensors);
  result = share_with_library(std::move(tree.skeleton));
  return std::move(tree.tensors);
}

NamedTensors TreeCall::named_arguments() const {
  const nb::gil_scoped_acquire locked;
  return values_.named_tensors();
}

const Skeleton& TreeCall::result_skeleton() const {
  return *static_cast<const Skeleton*>(result.get());
}

nb::object all_arguments(const nb::tuple& positional, const nb::dict& keywords) {
  if (keywords.empty()) return positional;
  nb::dict all;
  for (const nb::handle value : positional) all[nb::int_(all.size())] = value;
  all.update(keywords);
  return all;
}

}  // namespace plait::python
