// A policy from PyTorch balances a pole on a cart, and drives the cart to a goal. The controller's
// own structs are bound to the model by name, so `cart` and `pole` cannot be swapped, though they
// have one shape. tools/models/cart_pole.py trained and exported the policy.
#include <array>
#include <cmath>
#include <cstdio>

#include <boost/hana/adapt_struct.hpp>

#include "policy.hpp" // written from policy.onnx by tenon_add_model

struct Sensors {
  float goal = 0;
  std::array<float, 2> pole = {}; // the angle from upright, and its rate
  std::array<float, 2> cart = {}; // the position, and the speed
};
BOOST_HANA_ADAPT_STRUCT(Sensors, goal, pole, cart);

struct Command {
  float force = 0;
};
BOOST_HANA_ADAPT_STRUCT(Command, force);

namespace {

constexpr int steps_a_second = 50;

/// Stands for the machine: moves it on by one step.
void simulate(Sensors& plant, const Command& command) {
  constexpr float gravity = 9.8F;
  constexpr float pole_mass = 0.1F;
  constexpr float mass = 1 + pole_mass;
  constexpr float half_length = 0.5F;
  auto& [angle, rate] = plant.pole;
  auto& [position, speed] = plant.cart;
  const float sine = std::sin(angle);
  const float cosine = std::cos(angle);
  const float push = (command.force + pole_mass * half_length * rate * rate * sine) / mass;
  const float turn = (gravity * sine - cosine * push) /
                     (half_length * (4.F / 3 - pole_mass * cosine * cosine / mass));
  position += speed / steps_a_second;
  speed += (push - pole_mass * half_length * turn * cosine / mass) / steps_a_second;
  angle += rate / steps_a_second;
  rate += turn / steps_a_second;
}

} // namespace

int main() {
  policy::Model control(policy::load_weights());
  Sensors sensors{.goal = 1, .pole = {0.2F, 0}};
  Command command;
  for (int step = 1; step <= 8 * steps_a_second; ++step) {
    control(sensors, command); // allocates nothing and takes no lock
    simulate(sensors, command);
    if (step % steps_a_second == 0)
      std::printf("after %d s: cart at %5.2f m, pole at %5.2f rad\n", step / steps_a_second,
                  sensors.cart[0], sensors.pole[0]);
  }
}
