// embedded_python LIBPYTHON CODE: opens Python at run time, as a server's plugin does.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  void* python = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
  if (python == NULL) {
    fprintf(stderr, "%s\n", dlerror());
    return 2;
  }
  ((void (*)(void))dlsym(python, "Py_Initialize"))();
  const int failed = ((int (*)(const char*))dlsym(python, "PyRun_SimpleString"))(argv[2]);
  return ((int (*)(void))dlsym(python, "Py_FinalizeEx"))() != 0 || failed != 0;
}
