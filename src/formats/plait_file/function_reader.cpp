#include "formats/plait_file/function_reader.hpp"

#include <algorithm>
#include <mutex>

#include "formats/plait_file/graph.hpp"
#include "ir/packed/rounded_blocks.hpp"

namespace plait::plait_file {
namespace {

using Nodes = std::vector<ir::NodePtr>;

/// Every pass recurses on this.
constexpr int deepest_region = 100;

/// A copy that lasts as long as the process, as a `Location` needs.
const char* lasting_copy(const std::string& file) {
  static std::mutex mutex;
  static std::set<std::string> files;
  const std::scoped_lock lock(mutex);
  return files.insert(file).first->c_str();
}

Place read_place(const JsonPlace& item) {
  item.refuse_keys_but({"device", "index", "rank"});
  constexpr std::int64_t most = std::numeric_limits<int>::max();
  Place place;
  if (!item["device"].is_null()) ValueReader::read(item["device"], place.device.emplace());
  place.device_index = static_cast<int>(
      item["index"].integer(0, is_gpu(place.device.value_or(Device::cpu)) ? most : 0));
  if (!item["rank"].is_null()) place.rank = static_cast<int>(item["rank"].integer(0, most));
  return place;
}

Origin read_origin(const JsonPlace& node, Origin origin) {
  const std::optional<JsonPlace> place = node.find("place");
  origin.place = place ? read_place(*place) : Place{};
  if (const std::optional<JsonPlace> label = node.find("label")) origin.label = read_text(*label);
  const std::optional<JsonPlace> location = node.find("location");
  if (!location) return origin;
  origin.location = {};
  if (location->is_null()) return origin;
  location->refuse_keys_but({"file", "line"});
  origin.location.file = lasting_copy(read_text((*location)["file"]));
  ValueReader::read((*location)["line"], origin.location.line);
  return origin;
}

/// The op that `name` names, with its fields still to be read.
template <std::size_t position = 0>
ir::Op blank_op(const JsonPlace& name) {
  if constexpr (position == std::variant_size_v<ir::Op>) {
    name.reject("the op \"{}\" is unknown", name.string());
  } else {
    using Kind = std::variant_alternative_t<position, ir::Op>;
    if (name.string() != Kind::name || std::is_same_v<Kind, ir::Weight>) {
      return blank_op<position + 1>(name);
    }
    if constexpr (std::is_default_constructible_v<Kind>) {
      return Kind();
    } else {
      return Kind{ir::Symbol::extent("")};
    }
  }
}

/// `earlier` are the nodes that may be referred to.
const ir::NodePtr& read_earlier(const JsonPlace& position, const Nodes& earlier) {
  const std::int64_t number = position.integer();
  if (number < 0 || number >= std::ssize(earlier)) {
    position.reject("node {} is not defined before this in the same function", number);
  }
  return earlier[number];
}

std::vector<ir::Value> read_references(const JsonPlace& list, const Nodes& earlier) {
  std::vector<ir::Value> values;
  for (const JsonPlace& item : list.items()) {
    const std::vector<JsonPlace> parts = item.is_list() ? item.items() : std::vector{item};
    if (item.is_list() && parts.size() != 2) item.reject("expected a node and one of its results");
    const ir::NodePtr& node = read_earlier(parts.front(), earlier);
    const std::int64_t index = item.is_list() ? parts.back().integer() : 0;
    if (index < 0 || index >= std::ssize(node->types())) {
      item.reject("node {} has no result {}", parts.front().integer(), index);
    }
    values.push_back({node, static_cast<int>(index)});
  }
  return values;
}

void require_stated_types(const ir::Node& node, const std::vector<ir::Type>& stated,
                          const JsonPlace& place) {
  if (std::ranges::equal(stated, node.types(), is_provably)) return;
  const std::string source =
      node.as<ir::Constant>() == nullptr
          ? "the operands and attributes give"
          : fmt::format("the tensor \"{}\" is", place["attributes"]["value"].string());
  place["types"].reject("the file says {}, but {} {}", bracketed(stated), source,
                        bracketed(node.types()));
}

/// Some passes go by a composite's kind and axes, and do not look at its body.
void require_fitting_composite(const ir::NodePtr& node, const JsonPlace& place) {
  const auto* op = node->as<ir::Composite>();
  if (op == nullptr) return;
  if (ir::is_packed({node, 0}) || ir::is_rounding(*node)) {
    place["kind"].reject("the composite \"{}\" is internal to the compiler", op->kind);
  }
  const int rank = node->operands().empty() ? 0 : node->operands().front().rank();
  for (const int axis : op->axes) {
    if (axis < 0 || axis >= rank) place["axes"].reject("the first operand has no axis {}", axis);
  }
}

class FunctionReader {
 public:
  FunctionReader(const JsonPlace& functions, ValueReader& values)
      : functions_(functions.items()), sizes_(functions_.size()), values_(values) {}

  ir::Function read_main(const JsonPlace& reference) {
    const std::int64_t number = reference.integer();
    if (number < 0 || number >= std::ssize(functions_)) {
      reference.reject("there is no function {}", number);
    }
    ir::Function function = read(number, {});
    if (!values_.unbound_uses.empty()) {
      const auto& [symbol, place] = values_.unbound_uses.front();
      place.reject("nothing binds the symbol \"{}\" here", symbol.name());
    }
    functions_[number].blaming([&] { verify(function); });
    return function;
  }

 private:
  ir::Function read(std::int64_t number, const Origin& holder) {
    const JsonPlace& place = functions_[number];
    place.refuse_keys_but({"nodes", "results", "binders", "checks"});
    const std::set<ir::Symbol> outer_symbols = values_.bound;
    const std::int64_t nodes_before = nodes_read_;
    open_.push_back(number);

    Nodes nodes;
    std::vector<ir::Value> parameters;
    for (const JsonPlace& item : place["nodes"].items()) {
      nodes.push_back(read_node(item, nodes, read_origin(item, holder)));
      if (nodes.back()->as<ir::Parameter>() == nullptr) continue;
      parameters.push_back({nodes.back(), 0});
      if (parameters.size() != nodes.size()) item.reject("parameters must be the first nodes");
      if (open_.size() == 1) bind_by_argument(parameters.back());
    }
    ir::Effects effects = {read_binders(place["binders"], nodes),
                           values_.get<std::vector<ir::Check>>(place["checks"])};

    open_.pop_back();
    nodes_read_ += std::ssize(nodes);
    sizes_[number] = nodes_read_ - nodes_before;
    values_.bound = outer_symbols;
    return {std::move(parameters), read_references(place["results"], nodes), std::move(effects)};
  }

  ir::NodePtr read_node(const JsonPlace& item, const Nodes& earlier, const Origin& origin) {
    const JsonPlace place = item.with_note(origin.label.empty() ? "" : '"' + origin.label + '"');
    place.refuse_keys_but({"op", "operands", "attributes", "types", "label", "location", "place"});
    const std::size_t uses_before = values_.unbound_uses.size();
    ir::Op op = read_op(place, origin);
    std::vector<ir::Value> operands = read_references(place["operands"], earlier);
    const auto types = values_.get<std::vector<ir::Type>>(place["types"]);

    const ir::NodePtr node = build(place, std::move(op), std::move(operands), origin, types);
    require_stated_types(*node, types, place);
    require_fitting_composite(node, place["attributes"]);
    for (const ir::Symbol& symbol : symbols_bound_by(*node)) {
      if (!bind(symbol, uses_before)) place.reject("\"{}\" is bound twice", symbol.name());
    }
    return node;
  }

  /// A shape among the attributes is multiplied out, so it must be the one that was found sane.
  static ir::NodePtr build(const JsonPlace& place, ir::Op op, std::vector<ir::Value> operands,
                           const Origin& origin, const std::vector<ir::Type>& types) {
    if (const auto* reshape = std::get_if<ir::Reshape>(&op)) {
      if (types.size() != 1 || types.front().shape != reshape->shape) {
        place["types"].reject("the file says {}, but the attributes give the shape {}",
                              bracketed(types), bracketed(reshape->shape));
      }
    }
    try {
      return std::make_shared<const ir::Node>(std::move(op), std::move(operands), origin);
    } catch (const Error& error) {
      std::string_view message = error.what();
      const std::string prefix = message_prefix(origin);
      if (message.starts_with(prefix)) message.remove_prefix(prefix.size());
      place.reject("{}", message);
    }
  }

  ir::Op read_op(const JsonPlace& node, const Origin& origin) {
    ir::Op op = blank_op(node["op"]);
    const JsonPlace attributes = node["attributes"];
    std::vector<std::string_view> known;
    const auto read_field = [&]<class T>(ir::Field<T> field) {
      if constexpr (!std::is_same_v<T, std::shared_ptr<const ir::Native>>) {
        const JsonPlace place = attributes[known.emplace_back(field.name)];
        if constexpr (std::is_same_v<T, ir::Region>) {
          const bool is_rule = known.back() == "jvp" || known.back() == "vjp";
          if (!is_rule || !place.is_null()) field.value = read_region(place, origin);
        } else {
          values_.read(place, field.value);
        }
      }
    };
    const auto read_fields = [&](auto... fields) { (read_field(fields), ...); };
    std::visit([&](auto& kind) { kind.fields(kind, read_fields); }, op);
    attributes.refuse_keys_but(known);
    return op;
  }

  ir::Region read_region(const JsonPlace& reference, const Origin& holder) {
    const std::int64_t number = reference.integer();
    if (number < 0 || number >= open_.back()) {
      reference.reject("function {} is not defined before this one", number);
    }
    if (std::ssize(open_) > deepest_region) {
      reference.reject("regions are nested more than {} deep", deepest_region);
    }
    if (sizes_[number] > largest_shared_function) {
      reference.reject("function {} is used again, but with its regions it has more than {} nodes",
                       number, largest_shared_function);
    }
    return std::make_shared<const ir::Function>(read(number, holder));
  }

  static Nodes read_binders(const JsonPlace& list, const Nodes& nodes) {
    Nodes binders;
    std::set<const ir::Node*> listed;
    for (const JsonPlace& item : list.items()) {
      const ir::NodePtr& node = read_earlier(item, nodes);
      if (symbols_bound_by(*node).empty()) item.reject("this node binds no symbol");
      if (!listed.insert(node.get()).second) item.reject("this node is listed twice");
      binders.push_back(node);
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (listed.contains(nodes[i].get()) || symbols_bound_by(*nodes[i]).empty()) continue;
      list.reject("node {} binds a symbol, but is not listed", i);
    }
    return binders;
  }

  void bind_by_argument(const ir::Value& parameter) {
    for (const ir::Expr& extent : parameter.shape()) {
      if (const std::optional<ir::Symbol> symbol = extent.symbol()) bind(*symbol, 0);
    }
  }

  /// Settles the symbol's uses from `first_use` on. False if it was bound already.
  bool bind(const ir::Symbol& symbol, std::size_t first_use) {
    std::vector<ValueReader::Use>& uses = values_.unbound_uses;
    const auto is_settled = [&](const ValueReader::Use& use) { return use.symbol == symbol; };
    const auto first = uses.begin() + static_cast<std::ptrdiff_t>(first_use);
    uses.erase(std::remove_if(first, uses.end(), is_settled), uses.end());
    return values_.bound.insert(symbol).second;
  }

  std::vector<JsonPlace> functions_;
  /// The nodes of each function that has been read, with those of its regions.
  std::vector<std::int64_t> sizes_;
  ValueReader& values_;
  /// The function that is being read, after those that it is within.
  std::vector<std::int64_t> open_;
  std::int64_t nodes_read_ = 0;
};

}  // namespace

bool is_provably(const ir::Type& a, const ir::Type& b) {
  const auto are_equal = [](const ir::Expr& x, const ir::Expr& y) {
    return ir::Check{.left = x, .right = y}.is_proved();
  };
  return a.dtype == b.dtype && std::ranges::equal(a.shape, b.shape, are_equal);
}

ir::Function read_function(const JsonPlace& reference, const JsonPlace& functions,
                           ValueReader& values) {
  return FunctionReader(functions, values).read_main(reference);
}

}  // namespace plait::plait_file
