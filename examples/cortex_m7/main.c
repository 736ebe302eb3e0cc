/* Tracks a vehicle. The debugger, or the emulator, stands in for the sensor and the display. */
#include <stdio.h>

#include "filter.h"

static double workspace[FILTER_WORKSPACE_BYTES / sizeof(double)];

int main(void) {
  double x[4] = {0, 0, 0, 2}, p[4 * 4] = {0}, ranges[3];
  FILE* const sensor = fopen("ranges.txt", "r");
  if (sensor == NULL) return 1;
  while (fscanf(sensor, "%lf %lf %lf", &ranges[0], &ranges[1], &ranges[2]) == 3) {
    const int failed = filter(x, p, ranges, x, p, workspace);
    if (failed) printf("check %d has failed, so the estimate stays as it was\n", failed);
  }
  printf("Cortex-M7: %.9f %.9f %.9f %.9f\n", x[0], x[1], x[2], x[3]);
  return fclose(sensor);
}
