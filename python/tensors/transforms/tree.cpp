#include "tensors/transforms/tree.hpp"

#include <algorithm>

namespace plait::python {
namespace {

using NodeKind = Skeleton::Kind;
using Node = Skeleton::Node;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

bool is_plain(nb::handle value) {
  PyObject* const object = value.ptr();
  return value.is_none() || PyBool_Check(object) || PyLong_CheckExact(object) ||
         PyFloat_CheckExact(object) || PyUnicode_CheckExact(object);
}

/// The names of a dataclass's fields, as the keys of a dict; None for any other type.
nb::handle fields_of(nb::handle type) {
  static const nb::handle known = nb::dict().release();
  if (PyObject* fields = PyDict_GetItem(known.ptr(), type.ptr())) return fields;
  if (!nb::hasattr(type, "__dataclass_fields__")) return nb::none();
  nb::dict names;
  for (const nb::handle field : nb::module_::import_("dataclasses").attr("fields")(type)) {
    names[field.attr("name")] = nb::none();
  }
  known[type] = names;
  return names;
}

/// The fields that an instance has, then whatever else it was given, as by `__post_init__`.
nb::tuple attributes_of(nb::handle value, nb::handle fields) {
  nb::list names;
  for (const nb::handle name : fields) {
    if (nb::hasattr(value, name)) names.append(name);
  }
  if (const nb::object own = nb::getattr(value, "__dict__", nb::none()); !own.is_none()) {
    for (const nb::handle name : own) {
      if (PyDict_Contains(fields.ptr(), name.ptr()) == 0) names.append(name);
    }
  }
  return nb::tuple(names);
}

class Flattener {
 public:
  Flattener(Tree& tree, const Skeleton* like) : tree_(tree), like_(like) {}

  void visit(nb::handle value, int depth = 0) {
    constexpr int deepest = 200;
    if (depth > deepest) fail("the tree contains itself, or is more than 200 deep");
    const nb::handle type = value.type();
    if (type.is(tensor_type_)) {
      add_tensor(nb::cast<const Tensor&>(value), nb::borrow(value));
    } else if (is_plain(value)) {
      add({NodeKind::setting, nb::borrow(value)});
    } else if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
      visit_sequence(value, depth);
    } else if (PyDict_Check(value.ptr())) {
      visit_dict(value, depth);
    } else if (const nb::handle fields = fields_of(type); !fields.is_none()) {
      const nb::tuple names = in_order(attributes_of(value, fields));
      add({NodeKind::dataclass, nb::borrow(type), names, {}, names.size()});
      for (const nb::handle name : names) visit(nb::getattr(value, name), depth + 1);
    } else if (is_numpy(value) || nb::hasattr(type, "__dlpack__")) {
      add_tensor(copy_to_tensor(value), {});
    } else {
      add({NodeKind::setting, nb::borrow(value)});
    }
  }

 private:
  void add(Node node) { tree_.skeleton.nodes.push_back(std::move(node)); }

  void add_tensor(Tensor tensor, nb::object holder) {
    add({NodeKind::tensor});
    tree_.tensors.push_back(std::move(tensor));
    tree_.holders.push_back(std::move(holder));
  }

  void visit_sequence(nb::handle value, int depth) {
    const nb::tuple items(value);
    Node node = {NodeKind::sequence, nb::borrow(value.type()), {}, {}, items.size()};
    if (!PyTuple_CheckExact(value.ptr()) && !PyList_CheckExact(value.ptr()) &&
        nb::hasattr(value, "_fields")) {
      node.kind = NodeKind::named_tuple;
      node.keys = nb::tuple(value.attr("_fields"));
    }
    add(std::move(node));
    for (const nb::handle item : items) visit(item, depth + 1);
  }

  void visit_dict(nb::handle value, int depth) {
    const nb::tuple keys = in_order(nb::tuple(value));
    nb::object prototype;
    if (!PyDict_CheckExact(value.ptr())) {
      prototype = nb::module_::import_("copy").attr("copy")(value);
      prototype.attr("clear")();
    }
    add({NodeKind::dict, nb::borrow(value.type()), keys, prototype, keys.size()});
    for (const nb::handle key : keys) visit(nb::object(value[key]), depth + 1);
  }

  /// The keys of the next node.
  [[nodiscard]] nb::tuple in_order(nb::tuple keys) const {
    const std::size_t place = tree_.skeleton.nodes.size();
    if (like_ == nullptr || place >= like_->nodes.size()) return keys;
    const nb::object& model = like_->nodes[place].keys;
    if (!model.is_valid() || !nb::set(model).equal(nb::set(nb::handle(keys)))) return keys;
    return nb::borrow<nb::tuple>(model);
  }

  Tree& tree_;
  const Skeleton* like_;
  const nb::handle tensor_type_ = nb::type<Tensor>();
};

nb::object build(const Node*& next, const Tensor*& tensor) {
  const Node& node = *next++;
  if (node.kind == NodeKind::tensor) return nb::cast(*tensor++, nb::rv_policy::copy);
  if (node.kind == NodeKind::setting) return node.value;
  const nb::object items = checked(PyTuple_New(static_cast<Py_ssize_t>(node.children)));
  for (std::size_t i = 0; i < node.children; ++i) {
    PyTuple_SET_ITEM(items.ptr(), i, build(next, tensor).release().ptr());
  }
  if (node.kind == NodeKind::named_tuple) return node.value.attr("_make")(items);
  if (node.kind == NodeKind::sequence) {
    return node.value.is(nb::handle(&PyTuple_Type)) ? items : node.value(items);
  }

  nb::object result;
  if (node.kind == NodeKind::dataclass) {
    result = nb::handle(&PyBaseObject_Type).attr("__new__")(node.value);
  } else if (node.prototype.is_valid()) {
    result = nb::module_::import_("copy").attr("copy")(node.prototype);
  } else {
    result = nb::dict();
  }
  // The generic setter passes over a frozen dataclass's own.
  const auto set = node.kind == NodeKind::dict ? PyObject_SetItem : PyObject_GenericSetAttr;
  for (std::size_t i = 0; i < node.children; ++i) {
    PyObject* const key = PyTuple_GET_ITEM(node.keys.ptr(), i);
    if (set(result.ptr(), key, PyTuple_GET_ITEM(items.ptr(), i)) != 0) throw nb::python_error();
  }
  return result;
}

void add_paths(const Node*& next, const std::string& path, std::vector<std::string>& paths) {
  const Node& node = *next++;
  if (node.kind == NodeKind::tensor) paths.push_back(path);
  for (std::size_t i = 0; i < node.children; ++i) {
    const std::string key =
        node.keys.is_valid() ? nb::str(nb::object(node.keys[i])).c_str() : std::to_string(i);
    add_paths(next, path.empty() ? key : path + "." + key, paths);
  }
}

class StructureWriter {
 public:
  explicit StructureWriter(nb::dict& known) : known_(known) {}

  template <class T>
  void note_bytes(char tag, T value) {
    bytes += tag;
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void note(nb::handle value) {
    PyObject* const object = value.ptr();
    std::int64_t integer = 0;
    if (PyUnicode_CheckExact(object)) {
      Py_ssize_t size = 0;
      const char* text = PyUnicode_AsUTF8AndSize(object, &size);
      if (text == nullptr) throw nb::python_error();
      note_bytes('s', size);
      bytes.append(text, size);
    } else if (PyFloat_CheckExact(object)) {
      note_bytes('f', PyFloat_AS_DOUBLE(object));
    } else if (PyLong_CheckExact(object) && nb::try_cast(value, integer)) {
      note_bytes('i', integer);
    } else if (value.is_none() || PyBool_Check(object) || is_builtin_type(value)) {
      note_bytes('p', reinterpret_cast<std::uintptr_t>(object));
    } else {
      note_bytes('k', number_of(value));
    }
  }

  std::string bytes;

 private:
  /// One that lasts for ever, so that its address stands for it.
  static bool is_builtin_type(nb::handle value) {
    return value.is_type() && PyType_HasFeature(reinterpret_cast<PyTypeObject*>(value.ptr()),
                                                Py_TPFLAGS_HEAPTYPE) == 0;
  }

  std::int64_t number_of(nb::handle value) {
    // No number is given twice, so `known` may forget some.
    static std::int64_t last = 0;
    const nb::object key =
        value.is_type() ? nb::borrow(value) : nb::make_tuple(value.type(), value);
    if (PyObject* found = PyDict_GetItemWithError(known_.ptr(), key.ptr())) {
      return PyLong_AsLongLong(found);
    }
    if (PyErr_Occurred() != nullptr) {
      if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
      PyErr_Clear();
      fail_type("a tree has a " + class_name(value) +
                ", which is no tensor, dict, list, tuple or dataclass, and cannot be a setting "
                "since it has no hash");
    }
    const std::int64_t number = ++last;
    known_[key] = number;
    return number;
  }

  nb::dict& known_;
};

using AnyTree = Hinted<"object">;

Hinted<"T"> map_over(const Hinted<"Callable[..., Operand]">& f, const Hinted<"T">& root,
                     const nb::args& others) {
  Tree tree(root);
  std::vector<Tensors> columns = {tree.tensors};
  for (const nb::handle other : others) columns.push_back(flatten_like(tree.skeleton, other));
  for (std::size_t i = 0; i < tree.tensors.size(); ++i) {
    nb::list row;
    for (const Tensors& column : columns) row.append(nb::cast(column[i], nb::rv_policy::copy));
    tree.tensors[i] = require_tensor("map_tensors: the function's result", f(*row));
  }
  return tree.skeleton.rebuild(tree.tensors);
}

}  // namespace

nb::object Skeleton::rebuild(std::span<const Tensor> tensors) const {
  const std::size_t count = std::ranges::count(nodes, NodeKind::tensor, &Node::kind);
  if (count != tensors.size()) {
    fail("the tree holds " + std::to_string(count) + " tensors, but " +
         std::to_string(tensors.size()) + " were given");
  }
  const Node* next = nodes.data();
  const Tensor* tensor = tensors.data();
  return build(next, tensor);
}

std::vector<std::string> Skeleton::paths() const {
  std::vector<std::string> all;
  const Node* next = nodes.data();
  add_paths(next, "", all);
  return all;
}

std::vector<std::size_t> Skeleton::ends() const {
  std::vector<std::size_t> all;
  std::size_t tensors = 0;
  // The nodes that the present child of the root has yet to show.
  std::size_t open = 1;
  for (const Node& node : std::span(nodes).subspan(1)) {
    tensors += node.kind == NodeKind::tensor ? 1 : 0;
    open += node.children;
    if (--open > 0) continue;
    all.push_back(tensors);
    open = 1;
  }
  return all;
}

std::string Skeleton::structure(nb::dict& known) const {
  StructureWriter writer(known);
  for (const Node& node : nodes) {
    writer.note_bytes(static_cast<char>(node.kind), static_cast<std::uint32_t>(node.children));
    if (node.value.is_valid()) writer.note(node.value);
    if (!node.keys.is_valid()) continue;
    for (const nb::handle key : nb::borrow<nb::tuple>(node.keys)) writer.note(key);
  }
  return std::move(writer.bytes);
}

Tree::Tree(nb::handle root, const Skeleton* like) { Flattener(*this, like).visit(root); }

NamedTensors Tree::named_tensors() const {
  NamedTensors all;
  for (std::string& path : skeleton.paths()) all.emplace_back(std::move(path), tensors[all.size()]);
  return all;
}

detail::FlatTree Tree::flat(nb::dict& known) const {
  return {named_tensors(), skeleton.structure(known), {}};
}

Tensors flatten_like(const Skeleton& like, nb::handle other) {
  Tree tree(other, &like);
  const std::vector<std::string> expected = like.paths();
  const std::vector<std::string> found = tree.skeleton.paths();
  if (expected == found) return std::move(tree.tensors);
  const auto [left, right] = std::ranges::mismatch(expected, found);
  const auto text = [](auto place, const std::vector<std::string>& paths) {
    if (place == paths.end()) return std::string("no more tensors");
    return place->empty() ? "a tensor" : "\"" + *place + "\"";
  };
  fail("the trees do not match: expected " + text(left, expected) + ", but got " +
       text(right, found));
}

void define_trees(nb::module_& module) {
  module.def(
      "flatten", [](const AnyTree& tree) { return Tree(tree).tensors; }, "tree"_a.none(),
      "The tensors of a tree of dicts, lists, tuples and dataclasses, in order.");
  module.def(
      "flatten_named", [](const AnyTree& tree) { return Tree(tree).named_tensors(); },
      "tree"_a.none(),
      "The tensors of a tree as `(path, tensor)` pairs, with paths such as \"blocks.0.weight\".");
  module.def(
      "unflatten", [](const Hinted<"T">& tree, const Tensors& tensors) -> Hinted<"T"> {
        return Tree(tree).skeleton.rebuild(tensors);
      },
      "tree"_a, "tensors"_a, "`tree` with other tensors, given in the order of `flatten`.");
  module.def("map_tensors", map_over, "f"_a, "tree"_a, "others"_a,
             "A tree like `tree`, in which each tensor `x` is replaced by `f(x)`.\n\n"
             "With `others`, which are trees of the same structure, `f` also gets their\n"
             "tensors at the same path: `map_tensors(lambda p, g: p - 0.1 * g, parameters,\n"
             "gradients)`.");
}

}  // namespace plait::python
