// Training: losses, layers, initialisers, optimisers, the trainer and the gradient checker.
#pragma once

#include <tenon/grad.hpp>
#include <tenon/train/check_gradients.hpp>
#include <tenon/train/initializers.hpp>
#include <tenon/train/layers.hpp>
#include <tenon/train/losses.hpp>
#include <tenon/train/trainer.hpp>
