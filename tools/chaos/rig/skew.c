// Preloaded into an origin: shifts its wall clock by the nanoseconds in the file that CLOCK_SKEW_FILE names.
// The file is mapped, so the clock steps as soon as the file is written.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static const int64_t SECOND_NS = 1000000000;
static int (*true_clock)(clockid_t, struct timespec *);
static const volatile int64_t *skew_ns;

__attribute__((constructor)) static void map_skew(void) {
  true_clock = dlsym(RTLD_NEXT, "clock_gettime");
  skew_ns = mmap(NULL, sizeof *skew_ns, PROT_READ, MAP_SHARED, open(getenv("CLOCK_SKEW_FILE"), O_RDONLY), 0);
  if (skew_ns == MAP_FAILED) abort();
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (!true_clock) map_skew();
  int status = true_clock(clock, time);
  if (status == 0 && clock == CLOCK_REALTIME) {
    int64_t shifted_ns = time->tv_sec * SECOND_NS + time->tv_nsec + *skew_ns;
    time->tv_sec = shifted_ns / SECOND_NS;
    time->tv_nsec = shifted_ns % SECOND_NS;
  }
  return status;
}
