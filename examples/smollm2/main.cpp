// Continues a text, as token numbers, with the likeliest token each time. chat.py does the words.
#include <iostream>
#include <string>

#include <tenon/exec/session/session.hpp>

#include "smollm2.hpp"

int main(int argc, char** argv) try {
  using namespace tenon;
  constexpr Index end_of_text = 2;
  constexpr Index positions = 8192; // that it was trained for
  if (argc < 4) {
    std::cerr << "usage: " << argv[0] << " WEIGHTS.safetensors MOST_NEW_TOKENS TOKEN...\n";
    return 2;
  }
  Graph net = smollm2::declare();
  net.set_weights(load_weights(argv[1]));
  const Session session(net, {.max_cache_length = positions});

  Ints prompt;
  for (int i = 3; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));
  Array ids = Array::of<Index>({prompt.size()}, prompt);
  for (int left = std::stoi(argv[2]); left > 0; --left) {
    ids = session.run({ids})[0];
    std::cout << ids.get<Index>(0) << '\n' << std::flush;
    if (ids.get<Index>(0) == end_of_text) break;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
