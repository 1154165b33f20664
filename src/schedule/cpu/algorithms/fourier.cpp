// The kernels of `dft` and `stft`. One launch makes the tables. In the next, each task takes some
// signals, and for each loads it into scratch memory, transforms it there and stores its spectrum.
//
// - A real signal of even length is transformed as a complex one of half that length, whose parts
//   are its even and its odd samples. Their two spectra are then told apart by their symmetry.
// - A length with a large prime factor takes Bluestein's method. As 2jk = j^2 + k^2 - (k - j)^2,
//   the transform is a convolution with a chirp, which two FFTs of a convenient size compute.

#include "ops/math/fourier.hpp"

#include "schedule/cpu/algorithms/algorithms.hpp"
#include "schedule/cpu/algorithms/stockham.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

bool is_known_smooth(const Expr& length) {
  std::int64_t rest = length.constant().value_or(0);
  for (const int prime : fft_primes) {
    while (rest > 1 && rest % prime == 0) rest /= prime;
  }
  return rest == 1;
}

/// Signals that lie side by side are loaded and stored this many at a time: a cache line's worth.
constexpr int signals_per_group = 8;

/// Whether `x` comes through a permute that makes its samples the columns of a matrix.
bool has_samples_apart(Value x) {
  for (; !x.node->operands().empty(); x = Value(x.operand(0))) {
    if (const auto* op = x.as<ir::Permute>()) return op->order[x.rank() - 2] != x.rank() - 2;
    const bool keeps_axes =
        is_elementwise(x.node->op()) || x.as<ir::Pad>() != nullptr || x.as<ir::Slice>() != nullptr;
    if (!keeps_axes) break;
  }
  return false;
}

class FourierKernel {
 public:
  explicit FourierKernel(KernelWriter& writer)
      : writer_(writer),
        builder_(writer.builder),
        math_(builder_),
        op_(ops::fourier_operands(writer.kernel.anchor.value().node->operands())),
        lanes_(writer.library.target().lanes(DType::f64)),
        signals_(ir::first_of(spectra(), spectra().size() - 2)),
        is_real_(op_.signal.shape().back() == 1),
        is_halved_(is_real_ && is_one_sided() ? 1 - mod(op_.length, 2) : 0),
        points_(writer.on_host(max(op_.length - is_halved_ * floor_div(op_.length, 2), 1))),
        is_smooth_(is_known_smooth(points_)),
        plane_(writer.on_host(plane_for(is_smooth_ ? points_ : 3 * points_))),
        group_(!signals_.empty() && has_samples_apart(op_.signal) ? signals_per_group : 1),
        boxes_(share_out(writer, groups(), 4 * op_.length * group_)),
        size_word_(writer.shared_scratch(DType::i64, 1)),
        window_(writer.shared_scratch(DType::f64, op_.window ? plane_for(op_.length) : 0)),
        roots_(table(plane_)),
        half_steps_(table(plane_)),
        chirp_(table(is_smooth_ ? 0 : plane_for(points_))),
        filter_(table(is_smooth_ ? 0 : plane_)),
        work_{work_memory(), plane_} {}

  Expr make_tables() const {
    if (op_.window) {
      for_each_vector(builder_, op_.length, lanes_, [&](const Expr& at, const Strip& strip) {
        builder_.store({window_, at}, Evaluator(writer_).within(strip).evaluate(*op_.window, {at}));
      });
    }
    const Expr size = is_smooth_ ? points_ : choose_size();
    builder_.store({size_word_, 0}, builder_.index(size));
    compute_roots(writer_, roots_, size, size);
    builder_.when_less(
        points_, size, [&] { make_chirp(size); },
        [&] {
          builder_.when_less(0, is_halved_,
                             [&] { compute_roots(writer_, half_steps_, 2 * points_, points_); });
        });
    // So that the middle bin of a real signal is real.
    math_.store(half_steps_, points_, math_.literal(-1, 0));
    return 1;
  }

  Expr transform_signals() const {
    const Expr size = is_smooth_ ? points_ : load_position(builder_, {size_word_, 0});
    for_each_point(builder_, groups(), boxes_.ranges, [&](const Index& group) {
      builder_.when_less(
          0, is_real_ ? is_halved_ : 1, [&] { load_pairs(group); }, [&] { load_reals(group); });
      const Counter spectrum(builder_, 0);
      for_each_signal(group, [&](const Index& /*signal*/, const ComplexArray& work) {
        spectrum.set(transform(work, size));
        builder_.when_less(0, is_halved_, [&] { spectrum.set(untangle(work, spectrum.value())); });
      });
      store_spectra(group, spectrum.value());
    });
    return boxes_.tasks;
  }

 private:
  [[nodiscard]] const Shape& spectra() const { return writer_.kernel.anchor.value().shape(); }
  [[nodiscard]] const Expr& bins() const { return spectra()[spectra().size() - 2]; }
  [[nodiscard]] bool is_one_sided() const { return bins() != op_.length; }

  [[nodiscard]] Shape groups() const {
    Shape shape = signals_;
    if (group_ > 1) shape.back() = ceil_div(shape.back(), group_);
    return shape;
  }

  /// Two arrays for each signal of a group. The mirror image of a last vector starts before them.
  [[nodiscard]] loop::Buffer work_memory() const {
    const Expr members = group_ > 1 ? max(min(signals_.back(), group_), 1) : 1;
    const Expr elements = lanes_ + 4 * plane_ * members;
    return builder_.alias(DType::f64,
                          {scratch_for_task(writer_, DType::f64, elements, boxes_.tasks), lanes_});
  }

  void for_each_signal(const Index& group,
                       const std::function<void(const Index&, const ComplexArray&)>& body) const {
    if (group_ == 1) return body(group, work_);
    const Expr first = group.back() * group_;
    builder_.repeat(min(signals_.back() - first, group_), [&](const Expr& member) {
      Index signal = group;
      signal.back() = known_below(builder_, first + member, signals_.back());
      body(signal, {builder_.alias(DType::f64, {work_.buffer, 4 * plane_ * member}), plane_});
    });
  }

  [[nodiscard]] ComplexArray table(const Expr& plane) const {
    return {writer_.shared_scratch(DType::f64, 2 * plane), writer_.on_host(plane)};
  }

  void for_each_number(const Expr& count, const std::function<void(const Expr&)>& body) const {
    for_each_padded_vector(builder_, count, lanes_, body);
  }

  /// The size of the FFT: the points themselves if they are smooth. Otherwise it is at least twice
  /// as many, and 5, 6 or 8 times a power of two, so it is less than three times as many.
  [[nodiscard]] Expr choose_size() const {
    const Counter rest(builder_, points_);
    for (const int prime : fft_primes) {
      loop_while(
          builder_, [&] { return is_multiple(builder_, rest.value(), prime); },
          [&] { rest.set(floor_div(rest.value(), prime)); });
    }
    const Counter size(builder_, points_);
    builder_.when_less(1, rest.value(), [&] {
      const Counter unit(builder_, 1);
      loop_while(
          builder_, [&] { return is_less(builder_, 4 * unit.value(), points_); },
          [&] { unit.set(2 * unit.value()); });
      const Expr step = unit.value();
      size.set(8 * step);
      for (const int multiple : {6, 5}) {
        builder_.when_less(2 * points_ - 1, multiple * step, [&] { size.set(multiple * step); });
      }
    });
    return size.value();
  }

  /// Fills `half_steps_`, `chirp_`, and `filter_` with the spectrum of the conjugate chirp.
  void make_chirp(const Expr& size) const {
    compute_roots(writer_, half_steps_, 2 * points_, 2 * points_);
    clear(work_, 0, size);
    builder_.repeat(points_, [&](const Expr& k) {
      const Complex root = math_.load(half_steps_, builder_.let(mod(k * k, 2 * points_)));
      math_.store(chirp_, k, root);
      for (const Expr& place : {k, size - k}) math_.store(work_, place, math_.conjugate(root));
    });
    const Expr spectrum = stockham_fft(writer_, work_, roots_, size);
    const Register count = builder_.cast(builder_.index(size), DType::f64);
    const Register share = builder_.binary(BinaryOp::div, builder_.literal(count, 1), count);
    for_each_number(size, [&](const Expr& k) {
      math_.store(filter_, k, math_.scaled(math_.load(work_, spectrum + k, lanes_), share));
    });
  }

  void clear(const ComplexArray& work, const Expr& begin, const Expr& end) const {
    for_each_number(end - begin,
                    [&](const Expr& k) { math_.store(work, begin + k, math_.literal(0, 0)); });
  }

  /// The sample at `time` of a signal, or of a frame under its window.
  [[nodiscard]] Register sample(Index index, const Expr& time, const Expr& part,
                                const Strip& strip) const {
    if (op_.window) {
      index.back() = index.back() * op_.step + time;
    } else {
      index.push_back(time);
    }
    index.push_back(part);
    const Register x =
        builder_.splat(Evaluator(writer_).within(strip).evaluate(op_.signal, index), strip.lanes);
    if (!op_.window) return x;
    return builder_.binary(BinaryOp::mul, x, builder_.load({window_, time}, strip.lanes));
  }

  /// `at` holds the positions of twice `lanes_` parts. This is the number of each of their pairs.
  [[nodiscard]] Expr pairs_at(const Expr& at, const Strip& strip) const {
    const Expr first = substitute(at, {{strip.varying.front(), Expr(0)}});
    return floor_div(first, 2) + builder_.lanes(lanes_);
  }

  void load_pairs(const Index& group) const {
    for_each_vector(builder_, 2 * points_, 2 * lanes_, [&](const Expr& at, const Strip& strip) {
      for_each_signal(group, [&](const Index& signal, const ComplexArray& work) {
        const Register x = is_real_ ? sample(signal, at, 0, strip)
                                    : sample(signal, floor_div(at, 2), mod(at, 2), strip);
        const auto part = [&](int first) {
          return pick_lanes(builder_, x, x, lanes_, [&](int lane) { return 2 * lane + first; });
        };
        math_.store(work, pairs_at(at, strip), {part(0), part(1)});
      });
    });
  }

  void load_reals(const Index& group) const {
    for_each_vector(builder_, points_, lanes_, [&](const Expr& at, const Strip& strip) {
      for_each_signal(group, [&](const Index& signal, const ComplexArray& work) {
        const Register x = sample(signal, at, 0, strip);
        math_.store(work, at, {x, builder_.literal(x, 0)});
      });
    });
  }

  /// Gives where in `work` the spectrum starts.
  [[nodiscard]] Expr transform(const ComplexArray& work, const Expr& size) const {
    if (is_smooth_) return stockham_fft(writer_, work, roots_, size);
    const auto multiply = [&](const Expr& from, const ComplexArray& factors, const Expr& count,
                              const auto& combine) {
      for_each_number(count, [&](const Expr& k) {
        const Complex z = math_.load(work, from + k, lanes_);
        math_.store(work, k, combine(z, math_.load(factors, k, lanes_)));
      });
    };
    builder_.when_less(points_, size, [&] {
      multiply(0, chirp_, points_, [&](auto z, auto c) { return math_.product(z, c); });
      clear(work, points_, size);
    });
    const Counter spectrum(builder_, stockham_fft(writer_, work, roots_, size));
    builder_.when_less(points_, size, [&] {
      // Between two conjugations, the transform is the inverse one.
      multiply(spectrum.value(), filter_, size,
               [&](auto z, auto f) { return math_.conjugate(math_.product(z, f)); });
      multiply(stockham_fft(writer_, work, roots_, size), chirp_, points_,
               [&](auto z, auto c) { return math_.product(math_.conjugate(z), c); });
      spectrum.set(0);
    });
    return spectrum.value();
  }

  /// From the spectrum of the pairs at `from` to that of the real signal, whose start it gives.
  [[nodiscard]] Expr untangle(const ComplexArray& work, const Expr& from) const {
    Expr to = builder_.let(2 * plane_ - from);
    math_.store(work, from + points_, math_.load(work, from));
    const Expr lane = builder_.lanes(lanes_);
    builder_.repeat(ceil_div(points_ + 1, lanes_), [&](const Expr& vector) {
      const Expr k = vector * lanes_ + lane;
      const Complex z = math_.load(work, from + k, lanes_);
      const Complex back =
          math_.load(work, from + points_ + 1 - (vector + 1) * lanes_ + lane, lanes_);
      const Complex mirror = math_.conjugate(
          {reversed_lanes(builder_, back.real), reversed_lanes(builder_, back.imaginary)});
      const Complex even = math_.sum(z, mirror);
      const Complex odd = math_.times_minus_i(math_.difference(z, mirror));
      const Complex twice = math_.sum(even, math_.product(odd, math_.load(half_steps_, k, lanes_)));
      math_.store(work, to + k, math_.scaled(twice, builder_.literal(z.real, 0.5)));
    });
    return to;
  }

  void store_spectra(const Index& group, const Expr& from) const {
    for_each_vector(builder_, 2 * bins(), 2 * lanes_, [&](const Expr& at, const Strip& strip) {
      for_each_signal(group, [&](const Index& signal, const ComplexArray& work) {
        const Complex z = math_.load(work, from + pairs_at(at, strip), lanes_);
        const Register parts = pick_lanes(builder_, z.real, z.imaginary, 2 * lanes_,
                                          [&](int lane) { return lane % 2 * lanes_ + lane / 2; });
        Evaluator(writer_).within(strip).finish_anchor(
            ir::joined(signal, {floor_div(at, 2), mod(at, 2)}), parts);
      });
    });
  }

  KernelWriter& writer_;
  loop::Builder& builder_;
  ComplexMath math_;
  ops::FourierOperands op_;
  int lanes_;
  Shape signals_;
  bool is_real_;
  /// 1 if pairs of real samples stand for complex numbers, and otherwise 0.
  Expr is_halved_;
  /// The complex numbers of one signal.
  Expr points_;
  /// Known now. Other lengths may turn out smooth at run time.
  bool is_smooth_;
  Expr plane_;
  int group_;
  Boxes boxes_;

  loop::Buffer size_word_;
  loop::Buffer window_;
  /// The roots of unity whose order is the FFT's size, and those of twice the points.
  ComplexArray roots_;
  ComplexArray half_steps_;
  ComplexArray chirp_;
  ComplexArray filter_;
  ComplexArray work_;
};

}  // namespace

Expr emit_fourier_tables(KernelWriter& writer) { return FourierKernel(writer).make_tables(); }

Expr emit_fourier_transforms(KernelWriter& writer) {
  return FourierKernel(writer).transform_signals();
}

}  // namespace plait::schedule::cpu
