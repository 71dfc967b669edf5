// Run by `mpirun -n 2`. Each rank trains on half of every batch, and must end with the weights that
// one process gets from the whole.
#include <cmath>
#include <cstdio>

// First, to show that it compiles alone.
#include <tenon/train/mpi.hpp>

#include <tenon/train.hpp>

namespace {

using namespace tenon;

constexpr Index half = 4;

Graph loss_of_network() {
  Graph g;
  const Index batch = g.symbol("batch");
  const Var image = g.input("image", DType::f32, {batch, 2, 5, 5});
  const Var features = flatten(tanh(conv(image, g.param("filters", DType::f32, {4, 2, 3, 3}))));
  const Var guess = linear(features, g.param("head", DType::f32, {3, 36}));
  g.output("loss", mean_squared_error(guess, g.input("target", DType::f32, {batch, 3})));
  return g;
}

Array share_of(const Array& whole, int rank) {
  Ints shape = whole.shape();
  shape[0] = half;
  return Array::borrow(DType::f32, shape, whole.values<float>().data() + rank * whole.size() / 2);
}

double largest_difference(int rank) {
  const Graph loss = loss_of_network();
  const Sgd sgd{.learning_rate = 0.1, .momentum = 0.9};
  Trainer alone(loss, initial_weights(loss, 0), sgd, {.max_gradient_norm = 0.3});
  Trainer together(loss, mpi::broadcast(initial_weights(loss, static_cast<unsigned>(rank))), sgd,
                   {.max_gradient_norm = 0.3, .combine = mpi::average});
  double largest = 0;
  const auto compare = [&](double a, double b) {
    if (std::isnan(a - b) || std::fabs(a - b) > largest) largest = std::fabs(a - b);
  };
  for (unsigned step = 0; step < 10; ++step) {
    const Array images = init::normal({2 * half, 2, 5, 5}, 1, step);
    const Array targets = init::uniform({2 * half, 3}, 1, step);
    compare(alone.step({images, targets}),
            together.step({share_of(images, rank), share_of(targets, rank)}));
  }
  const Weights expected = alone.weights();
  for (const auto& [name, value] : together.weights())
    for (Index i = 0; i < value.size(); ++i)
      compare(value.get<double>(i), expected.at(name).get<double>(i));
  return largest;
}

} // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double difference = largest_difference(rank);
  std::printf("rank %d differs from one process by %g\n", rank, difference);
  MPI_Finalize();
  return difference < 1e-5 ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
