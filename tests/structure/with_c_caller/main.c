#include <stdio.h>

#include "least.h"

int main(void) {
  if (least_create("absent.safetensors", 1) != NULL || least_last_error()[0] == '\0') return 1;
  least_instance* const model = least_create(NULL, 1);
  const LEAST_INPUT_0_TYPE x[LEAST_INPUT_0_SIZE] = {1, 5};
  LEAST_OUTPUT_0_TYPE y[LEAST_OUTPUT_0_SIZE];
  if (model == NULL || least_run(model, x, y) != 0) return 1;
  printf("%g\n", y[1]);
  least_destroy(model);
  return 0;
}
