// The program around a declared image classifier.
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <vector>

#include <tenon/io/npy.hpp>
#include <tenon/io/safetensors.hpp>
#include <tenon/tenon.hpp>

namespace example {

/// The median time of `work` over about a second.
double median_microseconds(const auto& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::seconds(1); Clock::now() < end;) {
    const auto start = Clock::now();
    work();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Classifies one normalised image, saves the logits, and prints the class and the time as JSON.
template <auto Net> int classify(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: " << argv[0] << " WEIGHTS.safetensors IMAGE.npy LOGITS.npy\n";
    return 2;
  }
  tenon::Model<Net> model(tenon::load_weights(argv[1]));
  const tenon::Array pixels = tenon::load_npy(argv[2]);
  const auto image = tenon::view<float, 1, 3, 224, 224>(pixels);
  tenon::Tensor<float, 1, 1000> logits;
  const double time = median_microseconds([&] { model(image, logits); });
  tenon::save_npy(argv[3], logits.array());
  std::cout << R"({"class": )" << item(argmax(logits)) << R"(, "median_us": )" << time << "}\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

} // namespace example
