// The kernels on NaN, infinities, zeros, spikes, ties, large offsets and 16-bit floats.
#include <support/hazards.hpp>

using namespace support;

namespace {

const SessionOptions on_one_thread{.backend = Backend::kernels};
const SessionOptions on_two_threads{.threads = 2, .backend = Backend::kernels};

} // namespace

TEST_CASE("single operators on hazardous inputs") {
  check_hazards(single_operator, 1500, {on_one_thread, on_two_threads});
}

TEST_CASE("large operators on hazardous inputs") {
  check_hazards(large_operator, 33, {{.threads = 1}, {.threads = 2}});
}

TEST_CASE("random graphs on hazardous inputs") {
  check_hazards(floating_graph, 300, {on_one_thread, on_two_threads});
}
