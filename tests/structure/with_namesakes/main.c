#include <stdio.h>

int second_row_of_1(void);
int second_row_of_2(void);

int main(void) {
  printf("%d %d\n", second_row_of_1(), second_row_of_2());
  return 0;
}
