#include "../classify.hpp"
#include "resnet18.hpp"

int main(int argc, char** argv) { return example::classify<example::resnet18>(argc, argv); }
