/* Prints the microseconds for a finished pose: plain, in a style, and on uneven ground. */
#include <stdio.h>
#include <time.h>

#include "hero.h"

#define FRAME_COUNT 20000
#define TURN_RATE 0.01f /* radians a frame */
#define SPEED 1.2f      /* m/s */

enum { PLAIN, STYLED, STYLED_ON_UNEVEN_GROUND, WORKLOAD_COUNT };

/* Returns the height of steps that rise 5 cm with each metre in x or z. The offset of 1000 m makes
   the casts round down. */
static float get_ground_height(void *world, float x, float y, float z) {
  (void)world;
  (void)y;
  return 0.05f * ((int)(x + 1000) + (int)(z + 1000)) - 100;
}

int main(void) {
  for (int workload = PLAIN; workload < WORKLOAD_COUNT; workload++) {
    hero_character character;
    hero_start(&character, 0);
    hero_set_style(&character, workload == PLAIN ? 0 : 1);
    clock_t start_time = clock();
    for (int frame = 0; frame < FRAME_COUNT; frame++) {
      float heading = frame * TURN_RATE;
      if (workload == STYLED_ON_UNEVEN_GROUND) hero_sense(&character, get_ground_height, NULL);
      hero_step(&character, heading, SPEED, heading);
    }
    printf("%f\n", 1e6 * (clock() - start_time) / CLOCKS_PER_SEC / FRAME_COUNT);
  }
  return 0;
}
