// Wraps getuid, as tools that are preloaded do. It recurses if RTLD_NEXT starts from another
// library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

uid_t getuid(void) { return ((uid_t(*)(void))dlsym(RTLD_NEXT, "getuid"))() + 1; }
