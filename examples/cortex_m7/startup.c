/* What a Cortex-M7 does before the C library takes over. */
#include <stdint.h>
#include <stdlib.h>

extern char stack_top[]; /* of board.ld */
void _start(void);

static void reset(void) {
  *(volatile uint32_t*)0xE000ED88 |= 0xFU << 20; /* CPACR: turns the floating-point unit on */
  __asm__ volatile("dsb\n\tisb");
  _start();
}

/* The processor finds its stack, and its handlers for reset, NMI and faults, at address 0. */
__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, abort, abort}};
