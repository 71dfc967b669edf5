#include <stdio.h>

#include "blocks.h"

int main(void) {
  blocks_instance* const first = blocks_create(NULL, 1);
  if (first == NULL) return 1;
  blocks_instance* const second = blocks_copy(first);
  const BLOCKS_INPUT_0_TYPE x[BLOCKS_INPUT_0_SIZE] = {0};
  BLOCKS_OUTPUT_0_TYPE y[BLOCKS_OUTPUT_0_SIZE];
  if (second == NULL || blocks_process(second, 1, x, y) != 0) return 1;
  blocks_reset(second);
  printf("%d %d\n", (int)blocks_output_steps(second, 2, 0), (int)blocks_delay(second, 0));
  blocks_destroy(second);
  blocks_destroy(first);
  return 0;
}
