// A tile is transformed down its columns into scratch memory, and then along its rows. Vectors run
// along the channels.

#include "ir/packed/winograd.hpp"

#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/rounding.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/winograd/winograd_guard.hpp"

namespace plait::schedule::cpu {
namespace {

class TileTransform {
 public:
  /// The place of an element: its tile, its row and column in that, and its channel.
  struct Place {
    const Index& tile;
    Expr row;
    Expr column;
    Expr channel;
  };
  using Read = std::function<Register(Evaluator&, const Place&)>;
  using Line = std::vector<Register>;
  /// Takes the place of a row's first element.
  using WriteRow = std::function<void(Evaluator&, Place, const Line&)>;

  /// `points` is [point, point, batch, tile, tile, channels].
  TileTransform(KernelWriter& writer, const Shape& points, ir::Matrix matrix)
      : writer_(writer),
        builder_(writer.builder),
        tiles_(points.begin() + 2, points.end() - 1),
        channels_(points.back()),
        size_(static_cast<int>(matrix.front().size())),
        matrix_(std::move(matrix)),
        halfway_(writer.scratch(DType::f32, channels_ * size_ * std::ssize(matrix_))) {}

  /// Gives the number of tasks.
  Expr for_each_tile(const std::function<void(const Index&)>& body) {
    const Boxes boxes = share_out(writer_, tiles_, channels_ * size_ * size_);
    for_each_point(builder_, tiles_, boxes.ranges, body);
    return boxes.tasks;
  }

  /// Writes the first `rows` of the tile's result. `end_row` follows all the channels of each.
  void emit(const Index& tile, const Read& read, const Expr& rows, const WriteRow& write,
            const std::function<void(const Expr& row)>& end_row = nullptr) {
    builder_.repeat(size_, [&](const Expr& column) {
      for_each_channel([&](Evaluator& evaluator, const Expr& channel) {
        const Line line =
            transform([&](int row) { return read(evaluator, {tile, row, column, channel}); });
        for (int row = 0; row < std::ssize(line); ++row)
          evaluator.store(halfway(row, column, channel), line[row]);
      });
    });
    builder_.repeat(rows, [&](const Expr& row) {
      for_each_channel([&](Evaluator& evaluator, const Expr& channel) {
        write(evaluator, {tile, row, 0, channel},
              transform([&](int column) { return evaluator.load(halfway(row, column, channel)); }));
      });
      if (end_row) end_row(row);
    });
  }

 private:
  void for_each_channel(const std::function<void(Evaluator&, const Expr&)>& body) {
    const int lanes = lanes_for(channels_, writer_.library.target().lanes(DType::f32));
    for_each_vector(builder_, channels_, lanes, [&](const Expr& channel, const Strip& strip) {
      Evaluator evaluator = Evaluator(writer_).within(strip);
      body(evaluator, channel);
    });
  }

  /// The matrix times one line.
  Line transform(const std::function<Register(int)>& element) {
    Line line(size_);
    for (int i = 0; i < size_; ++i) line[i] = element(i);
    Line result;
    for (const std::vector<double>& factors : matrix_)
      result.push_back(weighted_sum(factors, line));
    return result;
  }

  Register weighted_sum(const std::vector<double>& factors, const std::vector<Register>& terms) {
    std::optional<Register> sum;
    for (std::size_t i = terms.size(); i-- > 0;) {
      if (factors[i] == 0) continue;
      const Register& x = terms[i];
      if (factors[i] == 1) {
        sum = sum ? builder_.binary(BinaryOp::add, *sum, x) : x;
      } else {
        const Register factor = builder_.literal(x, factors[i]);
        sum = sum ? builder_.multiply_add(x, factor, *sum)
                  : builder_.binary(BinaryOp::mul, x, factor);
      }
    }
    return sum.value();
  }

  [[nodiscard]] loop::Address halfway(const Expr& row, const Expr& column,
                                      const Expr& channel) const {
    return {halfway_, (row * size_ + column) * channels_ + channel};
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  Shape tiles_;
  Expr channels_;
  int size_;
  ir::Matrix matrix_;
  loop::Buffer halfway_;
};

using TilePlace = TileTransform::Place;

int side_of(const Shape& points) { return static_cast<int>(points.front().offset()) - 2; }

Index in_image(const TilePlace& at, int side) {
  return {at.tile[0], at.tile[1] * side + at.row, at.tile[2] * side + at.column, at.channel};
}

Index in_points(const TilePlace& at) {
  return {at.row, at.column, at.tile[0], at.tile[1], at.tile[2], at.channel};
}

}  // namespace

Expr emit_winograd_input(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value points = writer.kernel.anchor.value();
  const int side = side_of(points.shape());
  const BorderedImage input(points.operand(0));

  const auto read = [&](Evaluator& evaluator, const TilePlace& at) {
    Index index = in_image(at, side);
    Register inside = builder.literal(traits(DType::boolean).one);
    for (const int axis : {1, 2}) {
      index[axis] = index[axis] - input.before[axis];
      inside = builder.binary(BinaryOp::bit_and, inside,
                              is_within(builder, index[axis], input.image.shape()[axis]));
    }
    return evaluator.load(writer.address_of(input.image, index), inside);
  };
  const Expr channels = points.shape().back();
  const RoundingEpilogue rounding(writer, channels * (side + 2));
  const auto write = [&](Evaluator& evaluator, TilePlace at, const TileTransform::Line& row) {
    for (const Register& x : row) {
      rounding.staging(evaluator, at.column * channels + at.channel)
          .finish_anchor(in_points(at), x);
      at.column = at.column + 1;
    }
  };
  TileTransform transform(writer, points.shape(), ir::winograd_input_matrix(points));
  const Expr tasks = transform.for_each_tile([&](const Index& tile) {
    transform.emit(tile, read, side + 2, write, [&](const Expr& row) {
      for (int column = 0; column < side + 2; ++column) {
        const Index first = writer.kernel.root_index(in_points({tile, row, column, 0}));
        rounding.enqueue(channels * column, first, channels);
      }
      rounding.advance(channels * (side + 2));
    });
  });
  rounding.flush();
  return tasks;
}

Expr emit_winograd_output(KernelWriter& writer) {
  loop::Builder& builder = writer.builder;
  const Value image = writer.kernel.anchor.value();
  const Value points = ir::winograd_output_operands(image).points;
  const int side = side_of(points.shape());

  const auto read = [&](Evaluator& evaluator, const TilePlace& at) {
    return evaluator.load(writer.address_of(points, in_points(at)));
  };
  TileTransform transform(writer, points.shape(), ir::winograd_matrices(side).output);
  const WinogradGuard guard(writer, side);
  return transform.for_each_tile([&](const Index& tile) {
    const Expr rows = builder.let(min(image.shape()[1] - tile[1] * side, side));
    const WinogradGuard::Verdict verdict = guard.examine(tile);
    const auto write = [&](Evaluator& evaluator, TilePlace at, const TileTransform::Line& row) {
      for (const Register& x : guard.corrected(evaluator, verdict, at.row, at.channel, row)) {
        const Index index = in_image(at, side);
        builder.when_less(index[2], image.shape()[2], [&] { evaluator.finish_anchor(index, x); });
        at.column = at.column + 1;
      }
    };
    transform.emit(tile, read, rows, write);
  });
}

}  // namespace plait::schedule::cpu
