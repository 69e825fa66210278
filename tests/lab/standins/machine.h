/* The simulated machine, and the ways in which a library can be sick. */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct gpu { uint32_t node, domain, location, partition, compute_units; } gpus[] = {GPUS};
#define GPU_COUNT (sizeof gpus / sizeof *gpus)

#define HANG for (;;) pause()
#define CRASH raise(SIGSEGV)
#define EXIT exit(3)
#define CHATTER do { puts("</inv-answer> {"); fflush(stdout); } while (0)

/* Statements to run at the start, and on reaching the third GPU. */
#ifndef AT_START
#define AT_START
#endif
#ifndef AT_THIRD
#define AT_THIRD
#endif
