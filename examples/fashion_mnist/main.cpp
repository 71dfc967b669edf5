// Classifies Fashion-MNIST's 10,000 test images with one small network, twice: declared in C++, and
// imported from ONNX. ../train_fashion_mnist made its weights.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>
#include <tenon/tenon.hpp>

#include "data.hpp"
#include "network.hpp"

namespace {

using tenon::Index;

using Classifier = tenon::Model<example::fashion_cnn<>>;

Index best_of(std::span<const float> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

/// Prints the accuracy and speed of `classify`, which takes one image, and returns its answers.
template <class Classify>
std::vector<Index> evaluate(const char* title, const example::Split& data,
                            const Classify& classify) {
  std::vector<Index> answers(data.labels.size());
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < answers.size(); ++i)
    answers[i] = classify(&data.images[i * example::pixels]);
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  double correct = 0;
  for (std::size_t i = 0; i < answers.size(); ++i) correct += answers[i] == data.labels[i] ? 1 : 0;
  const auto count = static_cast<double>(answers.size());
  std::printf("%-20s accuracy %.2f%%, %.1f us per image\n", title, 100 * correct / count,
              time.count() / count);
  return answers;
}

void demonstrate(const std::string& folder, const example::Split& data) {
  std::printf("Fashion-MNIST: %zu test images, one at a time, on one thread\n", data.labels.size());
  std::printf("Planned by the C++ compiler: %ld kernels, %ld FLOPs, an arena of %ld bytes\n\n",
              long{Classifier::kernel_count}, long{Classifier::flops},
              long{Classifier::arena_bytes});

  Classifier model(tenon::load_weights(folder + "/weights.safetensors"));
  const auto declared = evaluate("Declared in C++", data, [&](const float* image) {
    return best_of(model(tenon::view<1, 1, 28, 28>(image)));
  });

  const tenon::Session session(tenon::onnx::load(folder + "/model.onnx"));
  const auto imported = evaluate("Imported from ONNX", data, [&](const float* image) {
    const auto input = tenon::Array::borrow(tenon::DType::f32, {1, 1, 28, 28}, image);
    return best_of(session.run({input})[0].values<float>());
  });

  std::size_t agreed = 0;
  for (std::size_t i = 0; i < declared.size(); ++i) agreed += declared[i] == imported[i] ? 1 : 0;
  std::printf("\nThe two agree on %zu of %zu images.\n", agreed, declared.size());
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    (void)std::fprintf(stderr, "usage: %s MODEL_FOLDER DATA_FOLDER\n", argv[0]);
    return 2;
  }
  try {
    demonstrate(argv[1], example::read_split(argv[2], "t10k"));
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
