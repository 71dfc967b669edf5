// Quantises the Fashion-MNIST classifier, with some training images to calibrate it.
#include <cstdio>
#include <filesystem>

#include <tenon/onnx.hpp>
#include <tenon/quantize/quantize.hpp>

#include "../fashion_mnist/data.hpp"

int main(int argc, char** argv) try {
  using namespace tenon;
  if (argc != 3) {
    (void)std::fprintf(
        stderr, "usage: quantize_fashion_mnist examples/fashion_mnist/model.onnx OUT.onnx\n");
    return 2;
  }
  const example::Split train = example::read_split(example::data_folder(), "train");
  QuantizeOptions options;
  for (Index i = 0; i < 200; ++i) options.calibration.push_back({{train.image_batch(i, 1)}});
  onnx::save(argv[2], quantize(onnx::load(argv[1]), options));

  const example::Split test = example::read_split(example::data_folder(), "t10k");
  const auto report = [&](const char* kind, const char* path) {
    std::printf("%-9s%.2f%% correct, %ju bytes\n", kind, example::accuracy(onnx::load(path), test),
                std::filesystem::file_size(path));
  };
  report("float32:", argv[1]);
  report("int8:", argv[2]);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "quantize_fashion_mnist: %s\n", error.what());
  return 1;
}
