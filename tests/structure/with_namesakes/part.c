#include <stddef.h>

#include "model.h"

/* The model gives the least of x and a constant. With one row of x, that row is repeated. */
int PART(void) {
  const float x[] = {-3, -3, -7, -7};
  float y[MODEL_OUTPUT_0_SIZE];
  model_instance* const model = model_create(NULL, 1);
  if (model == NULL || model_run(model, x, y) != 0) return 0;
  model_destroy(model);
  return (int)y[2];
}
