#include "../classify.hpp"
#include "mobilenet_v2.hpp"

// Batch norms, activations and skip connections have all gone into the 53 weighted layers.
using MobileNet = tenon::Model<example::mobilenet_v2>;
static_assert(MobileNet::kernel_count <= 54);
static_assert(MobileNet::arena_bytes < 10'000'000);
static_assert(MobileNet::flops / 1'000'000 == 601);

int main(int argc, char** argv) { return example::classify<example::mobilenet_v2>(argc, argv); }
