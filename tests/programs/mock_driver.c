// A libcuda.so.1 for CUDA 12.0 with one sm_86 GPU, as far as loading goes. It takes PTX up to
// MOCK_PTX_VERSION (8.0 if unset), and writes the last image that it took to the file `loaded`.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kInvalidImage = 200, kNoBinary = 209, kUnsupportedPtx = 222, kNotFound = 500 };
enum { kInputPtx = 1 };

static int IsElf(const void* image) { return strncmp(image, "\177ELF", 4) == 0; }

// Of a cubin, the header is enough.
static int Take(const void* image) {
  if (!IsElf(image)) {
    const char* newest = getenv("MOCK_PTX_VERSION");
    const char* version = strstr(image, ".version ");
    if (version == NULL) return kInvalidImage;
    if (strtod(version + 9, NULL) > strtod(newest ? newest : "8.0", NULL)) return kUnsupportedPtx;
  } else if (getenv("MOCK_REFUSES_SASS")) {
    return kInvalidImage;
  }
  FILE* file = fopen("loaded", "w");
  fwrite(image, 1, IsElf(image) ? 64 : strlen(image), file);
  return fclose(file);
}

static int Give(int* place, int value) {
  *place = value;
  return 0;
}

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { return Give(version, 12000); }
int cuDeviceGet(int* device, int ordinal) { return Give(device, 0); }
int cuDeviceGetAttribute(int* value, int which, int device) {
  return Give(value, which == 75 ? 8 : 6);
}
int cuCtxGetDevice(int* device) { return Give(device, 0); }

int cuModuleLoadData(void** module, const void* image) { return Take(image); }
int cuModuleLoadDataEx(void** module, const void* image, unsigned count, int* options,
                       void** values) {
  return count == 7 ? Take(image) : 1;
}
// Loading is lazy, so the refusal comes later.
static int library_result;
int cuLibraryLoadData(void** library, const void* image, int* jit_options, void** jit_values,
                      unsigned jit_count, int* options, void** values, unsigned count) {
  library_result = Take(image);
  return count == 7 ? 0 : 1;
}
int cuLibraryGetKernel(void) { return library_result; }

int cuLinkCreate_v2(unsigned count, int* options, void** values, void** link) { return 0; }
int cuLinkAddData_v2(void* link, int type, const void* image, size_t size, const char* name,
                     unsigned count, int* options, void** values) {
  // A real linker refuses SASS from a newer toolkit.
  return type == kInputPtx ? Take(image) : kNoBinary;
}
int cuLinkComplete(void* link, void** image, size_t* size) { return 0; }
int cuLinkDestroy(void* link) { return 0; }

int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags,
                        int* status) {
  static const struct {
    const char* name;
    void* function;
  } kFunctions[] = {{"cuGetProcAddress", cuGetProcAddress_v2},
                    {"cuModuleLoadData", cuModuleLoadData},
                    {"cuModuleLoadDataEx", cuModuleLoadDataEx},
                    {"cuLibraryLoadData", cuLibraryLoadData},
                    {"cuLinkAddData", cuLinkAddData_v2}};
  for (size_t i = 0; i < sizeof kFunctions / sizeof *kFunctions; ++i) {
    *function = kFunctions[i].function;
    if (strcmp(name, kFunctions[i].name) == 0) return 0;
  }
  return kNotFound;
}
