/* motionvae export -o hero.c && cc -O2 example.c hero.c -lm && ./a.out */
#include <stdio.h>

#include "hero.h"

/* A ramp that starts 2 m ahead. A game would cast a ray down from x, y, z. */
static float height(void *world, float x, float y, float z) {
  (void)world, (void)x, (void)y;
  return z > 2 ? 0.2f * (z - 2) : 0;
}

int main(void) {
  hero_character hero;
  hero_start(&hero, 0);
  for (int frame = 1; frame <= 10 * HERO_FPS; frame++) {
    if (frame == 3 * HERO_FPS) hero_act(&hero, HERO_ACTION_JUMP);
    if (frame == 6 * HERO_FPS) hero_set_style(&hero, HERO_STYLE_ZOMBIE);
    hero_sense(&hero, height, NULL);
    hero_step(&hero, 0, 1.2f, 0);
    if (hero.root[1] > 8) hero.root[1] = 8; /* a wall */
    if (frame % HERO_FPS == 0) {
      printf("%.2f %.2f %.2f %s\n", hero.position[0], hero.position[1], hero.position[2],
             hero_action_names[hero_action(&hero)]);
    }
  }
  return 0;
}
