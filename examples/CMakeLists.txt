# One program for each NAME/main.cpp.

find_package(ZLIB REQUIRED) # Fashion-MNIST comes compressed

file(GLOB mains CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */main.cpp)
list(REMOVE_ITEM mains consumer/main.cpp) # a project of its own
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH name)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE tenon-internal ZLIB::ZLIB)
endforeach()

tenon_add_model(cart_pole cart_pole/policy.onnx NAME policy)
add_test(NAME example.cart_pole COMMAND cart_pole)
set_tests_properties(example.cart_pole PROPERTIES
  PASS_REGULAR_EXPRESSION "after 8 s: cart at  (0\\.9[7-9]|1\\.0[0-3]) m, pole at [ -]0\\.00 rad")

# ONNX Runtime classifies 9,172 of the images correctly with these weights. The closest call is won
# by 8e-4 and the next by twice that, so rounding moves at most one.
find_path(TENON_FASHION_MNIST_DIR t10k-images-idx3-ubyte.gz
          HINTS ENV FASHION_MNIST_DIR PATHS /usr/share/datasets/fashion-mnist)
if(TENON_FASHION_MNIST_DIR)
  add_test(NAME demonstration COMMAND fashion_mnist "${CMAKE_CURRENT_SOURCE_DIR}/fashion_mnist"
                                      "${TENON_FASHION_MNIST_DIR}")
  set_tests_properties(demonstration PROPERTIES
    PASS_REGULAR_EXPRESSION "accuracy 91\\.7[1-3]%.*accuracy 91\\.7[1-3]%.*agree on (10000|9999) ")
  add_test(NAME example.quantize_fashion_mnist COMMAND quantize_fashion_mnist
           "${CMAKE_CURRENT_SOURCE_DIR}/fashion_mnist/model.onnx" quantized.onnx)
  set_tests_properties(example.quantize_fashion_mnist PROPERTIES
    ENVIRONMENT "FASHION_MNIST_DIR=${TENON_FASHION_MNIST_DIR}"
    PASS_REGULAR_EXPRESSION "int8: +9(1\\.(4[3-9]|[5-9].)|2\\...)% correct") # within 0.3 points
endif()

# The tokens are those that PyTorch chooses. The weights are too large to fetch unasked.
set(TENON_SMOLLM2_WEIGHTS "" CACHE FILEPATH "SmolLM2-135M-Instruct's model.safetensors, for a test")
if(TENON_SMOLLM2_WEIGHTS)
  add_test(NAME example.smollm2 COMMAND smollm2 "${TENON_SMOLLM2_WEIGHTS}" 8
           1 4093 198 1780 314 253 5611 769 284 3772 258 4156 47 2 198 1 520 9531 198)
  set_tests_properties(example.smollm2 PROPERTIES
    PASS_REGULAR_EXPRESSION "^49\n5611\n769\n284\n3772\n258\n4156\n314\n")
endif()
