/* Stands in for a Tool that is a program. A child of its child does as -DBEHAVIOUR says. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int Is(const char* behaviour) { return strcmp(BEHAVIOUR, behaviour) == 0; }

static void Grandchild(void) {
  const size_t size = 200 << 20;
  /* Both would take it out of the worker's process group. */
  setsid();
  setpgid(0, 0);
  if (Is("grow")) memset(malloc(size), 1, size);
  sleep(120);
}

int main(void) {
  if (Is("fail")) {
    fputs("what went wrong\n", stderr);
    return 3;
  }
  if (fork() == 0) {
    if (fork() == 0) Grandchild();
    if (!Is("linger")) wait(NULL);
    _exit(0);
  }
  wait(NULL);
  fputs("packed", fopen("fatbin", "w"));
  return 0;
}
