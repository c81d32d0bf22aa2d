// Preloaded into a server, this moves its wall clock by the milliseconds in the file PLANT_CLOCK.
// The file is mapped, so a step takes effect at once; libfaketime would read it at every call.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static int (*true_clock)(clockid_t, struct timespec *);
static volatile int64_t *offset_ms;

__attribute__((constructor)) static void load(void) {
  offset_ms = mmap(NULL, sizeof *offset_ms, PROT_READ, MAP_SHARED, open(getenv("PLANT_CLOCK"), O_RDONLY), 0);
  if (offset_ms == MAP_FAILED) abort();
  true_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

int clock_gettime(clockid_t clock, struct timespec *now) {
  if (!true_clock) load(); // Another library's constructor may ask first.
  int result = true_clock(clock, now);
  if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
    int64_t ns = now->tv_sec * 1000000000LL + now->tv_nsec + *offset_ms * 1000000;
    *now = (struct timespec){ns / 1000000000, ns % 1000000000};
  }
  return result;
}

int gettimeofday(struct timeval *now, void *zone) {
  struct timespec exact;
  int result = clock_gettime(CLOCK_REALTIME, &exact);
  TIMESPEC_TO_TIMEVAL(now, &exact);
  return result;
}
