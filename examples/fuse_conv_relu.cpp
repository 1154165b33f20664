// A pass that fuses each Conv with its Relu into a custom op. Give it a model, or nothing.

#include <plait/plait.hpp>

#include <iostream>

using namespace plait;
using namespace plait::graph;

namespace {

Pass fuse_conv_relu() {
  // A Conv is channels-last, so views lie around it. If its result has another user, it stays.
  const Pattern conv = single_use(viewed(op("conv", viewed(any()), viewed(any()))));
  const Pattern biased = single_use(viewed(op("add", conv, viewed(any()))));
  const auto fuse = [](const Match& match) {
    const auto body = [&](const Tensors& x, const Attributes&) { return match.replay(x); };
    return CustomOp{.name = "conv_relu", .body = body}(match.inputs());
  };
  return apply_rules({{"fuse_conv_relu", op("relu", either(biased, conv)), fuse}});
}

Tensor network(const Tensor& x, const Tensor& w) {
  const Tensor used_twice = conv(relu(conv(x, w)), w);
  return relu(used_twice) + used_twice;
}

}  // namespace

int main(int count, char** arguments) try {
  const Model model =
      count > 1 ? load(arguments[1]) : trace(network, zeros({1, 4, 8, 8}), zeros({4, 4, 3, 3}));
  std::cout << to_string(Function(fuse_conv_relu()(model)));
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
