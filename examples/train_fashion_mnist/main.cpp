// Trains the demonstration's network, and writes weights.safetensors and model.onnx.
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <random>

#include <tenon/io/safetensors.hpp>
#include <tenon/onnx.hpp>
#include <tenon/train.hpp>

#include "../fashion_mnist/data.hpp"
#include "../fashion_mnist/network.hpp"

namespace {

using namespace tenon;
using example::pixels;
using example::Split;

constexpr Index batch_size = 64;
constexpr double peak_rate = 0.01;

/// Deals out the training set in a new order each epoch.
class Batches {
public:
  explicit Batches(const Split& data) : data_(data), order_(data.labels.size()) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  Span<Array> next() {
    for (Index i = 0; i < batch_size; ++i, position_ = (position_ + 1) % order_.size()) {
      if (position_ == 0) std::shuffle(order_.begin(), order_.end(), random_);
      const std::size_t sample = order_[position_];
      std::copy_n(&data_.images[sample * pixels], pixels,
                  batch_[0].values<float>().data() + i * pixels);
      batch_[1].set(i, data_.labels[sample]);
    }
    return batch_;
  }

private:
  const Split& data_;
  std::vector<std::size_t> order_;
  std::size_t position_ = 0;
  std::mt19937 random_{0}; // NOLINT: the same order in every run
  Vec<Array> batch_{Array(DType::f32, {batch_size, 1, 28, 28}), Array(DType::i64, {batch_size})};
};

/// Rises for the first fifth of the training, and then falls to nothing.
double learning_rate(double progress) {
  return peak_rate * std::min(progress / 0.2, (1 - progress) / 0.8);
}

Weights train(const Split& data, double epochs) {
  const Graph loss = with_loss(example::fashion_cnn<batch_size>, [](Var scores) {
    return cross_entropy(scores, input<Index, batch_size>(scores.graph(), "labels"));
  });
  Trainer trainer(loss, initial_weights(loss), AdamW{.weight_decay = 0.05});
  Batches batches(data);
  const double steps = std::ceil(epochs * static_cast<double>(data.size()) / batch_size);
  const auto start = std::chrono::steady_clock::now();
  double recent_loss = 0;
  for (Index step = 1; step <= static_cast<Index>(steps); ++step) {
    const auto done = static_cast<double>(step);
    trainer.set_learning_rate(learning_rate((done - 0.5) / steps));
    recent_loss += (trainer.step(batches.next()) - recent_loss) / std::min(done, 100.0);
    if (step % 100 != 0 && done != steps) continue;
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("\repoch %.1f of %g, loss %.3f, %.1f s, %.3f ms a step ", epochs * done / steps,
                epochs, recent_loss, elapsed.count(), 1000 * elapsed.count() / done);
    (void)std::fflush(stdout);
  }
  std::printf("\n");
  return trainer.weights();
}

void train_and_save(const std::string& folder, double epochs) {
  std::filesystem::create_directories(folder);
  const Weights weights = train(example::read_split(example::data_folder(), "train"), epochs);
  Graph model = example::fashion_cnn<>;
  model.set_weights(weights);
  std::printf("%.2f%% of the test images are classified correctly\n",
              example::accuracy(model, example::read_split(example::data_folder(), "t10k")));
  save_weights(folder + "/weights.safetensors", weights);
  onnx::save(folder + "/model.onnx", model);
}

} // namespace

int main(int argc, char** argv) try {
  const double epochs = argc == 3 ? std::strtod(argv[2], nullptr) : 8;
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || !(epochs > 0 && epochs < 1e6)) {
    (void)std::fprintf(stderr, "usage: train_fashion_mnist OUT_DIR [EPOCHS]\n");
    return 2;
  }
  train_and_save(argv[1], epochs);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "train_fashion_mnist: %s\n", error.what());
  return 1;
}
