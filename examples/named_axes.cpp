// A tour of named axes. Run it, and read its output beside this text.

#include <plait/plait.hpp>

#include <iostream>

using namespace plait;

namespace {

const Axis batch{"batch"}, pixel{"pixel"}, hidden{"hidden"}, row{"row"}, column{"column"};

void show(const char* title, const Tensor& x) { std::cout << title << ":\n" << x << "\n\n"; }

Tensor loss(const Tensor& w, const Tensor& x) { return mean(tanh(contract(x, w, pixel))); }

}  // namespace

int main() {
  // A tensor's axes have names. Ops only record what to do, until a value is read.
  const Tensor x = Tensor::from<float>({1, 2, 3, 4, 5, 6, 7, 8}, {batch(2), pixel(4)});
  const Tensor w = normal(random_key(1), {hidden(3), pixel(4)}) * 0.1;

  // Operands line up by name, so nothing is ever transposed or unsqueezed to make it fit.
  show("Each example, less its mean", x - mean(x, pixel));
  show("Each pixel, less its mean", x - mean(x, batch));
  show("A table of products", iota(row(3)) * iota(column(4)));

  // `contract` sums over the axes that it is given. Other shared names are batch axes.
  show("A layer", relu(contract(x, w, pixel)));
  show("Each example's squared length", contract(x, x, pixel));
  show("Each example against each", contract(rename(x, batch, row), x, pixel));

  // Axes split and merge, and indices line up by name too.
  const Tensor images = split(x, pixel, {row(2), column(2)});
  show("The images, column by column", merge(images, {column, row}, pixel));
  show("One pixel from each example", gather(x, Tensor::from<int>({3, 0}, {batch(2)}), pixel));

  // A gradient has the axes of its input. This one compiles once, for every batch size.
  const auto gradient = jit(grad(loss), {.dynamic = {batch}});
  show("The gradient", gradient(w, x));
  show("The gradient for the first example", gradient(w, slice(x, batch, 0, 1)));
  show("The gradient for each example", vmap(grad(loss), batch)(w, x));

  // A mistake throws on the line that makes it, before anything runs.
  try {
    contract(x, slice(w, pixel, 0, 3), pixel);
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
  }
}
