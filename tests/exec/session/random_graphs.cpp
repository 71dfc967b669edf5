// Planned execution against the reference evaluator. TENON_FIRST_SEED chooses other graphs.
#include <doctest/doctest.h>

#include <support/random_graph.hpp>
#include <support/rounding.hpp>
#include <tenon/runtime.hpp>

using namespace support;

namespace {

void check_seeds(unsigned first, unsigned count, int steps, const SessionOptions& options) {
  for (unsigned seed = first_seed() + first; seed < first_seed() + first + count; ++seed) {
    const RandomGraph sample = random_graph(seed, {.steps = steps, .has_symbols = seed % 3 == 0});
    INFO("seed ", seed, ":\n", std::string(to_text(sample.graph).view()));
    const Expectation expected(sample.graph, sample.inputs);
    const Session session(sample.graph, options);
    for (int run = 0; run < 2; ++run) expected.check(session.run(sample.inputs));
  }
}

} // namespace

TEST_CASE("random graphs give what the reference evaluator gives") {
  check_seeds(0, 600, 16, {.backend = Backend::kernels});
}

TEST_CASE("so do longer ones, on two threads") {
  check_seeds(600, 150, 50, {.threads = 2, .backend = Backend::kernels});
}
