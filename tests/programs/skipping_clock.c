/* Preloaded, it sets the steady clock ahead by SKIPPED_SECONDS, which the program may change. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* time) {
  const char* skipped = getenv("SKIPPED_SECONDS");
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_MONOTONIC && skipped != NULL) time->tv_sec += atoi(skipped);
  return result;
}
