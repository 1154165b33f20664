// Each item reduces the window of one output, for a few neighbouring channels.

#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/items.hpp"

namespace plait::schedule::gpu {
namespace {

class WindowEmitter {
 public:
  explicit WindowEmitter(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        anchor_(writer.kernel.anchor.value()),
        input_(anchor_.operand(0)),
        pool_(anchor_.as<ir::Pool>()),
        window_(pool_ != nullptr ? pool_->window : anchor_.as<ir::Conv>()->window),
        op_(pool_ != nullptr ? pool_->kind : BinaryOp::add),
        dtype_(widened(anchor_.dtype())) {}

  Expr emit() {
    Walk walk(anchor_.shape());
    walk.try_vectors();
    return for_each_item(writer_, walk.count(), [&](const Expr& number) {
      strip_ = new_strip(builder_, walk.lanes);
      output_ = walk.at(builder_, number, lane_of(strip_));
      const Register total = builder_.cast(reduce({}), anchor_.dtype());
      Evaluator(writer_).within(strip_).finish_anchor(output_, total);
    });
  }

 private:
  /// Over the axes of the window after those of `tap`.
  Register reduce(const Index& tap) {
    if (tap.size() == window_.size()) return term(tap);
    return fold(writer_, op_, identity(), window_[tap.size()].kernel,
                [&](const Expr& position) { return reduce(ir::joined(tap, {position})); });
  }

  Register term(const Index& tap) {
    Index pixel;
    for (std::size_t i = 0; i < tap.size(); ++i) {
      const ir::WindowAxis& axis = window_[i];
      pixel.push_back(output_[i + 1] * axis.stride + tap[i] * axis.dilation - axis.before);
    }
    const Shape image(input_.shape().begin() + 1, input_.shape().end() - 1);
    const Register x = where(builder_, is_inside(builder_, pixel, image), identity(), [&] {
      return element(input_, ir::joined(ir::joined({output_.front()}, pixel), {channel()}));
    });
    if (pool_ != nullptr) return x;
    const Register weight = element(anchor_.operand(1), ir::joined(tap, {0, output_.back()}));
    return builder_.binary(BinaryOp::mul, x, weight);
  }

  /// A depthwise convolution may make several features of each channel.
  [[nodiscard]] Expr channel() const {
    if (pool_ != nullptr) return output_.back();
    const std::int64_t groups = anchor_.as<ir::Conv>()->groups;
    return floor_div(output_.back(), floor_div(anchor_.shape().back(), groups));
  }

  Register element(const Value& value, const Index& index) {
    return builder_.cast(Evaluator(writer_).within(strip_).evaluate(value, index), dtype_);
  }

  Register identity() { return builder_.literal(identity_of(op_, dtype_), strip_.lanes); }

  KernelWriter& writer_;
  loop::Builder& builder_;
  const Value& anchor_;
  const Value& input_;
  const ir::Pool* pool_;
  const ir::Window& window_;
  BinaryOp op_;
  DType dtype_;
  Strip strip_;
  Index output_;
};

}  // namespace

Expr emit_window(KernelWriter& writer) { return WindowEmitter(writer).emit(); }

}  // namespace plait::schedule::gpu
